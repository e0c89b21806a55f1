//! Listing and downloading objects.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures_util::stream::{self, BoxStream, StreamExt};
use glob::{MatchOptions, Pattern};
use object_store::list::PaginatedListOptions;
use object_store::path::Path;
use object_store::{GetOptions, GetRange, ObjectMeta, ObjectStoreExt};
use weir_api::{
    Diagnostic, Fault, Follow, Following, Inlet, Loader, Object, Options, Result, Source, SourceFacts,
    Stream, Supervisor, Time,
};
use weir_net::fault::Direction;
use weir_net::{Opened, block_on, download, runtime};

use crate::bucket::{Access, Bucket, Provider, Store};
use crate::location::{Location, Word};
use crate::odd_names::{is_odd, true_name};
use crate::selection::Selection;

/// A large object is fetched in ranges of this size, this many at once.
const RANGE: u64 = 8 << 20;
const RANGES: usize = 3;
/// How many small objects are fetched at once.
pub const IN_FLIGHT: usize = 16;
pub const CHANGED: &str = "it was changed or deleted while it was read";
/// How long a blob that can grow must be unchanged before its last line counts without a line break.
const QUIET: Duration = Duration::from_secs(10);

#[derive(Options)]
pub struct Reading {
    /// One object; or a prefix that ends at a slash, for all that is under it; or a pattern with `*`, `?`,
    /// `[a-z]`, and `**` for any depth. Objects are read in the order of their names.
    #[option(positional)]
    pub location: Word,
    #[option(flatten)]
    selection: Selection,
    #[option(flatten)]
    follow: Follow,
    #[option(flatten)]
    access: Access,
}

struct Objects {
    bucket: Arc<Bucket>,
    key: String,
    pattern: Option<Pattern>,
    selection: Selection,
    following: Option<Following>,
}

impl Reading {
    pub fn build(
        self,
        Location { root, key, .. }: Location,
        provider: impl Provider,
    ) -> Result<Box<dyn Source>> {
        let whole = if key.ends_with("**") { format!("{key}/*") } else { key.clone() };
        let pattern = key.contains(['*', '?', '[']).then(|| Pattern::new(&whole)).transpose();
        let pattern = pattern
            .map_err(|error| Diagnostic::error(format!("{key} is not a valid pattern: {}", error.msg)))?;
        let at = provider.endpoint().map(|url| format!(" at {url}")).unwrap_or_default();
        let following = self.follow.of(format!("{root}{key}{at}"), Duration::from_secs(10))?;
        Ok(Box::new(Objects {
            bucket: Bucket::new(&root, provider, self.access, Direction::Reading),
            key,
            pattern,
            selection: self.selection,
            following,
        }))
    }
}

impl Source for Objects {
    fn facts(&self) -> SourceFacts {
        if self.following.is_some() {
            Following::FACTS
        } else {
            SourceFacts { replayable: true, ..SourceFacts::default() }
        }
    }

    fn following(&self) -> Option<&Following> {
        self.following.as_ref()
    }

    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault> {
        inlet.fetch(self)
    }
}

impl Objects {
    fn object(&self, found: ObjectMeta) -> Object {
        let name: Arc<str> = format!("{}{}", self.bucket.root, true_name(&found.location)).into();
        let modified = Time::from_second(found.last_modified.timestamp()).unwrap_or_default();
        // A listing and a download may quote the same tag differently.
        let version =
            found.e_tag.map_or_else(|| modified.to_string(), |tag| tag.trim_matches('"').to_owned()).into();
        Object {
            key: name.clone(),
            series: name.clone(),
            name,
            is_extra: false,
            size: found.size,
            version,
            modified,
        }
    }

    /// Lists page by page, and keeps what the pattern matches.
    fn under(&self, prefix: &str, name: &str, run: &Arc<dyn Supervisor>) -> Result<Vec<Object>, Fault> {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let is_flat =
            self.pattern.is_some() && !self.key[prefix.len()..].contains('/') && !self.key.contains("**");
        let (mut objects, mut page_token) = (Vec::new(), None);
        loop {
            let asked = PaginatedListOptions {
                page_token,
                delimiter: is_flat.then(|| "/".into()),
                ..Default::default()
            };
            let prefix = Some(prefix).filter(|prefix| !prefix.is_empty());
            let page = run.persist(|| {
                self.bucket.require(name, async |store| store.list_paginated(prefix, asked.clone()).await)
            })?;
            let is_wanted = |found: &ObjectMeta| {
                found.size > 0
                    && self.selection.admits(found)
                    && self
                        .pattern
                        .as_ref()
                        .is_none_or(|pattern| pattern.matches_with(&true_name(&found.location), options))
            };
            objects.extend(page.result.objects.into_iter().filter(is_wanted).map(|found| self.object(found)));
            page_token = page.page_token.filter(|token| !token.is_empty());
            if page_token.is_none() {
                objects.sort_by(|left, right| left.name.cmp(&right.name));
                return Ok(objects);
            }
        }
    }
}

