//! Comparing a listing with what is known, and deciding what to read.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use weir_api::{Ack, Diagnostic, Fault, Following, Inlet, Loader, Object, Start, Supply, Time};

use super::own::OwnOutputs;
use super::position::HEAD;
use super::visit::{Ending, Visit, Visitor};
use super::{Changes, Position, Stored};
use crate::input::{Block, Feeder, Lane, Work};

/// How many lanes are kept only so that their objects need not be read again from the start.
const SPARE_LANES: usize = 256;
/// How many of the newest files are gone through when following starts at the end, so that a rewrite is noticed.
const PROVEN: usize = 16;
/// How long the position of a file that is gone is kept, in case a copy turns up.
const MEMORY: Duration = Duration::from_secs(600);

struct Known {
    /// While there is a lane, that has the latest.
    position: Position,
    lane: Option<Arc<Lane>>,
    /// Its version needs no other visit, whatever is left of it.
    is_given_up: bool,
    /// Its name in the last listing.
    name: Option<Arc<str>>,
    missing_since: Option<Instant>,
}

impl Known {
    fn new(position: Position) -> Self {
        Self { position, lane: None, is_given_up: false, name: None, missing_since: None }
    }

    fn is_busy(&self) -> bool {
        self.lane.as_ref().is_some_and(|lane| Arc::strong_count(lane) > 1)
    }

    /// Takes the position from an idle lane, and keeps the lane only if it is of use. Returns one that is
    /// to be ended, since its object is gone.
    fn rest(&mut self, spare_lanes: &mut usize) -> Option<Arc<Lane>> {
        let lane = self.lane.take()?;
        let (position, is_open) =
            lane.tracked(|tracker| (tracker.position.clone(), tracker.is_plain && !tracker.has_ended));
        self.is_given_up |= lane.check_is_readable().is_err();
        self.position = position;
        if self.missing_since.is_some() {
            return is_open.then_some(lane);
        }
        if lane.has_tail() || (is_open && self.position.shortcut.is_none() && *spare_lanes > 0) {
            (self.lane, *spare_lanes) = (Some(lane), spare_lanes.saturating_sub(1));
        }
        None
    }
}

struct Follower<'f> {
    visitor: Visitor<'f>,
    known: HashMap<Arc<str>, Known>,
    began: Time,
    /// What the last poll left alone because it may still be being copied, each with its version.
    settling: HashMap<Arc<str>, Box<str>>,
    /// The objects that the user has been told cannot be opened.
    unreadable: HashSet<Arc<str>>,
    /// Those that no lane carries to the ledger.
    changes: Changes,
    /// How many more lanes may be kept.
    spare_lanes: usize,
}

pub fn follow(
    feeder: &Feeder,
    loader: &dyn Loader,
    following: &Following,
    stored: Stored,
) -> Result<(), Fault> {
    let (run, own, mut skipped) = (feeder.supervisor(), OwnOutputs::of(feeder.shared), HashSet::new());
    stored.positions.iter().for_each(|(key, position)| loader.remember(key, &position.series));
    let mut follower = Follower {
        visitor: Visitor { feeder, loader, run: run.clone() },
        known: stored.positions.into_iter().map(|(key, position)| (key, Known::new(position))).collect(),
        began: stored.began.unwrap_or_else(Time::now),
        settling: HashMap::new(),
        unreadable: HashSet::new(),
        changes: Changes::new(),
        spare_lanes: 0,
    };
    let mut is_first = true;
    loop {
        let mut objects = loader.list(&run)?;
        for object in objects.iter().filter(|object| !follower.known.contains_key(&object.key)) {
            if own.include(object)? && skipped.insert(object.key.clone()) && is_first {
                run.warn(Diagnostic::note(format!(
                    "{} is not read, since this pipeline writes it",
                    object.name
                )));
            }
        }
        objects.retain(|object| !skipped.contains(&object.key));
        if is_first {
            run.warn(Diagnostic::note(follower.describe(&objects, following)));
        }
        if is_first && following.start() == Start::End {
            follower.start_at_end(&objects);
        }
        let is_cut_short = follower.poll(&objects, std::mem::take(&mut is_first))?;
        drop(objects);
        run.sleep_until(Instant::now() + following.interval / if is_cut_short { 100 } else { 1 })?;
    }
}

