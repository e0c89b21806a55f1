//! The open outputs of one sink: opening, rotating, publishing and committing them.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufReader, Read, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use weir_api::{
    Ahead, Destination, Diagnostic, Document, Fault, Mode, Output, Printed, Refused, Result, Supervisor,
    Target,
};

use super::Halt;
use super::stream::OutputStream;

use crate::plan::SinkPlan;
use crate::run::Shared;

const MAX_OUTPUTS: usize = 100_000;
const COMMITS: usize = 8;
/// How many bytes all outputs of a sink may buffer together.
const MAX_BUFFERED: usize = 24 << 20;
/// An endless run closes an output that has had no event for this long, and opens it again when one comes.
const IDLE: Duration = Duration::from_secs(60);

/// What outputs must know of their run.
#[derive(Clone)]
pub struct Opening {
    /// How many threads a codec may start.
    pub threads: usize,
    pub is_endless: bool,
    /// The run that this one takes over from may have left a record half written.
    pub was_killed: bool,
    pub state: Option<PathBuf>,
    pub run: Arc<dyn Supervisor>,
}

pub struct Objects {
    open: HashMap<String, Object>,
    opening: Opening,
    mended: HashSet<String>,
    /// What the user is to be told of that.
    notes: Vec<String>,
    buffered: usize,
}

struct Object {
    stream: OutputStream,
    /// `None` for bytes that were never events.
    document: Option<Box<dyn Document>>,
    size: u64,
    opened: Instant,
    /// When it was last published with news.
    active: Instant,
    has_news: bool,
    is_synced: bool,
}

fn halt(name: &str) -> impl Fn(io::Error) -> Halt {
    move |error| match error.downcast::<Fault>() {
        Ok(fault) => fault.into_error().into(),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Halt::Closed,
        Err(error) => Diagnostic::error(format!("cannot write {name}: {error}")).into(),
    }
}

/// A compressed file can be added to only if its last member is whole.
fn mend(output: &mut dyn Output, plan: &SinkPlan) -> io::Result<Option<String>> {
    let (Some(writer), Some((existing, last))) = (&plan.writer, output.existing()?) else { return Ok(None) };
    let is_whole = match plan.codec {
        Some((codec, _)) => (codec.decoder)(BufReader::new(existing))
            .and_then(|mut all| io::copy(&mut all, &mut io::sink()))
            .is_ok(),
        None => last == b'\n' && !writer.is_binary(),
    };
    if is_whole { Ok(None) } else { output.mend(plan.codec.is_none() && !writer.is_binary()) }
}

impl Object {
    fn new(
        plan: &SinkPlan,
        destination: &Destination,
        name: &str,
        mut output: Box<dyn Output>,
        threads: usize,
    ) -> Result<Self, Fault> {
        let about = |error: Diagnostic| error.about(&format!("cannot append to {name}"));
        let (mut head, mut lacks_line_break) = (Vec::new(), false);
        if plan.writer.is_some()
            && let Some((mut existing, last)) = output.existing().map_err(|error| about(error.into()))?
        {
            if let Some((codec, _)) = plan.codec {
                existing = (codec.decoder)(BufReader::new(existing)).map_err(|error| about(error.into()))?;
            }
            existing.take(1 << 20).read_to_end(&mut head).map_err(|error| about(error.into()))?;
            lacks_line_break =
                plan.codec.is_none() && last != b'\n' && !plan.writer.iter().any(|writer| writer.is_binary());
        }
        let head = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&head);
        let document = plan.writer.as_ref().map(|writer| writer.document(head)).transpose().map_err(about)?;
        let mut stream =
            OutputStream::new(output, plan.codec, destination.name.as_fixed().is_none(), threads);
        stream
            .write_all(if lacks_line_break { b"\n" } else { b"" })
            .and_then(|()| stream.rest())
            .map_err(|error| about(error.into()))?;
        let now = Instant::now();
        Ok(Self { stream, document, size: 0, opened: now, active: now, has_news: false, is_synced: true })
    }

    fn flush_document(&mut self) -> io::Result<()> {
        self.document.iter_mut().try_for_each(|document| document.flush(&mut self.stream))
    }

    fn sync(&mut self) -> io::Result<()> {
        if std::mem::replace(&mut self.is_synced, true) {
            Ok(())
        } else {
            self.stream.output.sync().and_then(|()| self.stream.rest())
        }
    }

    /// Writes the last of it. It is synced only if a source waits for that.
    fn seal(&mut self, shared: &Shared) -> io::Result<()> {
        self.document.take().map_or(Ok(()), |mut document| document.finish(&mut self.stream))?;
        self.stream.finish()?;
        if shared.owes_acks.load(Relaxed) || shared.keeps_checkpoints() { self.sync() } else { Ok(()) }
    }

    fn close(mut self, shared: &Shared) -> io::Result<()> {
        self.seal(shared)?;
        self.stream.output.commit()
    }
}

