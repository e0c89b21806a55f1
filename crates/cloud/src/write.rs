//! Uploading objects, in parts once they are large.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::Duration;

use object_store::multipart::PartId;
use object_store::path::Path;
use object_store::{ObjectStoreExt, PutPayload};
use weir_api::state::Spool;
use weir_api::{
    Destination, Fault, Mode, Options, Output, Result, Rotation, Saver, Size, Supervisor, Target, Template,
    Time, split_endings,
};
use weir_net::fault::Direction;

use crate::bucket::{Access, Bucket, Provider, Store};
use crate::location::Location;

/// The size of the first parts. It doubles now and then, since an object has at most 10,000.
const PART: usize = 8 << 20;
const PARTS_IN_FLIGHT: usize = 3;
const LONGEST_KEY: usize = 1024;

#[derive(Options)]
pub struct Writing {
    /// The object, which appears whole or not at all. `${…}` after the bucket is filled from each event, as
    /// for `file`.
    #[option(positional)]
    pub location: Template,
    /// Begins a new object once this much is written, before compression. Each gets a name of its own, as in
    /// `out-20260131T120000Z-5f0c61d2-000001.json`.
    max_size: Option<Size>,
    /// Begins a new object once the current one is this old. An endless run does so every minute by default,
    /// and acknowledges events when their object is complete.
    max_age: Option<Duration>,
    #[option(flatten)]
    access: Access,
}

impl Writing {
    pub fn build(self, location: &Location, provider: impl Provider) -> Result<Target> {
        let bucket = Bucket::new(&location.root, provider, self.access, Direction::Writing);
        let rotation = Rotation { size: self.max_size.map(|Size(bytes)| bytes), age: self.max_age };
        let saver = Box::new(Uploads { bucket, run: fastrand::u32(..), count: AtomicU64::new(0) });
        Ok(Target::Objects(Destination { saver, name: self.location, rotation }))
    }
}

struct Uploads {
    bucket: Arc<Bucket>,
    /// Keeps this run's names apart from those of any other.
    run: u32,
    count: AtomicU64,
}

impl Saver for Uploads {
    fn open(&self, name: &str, mode: Mode) -> Result<Box<dyn Output>, Fault> {
        let (stem, ending) = split_endings(name);
        let in_series = || {
            let number = self.count.fetch_add(1, Relaxed) + 1;
            format!("{stem}-{}-{:08x}-{number:06}{ending}", Time::now().strftime("%Y%m%dT%H%M%SZ"), self.run)
        };
        let object =
            Object::new(&self.bucket, if mode.rotates { in_series() } else { name.to_owned() }, mode.run)?;
        Ok(Box::new(Upload {
            object,
            id: None,
            waiting: Spool::default(),
            size: 0,
            is_one_of_many: false,
            sending: VecDeque::new(),
            parts: Vec::new(),
        }))
    }

    fn is_whole(&self) -> bool {
        true
    }

    fn is_remote(&self) -> bool {
        true
    }
}

#[derive(Clone)]
struct Object {
    bucket: Arc<Bucket>,
    name: String,
    path: Path,
    run: Arc<dyn Supervisor>,
}

impl Object {
    fn new(bucket: &Arc<Bucket>, name: String, run: &Arc<dyn Supervisor>) -> Result<Self, Fault> {
        let path =
            Path::parse(&name[bucket.root.len()..]).ok().filter(|path| path.as_ref().len() <= LONGEST_KEY);
        let path = path.ok_or_else(|| {
            Fault::Reject("the object's name is too long, or has a part that is not allowed".into())
        })?;
        Ok(Self { bucket: bucket.clone(), name, path, run: run.clone() })
    }

    fn persist<T>(&self, request: impl AsyncFn(&Arc<dyn Store>) -> object_store::Result<T>) -> io::Result<T> {
        self.run.persist(|| self.bucket.require(&self.name, &request)).map_err(io::Error::other)
    }
}

