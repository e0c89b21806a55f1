//! `publish` on Kafka. Workers put an address before each line, and the output sorts the lines into frames.

use std::collections::HashMap;
use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::message::{Header, OwnedHeaders};
use weir_api::{
    Context, Destination, Diagnostic, Document, Event, Fault, Mode, Output, Printed, Publication, Refused,
    Result, Saver, Setting, Supervisor, Target, TopicKey, TopicPattern, Writer, group_key,
};
use weir_engine::Plan;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::Cluster;
use crate::frame::{Frame, HEADER, HELD_UP, Id};
use crate::sender::{Record, Sender};

/// With its frame, it must fit into a message of 1,000,000 bytes.
const LARGEST_EVENT: usize = 990_000;
const FULL_FRAME: usize = 256 << 10;
/// What a line's id takes at most.
const ID_SIZE: usize = 15;
/// How much one topic's open frames hold together.
const GATHERED: usize = 4 << 20;
const PATIENCE: Duration = Duration::from_secs(2);

impl Cluster {
    /// Sends what a plan publishes to Kafka, but for the queues of sinks. `name` is the pipeline's, if it has one. A topic that
    /// one of `others` gives a key has that key here too.
    pub fn route(self: &Arc<Self>, plan: &mut Plan, name: &str, others: &[Publication]) -> Result<()> {
        let has_state = !plan.stateful().is_empty();
        let has_ids = !has_state && plan.is_endless() && !name.is_empty();
        let subscribes = plan.source().subscribes().is_some();
        plan.replace_topics(|stage, own, topic| {
            if own.stretches[0].starts_with(TopicPattern::QUEUES) {
                return Ok(None);
            }
            let is_same = |other: &&Publication| match (own.name(), other.name()) {
                (Some(name), _) => other.may_feed(&TopicPattern::new(name)),
                (_, Some(name)) => own.may_feed(&TopicPattern::new(name)),
                _ => own.stretches == other.stretches,
            };
            let key = others.iter().filter(is_same).find_map(|other| other.key.clone()).or(own.key.clone());
            let seed = xxh3_64_with_seed(name.as_bytes(), stage as u64);
            let own_lane = if name.is_empty() { seed } else { fastrand::u64(..) };
            let writer = Addresser { key, seed, own_lane, has_ids, has_state, subscribes };
            let saver = Box::new(Topics { cluster: self.clone(), sender: Mutex::default() });
            let destination =
                Destination { saver, name: std::mem::take(topic), rotation: Default::default() };
            Ok(Some((Box::new(writer), Target::Objects(destination))))
        })
    }
}

/// Stands before each printed line, which ends at its line break.
#[derive(Clone, Copy, Default)]
struct Address {
    /// It picks the share.
    hash: u64,
    lane: u64,
    /// Zero if the event has no id.
    origin: u64,
    id: Id,
    time: i64,
}

impl Address {
    const SIZE: usize = 48;

    fn write(self, out: &mut Vec<u8>) {
        let numbers = [self.hash, self.lane, self.origin, self.id.0, self.id.1.into(), self.time as u64];
        out.extend_from_slice(numbers.map(u64::to_le_bytes).as_flattened());
    }

    fn read(bytes: &[u8]) -> Self {
        let numbers = bytes.as_chunks().0;
        let [hash, lane, origin, offset, nth, time] =
            std::array::from_fn(|at| u64::from_le_bytes(numbers[at]));
        Self { hash, lane, origin, id: (offset, nth as u32), time: time as i64 }
    }
}

fn mix(seed: u64, number: u64) -> u64 {
    xxh3_64_with_seed(&number.to_le_bytes(), seed)
}

struct Addresser {
    key: Option<TopicKey>,
    /// Tells this `publish` from every other of the stack.
    seed: u64,
    /// For events of a source that has no partitions.
    own_lane: u64,
    /// Not so with state, where what a message gives depends on when timers ring, nor for a run that the user
    /// may repeat on purpose.
    has_ids: bool,
    has_state: bool,
    subscribes: bool,
}

impl Addresser {
    /// `message` is the index of the last event's message. Going back would make ids fall, so it gives none.
    fn address(&self, event: &Event, message: &mut usize, cx: &Context) -> Address {
        let mut known = cx.provenance.borrow_mut();
        let own = known.partition_point(|message| message.end <= event.origin.start);
        let is_sure = (known.len() == 1 || event.origin.end > 0) && own >= *message && self.has_ids;
        let Some(from) = known.get_mut(own).filter(|_| is_sure) else {
            let lane = if self.subscribes { mix(self.seed, event.part.into()) } else { self.own_lane };
            return Address { lane, ..Address::default() };
        };
        (*message, from.issued) = (own, from.issued + 1);
        let origin = mix(self.seed, from.partition) | 1;
        let lane = if self.subscribes { mix(origin, cx.pulse.get().lane) } else { origin };
        Address {
            hash: mix(origin, from.offset),
            lane,
            origin,
            id: (from.offset, from.issued),
            time: from.time,
        }
    }
}

impl Writer for Addresser {
    fn print<'a>(&self, events: &[Event<'a>], setting: &Setting, out: &mut Printed, cx: &'a Context) {
        let (mut key, mut message, anywhere) = (Vec::new(), 0, fastrand::u64(..));
        for event in events {
            let mut address = self.address(event, &mut message, cx);
            let is_held_up = self.has_state || (self.subscribes && cx.pulse.get().lane & HELD_UP != 0);
            address.lane = address.lane & !HELD_UP | u64::from(is_held_up);
            if let Some(parts) = &self.key {
                key.clear();
                parts.iter().for_each(|part| group_key(part.value.eval(&cx.env(event)), &mut key, &cx.arena));
                address.hash = xxh3_64(&key);
            } else if address.origin == 0 {
                address.hash = anywhere;
            }
            address.write(&mut out.bytes);
            weir_topic::Printer.print(std::slice::from_ref(event), setting, out, cx);
        }
    }

    fn document(&self, _: &[u8]) -> Result<Box<dyn Document>> {
        Ok(Box::new(Limited))
    }
}

