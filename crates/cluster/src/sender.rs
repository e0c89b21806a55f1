//! Writing to Kafka in order and with no gaps. Dropping repeats by a highest id rests on both.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientContext, Message};
use weir_api::{Diagnostic, Fault, Result};
use weir_kafka::unusable;

use crate::Cluster;

const MOMENT: Duration = Duration::from_millis(100);

pub type Record<'r> = BaseRecord<'r, [u8], [u8]>;

/// After an error it is of no more use.
pub struct Sender(ThreadedProducer<Reports>);

#[derive(Default)]
struct Reports {
    heard: Mutex<Heard>,
    changed: Condvar,
}

#[derive(Default)]
struct Heard {
    awaited: usize,
    failure: Option<String>,
    first_offset: Option<i64>,
}

impl ClientContext for Reports {}

impl ProducerContext for Reports {
    type DeliveryOpaque = ();

    fn delivery(&self, outcome: &DeliveryResult, (): ()) {
        let mut heard = self.heard.lock();
        match outcome {
            Ok(message) if message.payload().is_some() => {
                _ = heard.first_offset.get_or_insert(message.offset())
            }
            Ok(_) => {}
            Err((error, message)) => _ = heard.failure.get_or_insert(format!("{}: {error}", message.topic())),
        }
        heard.awaited -= 1;
        self.changed.notify_all();
    }
}

fn failed(reason: impl std::fmt::Display) -> Fault {
    Diagnostic::error(format!("cannot write to Kafka: {reason}")).into()
}

impl Sender {
    pub fn new(cluster: &Cluster) -> Result<Self> {
        let config = cluster.config(&[
            ("enable.idempotence", "true"),
            ("enable.gapless.guarantee", "true"),
            ("message.timeout.ms", "0"),
            ("queue.buffering.max.kbytes", "32768"),
            ("compression.type", "lz4"),
        ]);
        config.create_with_context(Reports::default()).map(Self).map_err(unusable)
    }

    /// [`Fault::Waiting`] says that it has waited a moment for room, and has not taken the record.
    pub fn send(&self, record: Record) -> Result<(), Fault> {
        let reports = self.0.context();
        let mut heard = reports.heard.lock();
        heard.failure.iter().try_for_each(|reason| Err(failed(reason)))?;
        match self.0.send(record) {
            Ok(()) => heard.awaited += 1,
            Err((KafkaError::MessageProduction(Code::QueueFull), _)) => {
                reports.changed.wait_for(&mut heard, MOMENT);
                return Err(Fault::Waiting("Kafka is not taking events".into()));
            }
            Err((error, _)) => return Err(failed(heard.failure.insert(error.to_string()))),
        }
        Ok(())
    }

    /// Waits a moment for all in-sync replicas to have everything. Returns the offset of the first record with a
    /// value since it last succeeded.
    pub fn settle(&self) -> Result<Option<i64>, Fault> {
        let reports = self.0.context();
        let mut heard = reports.heard.lock();
        reports.changed.wait_while_for(
            &mut heard,
            |heard| heard.awaited > 0 && heard.failure.is_none(),
            MOMENT,
        );
        match (&heard.failure, heard.awaited) {
            (Some(reason), _) => Err(failed(reason)),
            (None, 0) => Ok(heard.first_offset.take()),
            (None, _) => Err(Fault::Waiting("Kafka has not confirmed what was sent".into())),
        }
    }
}
