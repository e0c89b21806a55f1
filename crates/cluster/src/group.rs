//! A node's place in a pipeline's consumer group. Each change of its shares ends a run and begins another.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::{ClientContext, TopicPartitionList};
use weir_api::{Diagnostic, Fault, Registry, Result};
use weir_engine::{Plan, Probe, Reporter, Settings};
use weir_kafka::unusable;
use xxhash_rust::xxh3::xxh3_64;

use crate::divided::Divided;
use crate::holding::Holding;
use crate::{Cluster, Role};

const GLANCE: Duration = Duration::from_millis(50);
const CHECKPOINTS_APART: Duration = Duration::from_secs(1);
/// How long a node that stops waits for the group to hear of it.
const PARTING: Duration = Duration::from_secs(2);

/// Dropping it leaves the group.
pub struct Membership {
    consumer: Arc<BaseConsumer<Seat>>,
}

struct Seat {
    cluster: Arc<Cluster>,
    role: Role,
    /// The only share that matters to a pipeline that runs alone.
    only: Option<usize>,
    board: Mutex<Board>,
    changed: Condvar,
    probe: Arc<Probe>,
    reporter: Reporter,
}

#[derive(Default)]
struct Board {
    shares: BTreeSet<usize>,
    holding: Option<Arc<Holding>>,
    is_leaving: bool,
    has_left: bool,
}

/// The right to run a pipeline on some shares. Dropping it stores the last checkpoint and gives them up.
pub struct Tenure<'m> {
    membership: &'m Membership,
    holding: Arc<Holding>,
}

impl Membership {
    pub fn join(
        cluster: &Arc<Cluster>,
        pipeline: &str,
        role: Role,
        probe: Arc<Probe>,
        reporter: Reporter,
    ) -> Result<Self> {
        let total = cluster.shares().and_then(|total| cluster.state_partitions().and(Ok(total)));
        let total = total.map_err(Fault::into_error)?;
        let only = (role == Role::Alone).then(|| (xxh3_64(pipeline.as_bytes()) % total as u64) as usize);
        let session = cluster.session.as_millis();
        let config = cluster.config(&[
            ("group.id", &cluster.group(pipeline)),
            ("enable.auto.commit", "false"),
            ("partition.assignment.strategy", "cooperative-sticky"),
            ("session.timeout.ms", &session.to_string()),
            ("heartbeat.interval.ms", &(session / 10).to_string()),
            ("max.poll.interval.ms", &(session * 8).max(300_000).to_string()),
        ]);
        let (board, changed) = Default::default();
        let seat = Seat { cluster: cluster.clone(), role, only, board, changed, probe, reporter };
        let consumer: Arc<BaseConsumer<Seat>> = Arc::new(config.create_with_context(seat).map_err(unusable)?);
        consumer.subscribe(&[&cluster.shares_topic()]).map_err(unusable)?;
        let own = consumer.clone();
        let started = std::thread::Builder::new().spawn(move || attend(&own));
        started
            .map(|_| Self { consumer })
            .map_err(|error| Diagnostic::from(error).about("cannot start a thread"))
    }

    /// `None` if this node has had no share within `patience`.
    pub fn tenure(&self, patience: Duration) -> Option<Tenure<'_>> {
        let seat = self.consumer.context();
        let mut board = seat.board.lock();
        seat.changed.wait_while_for(&mut board, |board| board.shares.is_empty(), patience);
        let shares = Some(Vec::from_iter(board.shares.clone())).filter(|shares| !shares.is_empty())?;
        let holding = board.holding.insert(Arc::new(Holding::new(seat.cluster.clone(), seat.role, shares)));
        Some(Tenure { membership: self, holding: holding.clone() })
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        let seat = self.consumer.context();
        let mut board = seat.board.lock();
        board.is_leaving = true;
        seat.changed.wait_while_for(&mut board, |board| !board.has_left, PARTING);
    }
}