struct Limited;

impl Document for Limited {
    fn add(&mut self, printed: &Printed, records: Range<usize>, out: &mut dyn Write) -> io::Result<Refused> {
        let mut refused = Refused::new();
        for index in records {
            let record = &printed.bytes[printed.extent(index..index + 1)];
            let (line, too_long) = (&record[Address::SIZE..], || {
                format!("the event is longer than the limit of {LARGEST_EVENT} bytes for a topic on Kafka")
            });
            match (line.len() > LARGEST_EVENT).then(too_long).or_else(|| weir_topic::refusal(line)) {
                Some(reason) => refused.push((index, reason)),
                None => out.write_all(record)?,
            }
        }
        Ok(refused)
    }
}

struct Topics {
    cluster: Arc<Cluster>,
    sender: Mutex<Option<Arc<Sender>>>,
}

impl Saver for Topics {
    fn open(&self, name: &str, mode: Mode) -> Result<Box<dyn Output>, Fault> {
        let sender = match &mut *self.sender.lock() {
            Some(sender) => sender.clone(),
            none => none.insert(Arc::new(Sender::new(&self.cluster)?)).clone(),
        };
        Ok(Box::new(Topic {
            name: self.cluster.kafka_name(name)?,
            cluster: self.cluster.clone(),
            sender,
            run: mode.run.clone(),
            shares: None,
            open: HashMap::new(),
            gathered: 0,
        }))
    }

    fn is_topic(&self) -> bool {
        true
    }
}

struct Topic {
    name: String,
    cluster: Arc<Cluster>,
    sender: Arc<Sender>,
    run: Arc<dyn Supervisor>,
    /// Found out with the first event, so that a pipeline starts while Kafka is down.
    shares: Option<u64>,
    /// By partition, and by origin or else lane.
    open: HashMap<(i32, u64), (Frame, Vec<u8>)>,
    gathered: usize,
}

impl Topic {
    fn add(&mut self, address: Address, line: &[u8]) -> Result<(), Fault> {
        let shares = match self.shares {
            Some(shares) => shares,
            None => *self.shares.insert(self.run.persist(|| self.cluster.prepare(&self.name))? as u64),
        };
        let Address { hash, lane, origin, id, time } = address;
        let place = ((hash % shares) as i32, if origin == 0 { lane } else { origin });
        let is_closed = self.open.get(&place).is_some_and(|(frame, lines)| {
            frame.lane != lane
                || frame.ids.last().is_some_and(|last| *last >= id)
                || lines.len() + line.len() + frame.ids.len() * ID_SIZE > FULL_FRAME
        });
        if is_closed && let Some((frame, lines)) = self.open.remove(&place) {
            self.gathered -= lines.len();
            self.send(place.0, &frame, &lines)?;
        }
        let begin = || (Frame { lane, origin, ids: Vec::new(), times: (time, time) }, Vec::new());
        let (frame, lines) = self.open.entry(place).or_insert_with(begin);
        frame.ids.extend((origin != 0).then_some(id));
        frame.times.1 = frame.times.1.max(time);
        lines.extend_from_slice(line);
        self.gathered += line.len();
        if self.gathered > GATHERED { self.send_all() } else { Ok(()) }
    }

    fn send_all(&mut self) -> Result<(), Fault> {
        self.gathered = 0;
        let open = std::mem::take(&mut self.open);
        open.into_iter().try_for_each(|((partition, _), (frame, lines))| self.send(partition, &frame, &lines))
    }

    fn send(&self, partition: i32, frame: &Frame, lines: &[u8]) -> Result<(), Fault> {
        let frame = frame.to_bytes()?;
        self.patiently(|| {
            let headers = OwnedHeaders::new().insert(Header { key: HEADER, value: Some(&frame) });
            self.sender.send(Record::to(&self.name).partition(partition).payload(lines).headers(headers))
        })
    }

    /// Waits for as long as the run goes on.
    fn patiently<T>(&self, attempt: impl Fn() -> Result<T, Fault>) -> Result<T, Fault> {
        let mut untold = Some(Instant::now());
        loop {
            let outcome = attempt();
            let Err(Fault::Waiting(cause)) = outcome else { return outcome };
            if untold.take_if(|since| since.elapsed() > PATIENCE).is_some() {
                self.run.warn(Diagnostic::warning(format!("{cause}; waiting")));
            }
            self.run.back_off(0, Fault::Waiting(cause))?;
        }
    }
}

impl Write for Topic {
    /// `records` are whole.
    fn write(&mut self, records: &[u8]) -> io::Result<usize> {
        let mut rest = records;
        while let Some((address, text)) = rest.split_at_checked(Address::SIZE) {
            let line;
            (line, rest) = text.split_at(memchr::memchr(b'\n', text).map_or(text.len(), |end| end + 1));
            self.add(Address::read(address), line).map_err(io::Error::other)?;
        }
        Ok(records.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.send_all().map_err(io::Error::other)
    }
}

impl Output for Topic {
    fn sync(&mut self) -> io::Result<()> {
        self.flush()?;
        self.patiently(|| self.sender.settle()).map(drop).map_err(io::Error::other)
    }

    fn commit(mut self: Box<Self>) -> io::Result<()> {
        self.sync()
    }
}