impl Follower<'_> {
    fn describe(&self, objects: &[Object], following: &Following) -> String {
        let named = || objects.iter().filter(|object| !object.is_extra);
        let position = |object: &Object| self.known.get(&object.key).map(|known| &known.position);
        let unread = |object: &Object| match position(object) {
            Some(position) if position.is_done && position.version == object.version => 0,
            Some(position) => object.size.saturating_sub(position.offset),
            None => object.size,
        };
        let (location, resumed) = (&following.location, named().filter_map(position).collect::<Vec<_>>());
        let rest = format!("about {} bytes to read", named().map(unread).sum::<u64>());
        match (following.start(), named().count(), &*resumed) {
            (_, 0, _) => format!("following {location}, which has nothing in it yet"),
            (Start::End, ..) => format!("following {location} from the end"),
            (_, 1, [only]) => format!("resuming {location} at byte {}; {rest}", only.offset),
            _ if self.known.is_empty() => format!("following {location} from the beginning; {rest}"),
            (_, count, _) => format!(
                "resuming {location} at the stored positions of {} of its {count} objects; {rest}",
                resumed.len()
            ),
        }
    }

    fn start_at_end(&mut self, objects: &[Object]) {
        let mut newest: Vec<_> = objects.iter().collect();
        newest.sort_by_key(|object| (object.is_extra, std::cmp::Reverse(object.modified)));
        for (rank, object) in newest.into_iter().enumerate() {
            let is_done = rank >= PROVEN || object.is_extra || !self.visitor.loader.is_local();
            self.learn(object, Position { is_done, ..Position::at_end(object) });
        }
    }

    fn learn(&mut self, object: &Object, position: Position) {
        self.changes.insert(object.key.clone(), Some(position.clone()));
        self.known.insert(object.key.clone(), Known::new(position));
    }

    /// Returns whether something is left that should not wait for the next poll.
    fn poll(&mut self, objects: &[Object], is_first: bool) -> Result<bool, Fault> {
        self.review(objects)?;
        let (settling, mut due) = (std::mem::take(&mut self.settling), Vec::new());
        let mut series: HashMap<Arc<str>, Vec<Arc<str>>> = HashMap::new();
        if self.visitor.loader.is_local()
            && objects.iter().any(|object| !self.known.contains_key(&object.key))
        {
            self.known.iter().for_each(|(key, known)| {
                series.entry(known.position.series.clone()).or_default().push(key.clone())
            });
        }
        for object in objects {
            if !self.known.contains_key(&object.key) {
                let has_settled = is_first || settling.get(&object.key) == Some(&object.version);
                match self.meet(object, series.get(&object.series).map_or(&[], Vec::as_slice), has_settled)? {
                    Some(position) if position.offset == 0 => {
                        _ = self.known.insert(object.key.clone(), Known::new(position))
                    }
                    Some(position) => self.learn(object, position),
                    None => _ = self.settling.insert(object.key.clone(), object.version.clone()),
                }
            }
            let Some(known) = self.known.get_mut(&object.key).filter(|known| !known.is_busy()) else {
                continue;
            };
            let position = &known.position;
            let is_current = position.version == object.version
                && (position.is_done
                    || known.is_given_up
                    || !(is_first || self.visitor.loader.is_complete(object)));
            if !is_current && (object.size > 0 || position.offset > 0) {
                due.push(Visit::new(object, position.clone(), known.lane.take()));
            }
        }
        self.pass_on_changes()?;
        let (visitor, mut is_cut_short, mut visited) = (self.visitor.clone(), false, VecDeque::new());
        visitor.feeder.intake.hold_time(due.len() > 1);
        visitor.visit_all(due, |object, ending| {
            is_cut_short |= matches!(ending, Ending::Replaced(_));
            self.note(object, ending)?;
            // A long poll must not hold a lane for each of its objects.
            visited.push_back(object.key.clone());
            while let Some(key) = visited.pop_front_if(|key| !self.known.get(key).is_some_and(Known::is_busy))
            {
                self.known.get_mut(&key).map(|known| known.rest(&mut self.spare_lanes));
            }
            Ok(())
        })?;
        visitor.feeder.intake.hold_time(false);
        Ok(is_cut_short)
    }

    /// Takes the positions of idle lanes, and lets go of what is no longer needed.
    fn review(&mut self, objects: &[Object]) -> Result<(), Fault> {
        let listed: HashMap<&str, _> = objects.iter().map(|object| (&*object.key, &object.name)).collect();
        self.spare_lanes = SPARE_LANES;
        self.known
            .iter_mut()
            .for_each(|(key, known)| known.name = listed.get(&**key).map(|&name| name.clone()));
        for known in self.known.values_mut().filter(|known| !known.is_busy()) {
            known.missing_since =
                known.name.is_none().then(|| known.missing_since.unwrap_or_else(Instant::now));
            if let Some(lane) = known.rest(&mut self.spare_lanes) {
                known.lane = Some(self.visitor.end(lane)?);
            }
        }
        let memory = if self.visitor.loader.is_local() { MEMORY } else { Duration::ZERO };
        let is_stale = |known: &Known| {
            known.lane.is_none() && known.missing_since.is_some_and(|since| since.elapsed() >= memory)
        };
        self.changes.extend(self.known.extract_if(|_, known| is_stale(known)).map(|(key, _)| (key, None)));
        self.unreadable.retain(|key| listed.contains_key(&**key));
        Ok(())
    }

    /// Where to begin with an unknown object, which may be a copy of a known one. `None` if it is too soon to tell.
    fn meet(
        &self,
        object: &Object,
        series: &[Arc<str>],
        has_settled: bool,
    ) -> Result<Option<Position>, Fault> {
        let is_rotated = object.name != object.series;
        let is_relative = |known: &&Known| {
            let position = &known.position;
            match known.missing_since {
                // A longer version has taken its place.
                Some(_) => is_rotated || (HEAD..object.size).contains(&position.offset),
                // It is about to be truncated, or is being compressed.
                None => {
                    is_rotated
                        && known.name.as_ref().is_some_and(|name| {
                            *name == object.series || object.name.starts_with(&format!("{name}."))
                        })
                }
            }
        };
        let relatives: Vec<_> = series.iter().map(|key| &self.known[key]).filter(is_relative).collect();
        if !relatives.is_empty()
            && is_rotated
            && (!has_settled || object.size == 0 || relatives.iter().any(|known| known.is_busy()))
        {
            return Ok(None);
        }
        let inherited =
            match self.visitor.recognise(object, relatives.iter().map(|known| &known.position).collect()) {
                Err(Fault::Closed) => return Err(Fault::Closed),
                // It may be half compressed, or just renamed. If not, its visit reports what is wrong with it.
                Err(Fault::Retry { .. }) => return Ok(None),
                Err(_) if !self.visitor.loader.is_complete(object) => return Ok(None),
                found => found.unwrap_or(None),
            };
        let is_unwanted = object.is_extra || relatives.iter().any(|known| known.position.proof.is_none());
        Ok(Some(inherited.unwrap_or_else(|| match is_unwanted && object.modified < self.began {
            true => Position::at_end(object),
            false => Position::at_start(object),
        })))
    }

    fn note(&mut self, object: &Object, ending: Ending) -> Result<(), Fault> {
        let known = self.known.get_mut(&object.key).expect("only known objects are visited");
        match ending {
            Ending::Read(lane) => (known.lane, known.is_given_up) = (lane, false),
            Ending::Unopened(lane, reason) => {
                known.lane = lane;
                if let Some(reason) = reason.filter(|_| self.unreadable.insert(object.key.clone())) {
                    self.visitor.run.warn(Diagnostic::warning(format!("{reason}; trying again")));
                }
            }
            Ending::Damaged(lane, error) => {
                known.position.version.clone_from(&object.version);
                (known.lane, known.position.is_done) = (lane, false);
                known.is_given_up = self.visitor.loader.is_complete(object);
                if known.is_given_up {
                    self.visitor.feeder.reject(error.about(&object.name).message().to_owned())?;
                }
            }
            Ending::Replaced(lane) => {
                lane.map(|lane| self.visitor.end(lane)).transpose()?;
                let old = known.position.clone();
                let message = format!("{} was truncated or replaced, and is taken as new", object.name);
                self.visitor.run.warn(Diagnostic::note(message));
                // Its old bytes may turn up in a copy.
                let key: Arc<str> = format!("{:08x} was {}", fastrand::u32(..), object.key).into();
                self.changes.insert(key.clone(), Some(old.clone()));
                self.known.insert(key, Known { missing_since: Some(Instant::now()), ..Known::new(old) });
                // It is met anew, as it may now be a copy of another.
                self.known.remove(&object.key);
                self.changes.insert(object.key.clone(), None);
                self.pass_on_changes()?;
            }
        }
        Ok(())
    }

    fn pass_on_changes(&mut self) -> Result<(), Fault> {
        match self.changes.is_empty() {
            true => Ok(()),
            false => self.visitor.feeder.intake.push(Work::Changes(std::mem::take(&mut self.changes))),
        }
    }
}

impl Visitor<'_> {
    /// Reads the lane's last record, even if it has no line break.
    pub fn end(&self, lane: Arc<Lane>) -> Result<Arc<Lane>, Fault> {
        let end = Work::Bytes {
            lane: lane.clone(),
            block: Block::default(),
            supply: Supply::Ended,
            ack: Ack::default(),
        };
        self.feeder.intake.push(end).map(|()| lane)
    }
}