impl Objects {
    pub fn new(opening: Opening) -> Self {
        Self { open: HashMap::new(), opening, mended: HashSet::new(), notes: Vec::new(), buffered: 0 }
    }

    pub fn undo(&mut self) {
        self.open.clear();
    }

    fn begin(&mut self, plan: &SinkPlan, destination: &Destination, name: &str) -> Result<Object, Fault> {
        let Opening { threads, is_endless, was_killed, state, run } = &self.opening;
        let (appends, rotates) = (*is_endless && !plan.is_whole(), destination.rotation.is_set());
        let mut output =
            destination.saver.open(name, Mode { state: state.as_deref(), run, appends, rotates })?;
        if *was_killed && self.mended.insert(name.to_owned()) {
            let note = mend(&mut *output, plan).map_err(|error| Diagnostic::from(error).about(name))?;
            self.notes.extend(note);
        }
        Object::new(plan, destination, name, output, *threads)
    }

    pub fn open_fixed(&mut self, plan: &SinkPlan, destination: &Destination) -> Result<()> {
        let Some(name) = destination.name.as_fixed().filter(|_| !destination.rotation.is_set()) else {
            return Ok(());
        };
        let object = self.begin(plan, destination, name).map_err(Fault::into_error)?;
        self.open.insert(name.to_owned(), object);
        Ok(())
    }

    pub fn add(
        &mut self,
        plan: &SinkPlan,
        destination: &Destination,
        name: &str,
        printed: &Printed,
        mut records: Range<usize>,
        shared: &Shared,
    ) -> Result<Refused, Halt> {
        let mut refused = Refused::new();
        self.close_if_displaced(name, shared)?;
        while !records.is_empty() {
            let object = match self.open.get_mut(name) {
                Some(object) => object,
                None => match self.make_room(shared).map(|()| self.begin(plan, destination, name))? {
                    Ok(object) => self.open.entry(name.to_owned()).or_insert(object),
                    Err(Fault::Reject(reason)) => {
                        refused.extend(records.map(|record| (record, reason.clone())));
                        return Ok(refused);
                    }
                    Err(fault) => return Err(fault.into_error().into()),
                },
            };
            let room = destination.rotation.size.map_or(u64::MAX, |limit| limit.saturating_sub(object.size));
            let start = printed.extent(records.clone()).start;
            let fitting = printed.ends[records.clone()].partition_point(|&end| (end - start) as u64 <= room);
            let taken = records.start..records.start + fitting.max(usize::from(object.size == 0));
            let size = printed.extent(taken.clone()).len();
            if let Some(document) = &mut object.document {
                refused.extend(document.add(printed, taken.clone(), &mut object.stream).map_err(halt(name))?);
            }
            (object.size, object.has_news, object.is_synced) = (object.size + size as u64, true, false);
            self.buffered += size;
            records.start = taken.end;
            if let Some(full) = (!records.is_empty()).then(|| self.open.remove(name)).flatten() {
                full.close(shared).map_err(halt(name))?;
            }
        }
        if self.buffered > MAX_BUFFERED && destination.name.as_fixed().is_none() {
            self.buffered = 0;
            self.each(|object| {
                object
                    .document
                    .iter_mut()
                    .try_for_each(|document| document.rest())
                    .and_then(|()| object.stream.flush())
            })?;
        }
        Ok(refused)
    }

    /// Looks only when the output has just been published, and so ends in a whole record.
    fn close_if_displaced(&mut self, name: &str, shared: &Shared) -> Result<(), Halt> {
        let is_displaced = |object: &Object| !object.has_news && object.stream.output.is_displaced();
        match self.opening.is_endless && self.open.get(name).is_some_and(is_displaced) {
            true => self.open.remove(name).map_or(Ok(()), |object| object.close(shared).map_err(halt(name))),
            false => Ok(()),
        }
    }