impl Loader for Objects {
    fn list(&self, run: &Arc<dyn Supervisor>) -> Result<Vec<Object>, Fault> {
        let (key, name) = (&*self.key, format!("{}{}", self.bucket.root, self.key));
        let is_folder = key.is_empty() || key.ends_with('/');
        if !key.contains(['*', '?']) && !is_folder {
            let path = path(key)?;
            if let Some(found) =
                run.persist(|| self.bucket.attempt(&name, &[404], async |store| store.head(&path).await))?
            {
                return Ok(vec![self.object(found)]);
            }
        }
        let prefix = match key.find(['*', '?', '[']) {
            // Azure's listing leaves out a blob whose whole name is the prefix.
            Some(at) => key[..key.floor_char_boundary(at - usize::from(at > 0 && !key[..at].ends_with('/')))]
                .to_owned(),
            None if is_folder => key.to_owned(),
            None => format!("{key}/"),
        };
        let objects = self.under(&prefix, &name, run)?;
        if objects.is_empty() && self.following.is_none() {
            let error = Diagnostic::error(format!("there is no object at {name}"));
            return Err(error
                .help("check the name; `*` stays between slashes, and `**` goes to any depth")
                .into());
        }
        Ok(objects)
    }

    fn open(&self, object: &Object, offset: u64, run: &Arc<dyn Supervisor>) -> Result<Option<Stream>, Fault> {
        let changed = || Diagnostic::error(CHANGED).help("run the pipeline again").into();
        open(&self.bucket, object, offset, changed, run).map_err(|fault| match fault {
            Fault::Fatal(error) if self.following.is_some() => Fault::Reject(error.message().to_owned()),
            fault => fault,
        })
    }

    fn is_complete(&self, object: &Object) -> bool {
        !self.bucket.provider.has_growing_objects()
            || Time::now().duration_since(object.modified).unsigned_abs() >= QUIET
    }

    fn in_flight(&self) -> usize {
        IN_FLIGHT
    }
}

/// The stream fails with `changed` if the object does not stay as it was.
pub fn open(
    bucket: &Arc<Bucket>,
    object: &Object,
    offset: u64,
    changed: fn() -> Fault,
    run: &Arc<dyn Supervisor>,
) -> Result<Option<Stream>, Fault> {
    let is_split = !bucket.provider.has_growing_objects() && object.size > offset + 2 * RANGE;
    let key = &object.name[bucket.root.len()..];
    if is_odd(key) {
        let reason = "its name has an empty part, a part of only dots or a control character; copy it to a plainer one";
        return Err(Fault::Reject(format!("cannot read {:?}: {reason}", object.name)));
    }
    let path = path(key)?;
    let mut transfer =
        Transfer { bucket: bucket.clone(), name: object.name.clone(), path, is_split, tag: None };
    let first = transfer.open(offset)?;
    let reopen = move |read: u64| transfer.open(offset + read)?.map(Opened::Rest).ok_or_else(changed);
    Ok(first.map(|first| download(&object.name, first, reopen, run.clone())))
}

fn path(key: &str) -> Result<Path> {
    Path::parse(key).map_err(|error| Diagnostic::error(format!("this is not the name of an object: {error}")))
}

/// The download of one version of an object.
struct Transfer {
    bucket: Arc<Bucket>,
    name: Arc<str>,
    path: Path,
    is_split: bool,
    tag: Option<String>,
}

type Chunks = BoxStream<'static, object_store::Result<Bytes>>;

impl Transfer {
    /// `None` if the object is gone, or is no longer the one that was first opened.
    fn open(&mut self, offset: u64) -> Result<Option<Stream>, Fault> {
        let range = match self.is_split {
            true => Some(GetRange::Bounded(offset..offset + RANGE)),
            false => (offset > 0).then_some(GetRange::Offset(offset)),
        };
        let options = GetOptions { range, if_match: self.tag.clone(), ..GetOptions::default() };
        let get = async |store: &Arc<dyn Store>| match store.get_opts(&self.path, options.clone()).await {
            // It has become shorter than the offset.
            Err(error)
                if crate::transport::cause::<crate::transport::Refused>(&error)
                    .is_some_and(|refused| refused.status == 416) =>
            {
                Ok(None)
            }
            answer => Ok(Some((answer?, store.clone()))),
        };
        let Some(answer) = self.bucket.attempt(&self.name, &[404, 412], get)? else { return Ok(None) };
        let Some((answer, store)) = answer else { return Ok(Some(Box::new(io::empty()))) };
        self.tag.clone_from(&answer.meta.e_tag);
        let (path, tag, size) = (self.path.clone(), self.tag.clone(), answer.meta.size);
        let fetch = move |start: u64| {
            let options = GetOptions {
                range: Some((start..size.min(start + RANGE)).into()),
                if_match: tag.clone(),
                ..GetOptions::default()
            };
            let (store, path) = (store.clone(), path.clone());
            let task = runtime().spawn(async move {
                Ok::<_, object_store::Error>(
                    store.get_opts(&path, options).await?.into_stream().collect::<Vec<_>>().await,
                )
            });
            async {
                stream::iter(
                    task.await.map_err(Into::into).flatten().unwrap_or_else(|error| vec![Err(error)]),
                )
            }
        };
        let starts = stream::iter((answer.range.end..size).step_by(RANGE as usize));
        let chunks = answer.into_stream().chain(starts.map(fetch).buffered(RANGES).flatten()).boxed();
        Ok(Some(Box::new(Body {
            bucket: self.bucket.clone(),
            name: self.name.clone(),
            chunks,
            chunk: Bytes::new(),
        })))
    }
}

struct Body {
    bucket: Arc<Bucket>,
    name: Arc<str>,
    chunks: Chunks,
    chunk: Bytes,
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let Some(chunk) = block_on(self.chunks.next()) else { return Ok(0) };
            self.chunk =
                chunk.map_err(|error| io::Error::other(self.bucket.fault(&self.name, &error, false)))?;
        }
        (&mut self.chunk).reader().read(buffer)
    }
}