/// Has a thread of its own, so that a pipeline that is behind stays in the group.
fn attend(consumer: &BaseConsumer<Seat>) {
    let (seat, mut stored) = (consumer.context(), Instant::now());
    let (mut failing, mut told) = (None::<Instant>, None::<Instant>);
    let mut tell = |cause: Fault| {
        if told.is_none_or(|told| told.elapsed() > Duration::from_secs(60)) {
            told = Some(Instant::now());
            (seat.reporter)(Diagnostic::warning(format!("{cause}; trying again")));
        }
    };
    while !seat.board.lock().is_leaving {
        if let Some(Err(error)) = consumer.poll(GLANCE) {
            tell(seat.cluster.fault(error));
        }
        let is_due = stored.elapsed() >= CHECKPOINTS_APART.min(seat.cluster.session / 4);
        let Some(holding) = seat.board.lock().holding.clone().filter(|_| is_due) else { continue };
        match holding.store(consumer, false) {
            Ok(()) => failing = None,
            // Commits fail for a while in every rebalance.
            Err(fault) if failing.get_or_insert(stored).elapsed() > seat.cluster.takeover => tell(fault),
            Err(_) => {}
        }
        stored = Instant::now();
    }
    _ = consumer.close_queue();
    while !consumer.closed() {
        consumer.poll(GLANCE);
    }
    seat.board.lock().has_left = true;
    seat.changed.notify_all();
}

impl Seat {
    fn shares_in(&self, list: &TopicPartitionList) -> Vec<usize> {
        let all = list.elements().into_iter().map(|entry| entry.partition() as usize);
        all.filter(|share| self.only.is_none_or(|only| only == *share)).collect()
    }

    fn end(&self, holding: &Holding) {
        holding.is_over.store(true, SeqCst);
        self.probe.wake();
    }
}

impl ClientContext for Seat {}

impl ConsumerContext for Seat {
    /// The group gives a share to no one else until this has returned, or the session has timed out.
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance) {
        let Rebalance::Revoke(list) = rebalance else { return };
        let (mut board, gone) = (self.board.lock(), self.shares_in(list));
        board.shares.retain(|share| !gone.contains(share));
        let is_hit = |holding: &Arc<Holding>| holding.shares.iter().any(|share| gone.contains(share));
        let Some(holding) = board.holding.clone().filter(is_hit) else { return };
        self.end(&holding);
        if !consumer.assignment_lost() {
            let is_held =
                |board: &mut Board| board.holding.as_ref().is_some_and(|own| Arc::ptr_eq(own, &holding));
            self.changed.wait_while_for(&mut board, is_held, self.cluster.takeover / 2);
        }
        holding.is_lost.store(true, SeqCst);
    }

    fn post_rebalance(&self, _: &BaseConsumer<Self>, rebalance: &Rebalance) {
        let Rebalance::Assign(list) = rebalance else { return };
        let (mut board, new) = (self.board.lock(), self.shares_in(list));
        board.holding.iter().filter(|_| !new.is_empty()).for_each(|holding| self.end(holding));
        board.shares.extend(new);
        self.changed.notify_all();
    }
}

impl Tenure<'_> {
    pub fn shares(&self) -> &[usize] {
        &self.holding.shares
    }

    /// Setting it stops the run. The group sets it when the shares change.
    pub fn is_over(&self) -> &Arc<AtomicBool> {
        &self.holding.is_over
    }

    /// Makes a run go on from the shares' checkpoints, and leave its own to be stored.
    pub fn equip(&self, plan: &mut Plan, settings: &mut Settings, registry: &Registry) -> Result<()> {
        let (holding, consumer) = (&self.holding, &self.membership.consumer);
        let followed = plan.source().following().map_or("", |following| &following.location);
        holding.load(consumer, followed).map_err(Fault::into_error)?;
        settings.interrupt = holding.is_over.clone();
        if consumer.context().role == Role::Shares {
            plan.wrap_states(&|inner| Box::new(Divided { inner, holding: holding.clone() }));
            holding.cluster.read(plan, Some(holding.clone()), registry)?;
        } else {
            holding.cluster.read(plan, None, registry)?;
        }
        // A broker has its own positions, and must not be acknowledged for what is only on the shelf.
        if plan.is_endless() && (consumer.context().role == Role::Shares || plan.source().broker().is_none())
        {
            settings.shelf = Some(holding.shelf.clone());
        }
        Ok(())
    }
}

impl Drop for Tenure<'_> {
    fn drop(&mut self) {
        let seat = self.membership.consumer.context();
        if let Err(fault) = self.holding.store(&self.membership.consumer, true) {
            let note =
                format!("the last checkpoint was not stored, so a moment's work is done again: {fault}");
            (seat.reporter)(Diagnostic::note(note));
        }
        seat.board.lock().holding = None;
        seat.changed.notify_all();
    }
}