    fn make_room(&mut self, shared: &Shared) -> Result<(), Halt> {
        match self.open.len() {
            ..MAX_OUTPUTS => Ok(()),
            _ if self.opening.is_endless => self.close_if(|_| true, shared),
            _ => Err(Diagnostic::error(format!(
                "the events name more than the limit of {MAX_OUTPUTS} outputs"
            ))
            .help("fill the name from a field with fewer values")
            .into()),
        }
    }

    pub fn add_raw(&mut self, plan: &SinkPlan, bytes: &[u8], shared: &Shared) -> Result<(), Halt> {
        let (Target::Objects(destination), false) = (&plan.target, bytes.is_empty()) else { return Ok(()) };
        self.close_if_displaced(destination.name.as_fixed().unwrap_or_default(), shared)?;
        if self.open.is_empty() {
            self.open_fixed(plan, destination)?;
        }
        self.each(|object| {
            (object.has_news, object.is_synced) = (true, false);
            object.stream.write_all(bytes)
        })
    }

    fn each(&mut self, mut work: impl FnMut(&mut Object) -> io::Result<()>) -> Result<(), Halt> {
        self.open.iter_mut().try_for_each(|(name, object)| work(object).map_err(halt(name)))
    }

    fn close_if(&mut self, is_due: impl Fn(&Object) -> bool, shared: &Shared) -> Result<(), Halt> {
        let mut due: Vec<_> = self.open.extract_if(|_, object| is_due(object)).collect();
        due.iter_mut().try_for_each(|(name, object)| object.seal(shared).map_err(halt(name)))?;
        commit_all(due)
    }

    fn may_idle(&self, destination: &Destination) -> bool {
        self.opening.is_endless && destination.name.as_fixed().is_none() && !destination.rotation.is_set()
    }

    /// Whether time alone will close an output.
    pub fn has_timer(&self, plan: &SinkPlan) -> bool {
        matches!(&plan.target, Target::Objects(destination)
            if !self.open.is_empty() && (destination.rotation.age.is_some() || self.may_idle(destination)))
    }

    /// Closes the outputs that have reached their age, or that an endless run no longer uses.
    pub fn retire_old(&mut self, destination: &Destination, shared: &Shared) -> Result<(), Halt> {
        let may_idle = self.may_idle(destination);
        let is_old =
            |object: &Object| destination.rotation.age.is_some_and(|age| object.opened.elapsed() >= age);
        self.close_if(
            |object| is_old(object) || (may_idle && !object.has_news && object.active.elapsed() > IDLE),
            shared,
        )
    }

    /// When the oldest of the open outputs was begun.
    pub fn oldest(&self) -> Option<Instant> {
        self.open.values().map(|object| object.opened).min()
    }

    /// Lets others see every record so far.
    pub fn publish(&mut self, sync: bool, shared: &Shared) -> Result<(), Halt> {
        self.notes.drain(..).for_each(|note| shared.warn(Diagnostic::note(note)));
        self.each(|object| {
            if std::mem::take(&mut object.has_news) {
                object.active = Instant::now();
                object.flush_document()?;
                object.stream.flush()?;
                object
                    .stream
                    .output
                    .publish()?
                    .into_iter()
                    .for_each(|note| shared.warn(Diagnostic::warning(note)));
                object.stream.rest()?;
            }
            if sync { object.sync() } else { Ok(()) }
        })
    }

    pub fn seal(&mut self, shared: &Shared) -> Result<(), Halt> {
        self.each(|object| object.seal(shared))
    }

    pub fn commit(&mut self) -> Result<(), Halt> {
        commit_all(self.open.drain().collect())
    }
}

/// Each commit may wait for a disk or a server, so several are made at once.
fn commit_all(objects: Vec<(String, Object)>) -> Result<(), Halt> {
    let commit = |(name, object): (String, Object)| object.stream.output.commit().map_err(halt(&name));
    match objects.len() {
        ..2 => objects.into_iter().try_for_each(commit),
        count => Ahead { threads: count.min(COMMITS), units: COMMITS, items: 1 }.run(
            objects.into_iter(),
            |object, _| commit(object),
            |mut outcomes| outcomes.next().unwrap_or(Ok(())),
        ),
    }
}