struct Upload {
    object: Object,
    /// Of the upload in parts, from its first part until it is complete.
    id: Option<String>,
    /// What is not sent yet, and its size.
    waiting: Spool,
    size: usize,
    /// It then waits on disk, and sends one part at a time.
    is_one_of_many: bool,
    sending: VecDeque<JoinHandle<io::Result<PartId>>>,
    parts: Vec<PartId>,
}

impl Upload {
    fn take_waiting(&mut self) -> io::Result<PutPayload> {
        let (size, mut waiting) = (std::mem::take(&mut self.size), std::mem::take(&mut self.waiting));
        if waiting.buffer.len() == size {
            return Ok(std::mem::take(&mut waiting.buffer).into());
        }
        let mut bytes = Vec::with_capacity(size);
        waiting.into_reader()?.read_to_end(&mut bytes).map(|_| bytes.into())
    }

    fn send_part(&mut self) -> io::Result<()> {
        let object = self.object.clone();
        let id = match &self.id {
            Some(id) => id.clone(),
            None => self
                .id
                .insert(object.persist(async |store| store.create_multipart(&object.path).await)?)
                .clone(),
        };
        let (number, payload) = (self.parts.len() + self.sending.len(), self.take_waiting()?);
        let send = move || {
            object.persist(async |store| store.put_part(&object.path, &id, number, payload.clone()).await)
        };
        self.sending.push_back(std::thread::Builder::new().spawn(send)?);
        self.wait_for_parts(if self.is_one_of_many { 0 } else { PARTS_IN_FLIGHT - 1 })
    }

    fn wait_for_parts(&mut self, left: usize) -> io::Result<()> {
        while self.sending.len() > left
            && let Some(sending) = self.sending.pop_front()
        {
            self.parts.push(sending.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok(())
    }

    fn part_size(&self) -> usize {
        PART << ((self.parts.len() + self.sending.len()) / 2000)
    }

    fn complete(&mut self) -> io::Result<()> {
        let Some(id) = self.id.clone() else {
            let payload = self.take_waiting()?;
            return self
                .object
                .persist(async |store| store.put(&self.object.path, payload.clone()).await.map(drop));
        };
        if self.size > 0 {
            self.send_part()?;
        }
        self.wait_for_parts(0)?;
        self.object.persist(async |store| {
            store.complete_multipart(&self.object.path, &id, self.parts.clone()).await
        })?;
        self.id = None;
        Ok(())
    }
}

impl Write for Upload {
    /// Parts are all of one size, as some stores demand.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(self.part_size() - self.size);
        self.waiting.buffer.extend_from_slice(&bytes[..taken]);
        self.size += taken;
        if self.size == self.part_size() {
            self.send_part()?;
        }
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Output for Upload {
    /// The input was live and the run is broken off, so what has come is kept, but replaces nothing.
    fn publish(&mut self) -> io::Result<Option<String>> {
        let Object { bucket, name, path, run } = &self.object;
        let is_taken = bucket
            .attempt(name, &[404], async |store| store.head(path).await)
            .map_err(io::Error::other)?
            .is_some();
        if is_taken && self.id.is_some() {
            return Ok(Some(format!("{name} is left as it was, so this run's events are not stored")));
        }
        if is_taken {
            self.object = Object::new(bucket, format!("{name}.{:08x}.partial", fastrand::u32(..)), run)
                .map_err(io::Error::other)?;
        }
        self.complete().map(|()| is_taken.then(|| format!("the events so far are in {}", self.object.name)))
    }

    fn rest(&mut self) -> io::Result<()> {
        self.is_one_of_many = true;
        self.waiting.rest()
    }

    fn commit(mut self: Box<Self>) -> io::Result<()> {
        self.complete()
    }
}

impl Drop for Upload {
    /// Parts that are left behind cost money, but the run already has an error to report.
    fn drop(&mut self) {
        // A part that arrives after the abort would stay.
        self.sending.drain(..).for_each(|sending| _ = sending.join());
        if let Some(id) = &self.id {
            let abort = async |store: &Arc<dyn Store>| {
                tokio::time::timeout(Duration::from_secs(20), store.abort_multipart(&self.object.path, id))
                    .await
                    .unwrap_or(Ok(()))
            };
            _ = self.object.bucket.require(&self.object.name, abort);
        }
    }
}
