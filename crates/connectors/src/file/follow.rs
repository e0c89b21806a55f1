//! Files as objects that are followed: what they are called when they are rotated, and who still writes them.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, Metadata};
use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use weir_api::{Diagnostic, Fault, Loader, Object, Stream, Supervisor, Time, split_endings};

use super::listing::{Missed, find, unreadable};

/// How many files are kept open, so that they can be read to their end after they are moved or deleted.
const HELD: usize = 256;
/// How long a file that no one has open must be unchanged before its last line counts without a line break.
const QUIET: Duration = Duration::from_secs(10);
const CODEC_ENDINGS: [&str; 6] = [".gz", ".zst", ".bz2", ".xz", ".lz4", ".br"];

pub struct Files<'f> {
    locations: &'f [String],
    /// By key.
    held: Mutex<HashMap<Arc<str>, Held>>,
    /// The folders that the user has been told cannot be read.
    closed: Mutex<HashSet<PathBuf>>,
    /// The series of each file that has been listed, by key.
    known: Mutex<HashMap<Arc<str>, Arc<str>>>,
}

struct Held {
    file: File,
    series: Arc<str>,
    /// The version that was last opened.
    version: Box<str>,
    modified: Time,
}

/// An inode's number is used again, but not with the same time of birth.
fn key(found: &Metadata) -> Arc<str> {
    match found.created().ok().and_then(|born| Time::try_from(born).ok()) {
        Some(born) => format!("{} {born}", found.ino()).into(),
        None => format!("{} {}", found.ino(), found.dev()).into(),
    }
}

fn object(name: Arc<str>, series: Arc<str>, is_extra: bool, found: &Metadata) -> Object {
    let modified = found.modified().ok().and_then(|time| Time::try_from(time).ok()).unwrap_or_default();
    let version = format!("{} {}", found.len(), modified.as_nanosecond()).into();
    Object { key: key(found), name, series, is_extra, size: found.len(), version, modified }
}

fn without_codec(name: &str) -> &str {
    CODEC_ENDINGS.iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(name)
}

/// The file that `app.log.1`, `app.log-20260131.gz`, `app.log.old` or `app-2026-01-31.log` is rotated from, if
/// that is one of `named`. A short number before the ending, as in `app-2.log`, more likely names another log.
fn rotated_from<'n>(name: &str, named: &HashSet<&'n str>) -> Option<&'n str> {
    fn unstamped(text: &str) -> impl Iterator<Item = (&str, &str)> {
        let stamp =
            text.trim_end_matches(|letter: char| letter.is_ascii_digit() || "-_.:T".contains(letter)).len();
        (stamp..text.len())
            .filter(|&end| b"-_.".contains(&text.as_bytes()[end]))
            .map(|end| text.split_at(end))
    }
    let bare = without_codec(name);
    let bare = bare.strip_suffix(".old").unwrap_or(bare);
    let (stem, ending) = split_endings(bare);
    let is_date = |(_, stamp): &(&str, &str)| stamp.bytes().filter(u8::is_ascii_digit).count() >= 6;
    let before_ending = unstamped(stem).filter(is_date).map(|(start, _)| format!("{start}{ending}"));
    let mut originals =
        unstamped(bare).map(|(start, _)| start.to_owned()).chain(before_ending).chain([bare.to_owned()]);
    originals.find_map(|original| named.get(&*original).copied().filter(|original| *original != name))
}

/// A quarter of what the process may have open, at most.
fn most_held() -> usize {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    limit.map_or(HELD, |limit| HELD.min(limit as usize / 4))
}

impl<'f> Files<'f> {
    pub fn new(locations: &'f [String]) -> Self {
        Self { locations, held: Mutex::default(), closed: Mutex::default(), known: Mutex::default() }
    }

    fn held(&self) -> MutexGuard<'_, HashMap<Arc<str>, Held>> {
        self.held.lock().expect("no holder of the lock panics")
    }
}

impl Loader for Files<'_> {
    fn list(&self, run: &Arc<dyn Supervisor>) -> Result<Vec<Object>, Fault> {
        let pass_over = |(path, cause): Missed| {
            if cause.kind() != ErrorKind::NotFound
                && self.closed.lock().is_ok_and(|mut closed| closed.insert(path.clone()))
            {
                run.warn(Diagnostic::warning(format!(
                    "{}; trying again",
                    unreadable(&path, &cause).message()
                )));
            }
            Ok(())
        };
        let paths = self
            .locations
            .iter()
            .map(|location| find(location, pass_over))
            .collect::<Result<Vec<_>, _>>()?
            .concat();
        let matched: HashSet<&str> = paths.iter().filter_map(|path| path.to_str()).collect();
        let mut known = self.known.lock().expect("no holder of the lock panics");
        let named: HashSet<&str> = matched
            .iter()
            .copied()
            .chain(self.locations.iter().map(String::as_str))
            .chain(known.values().map(|series| &**series))
            .collect();
        let inodes: HashSet<u64> =
            known.keys().filter_map(|key| key.split(' ').next()?.parse().ok()).collect();
        let folders: HashSet<&Path> = named.iter().filter_map(|name| Path::new(name).parent()).collect();
        let is_extra = |entry: &fs::DirEntry| {
            let is_renamed = || {
                inodes.contains(&entry.ino())
                    && entry.metadata().is_ok_and(|found| known.contains_key(&key(&found)))
            };
            entry.path().to_str().is_some_and(|name| {
                !matched.contains(name) && (rotated_from(name, &named).is_some() || is_renamed())
            })
        };
        let beside = folders.iter().flat_map(fs::read_dir).flatten().flatten();
        let extra: Vec<_> = beside.filter(is_extra).map(|entry| entry.path()).collect();
        // What weir itself prints is not read again.
        let printed =
            [std::io::stdout().as_fd().try_clone_to_owned(), std::io::stderr().as_fd().try_clone_to_owned()];
        let printed = printed
            .into_iter()
            .flatten()
            .flat_map(|handle| File::from(handle).metadata())
            .filter(Metadata::is_file);
        let (mut objects, mut seen): (_, HashSet<_>) =
            (Vec::new(), printed.map(|found| key(&found)).collect());
        for (path, is_extra) in
            paths.iter().map(|path| (path, false)).chain(extra.iter().map(|path| (path, true)))
        {
            let Some(found) = path.metadata().ok().filter(Metadata::is_file) else { continue };
            let name = path.to_string_lossy();
            let renamed = known.get(&key(&found)).map(|series| &**series).filter(|_| is_extra);
            let series = rotated_from(&name, &named).or(renamed).unwrap_or_else(|| without_codec(&name));
            objects.extend(
                seen.insert(key(&found)).then(|| object((*name).into(), series.into(), is_extra, &found)),
            );
        }
        self.held().retain(|key, held| {
            let Some(found) = held.file.metadata().ok().filter(|_| !seen.contains(key)) else { return true };
            let gone = object(held.series.clone(), held.series.clone(), true, &found);
            let may_grow =
                gone.version != held.version || !is_quiet(&gone) || is_written(&held.file) == Some(true);
            objects.extend(may_grow.then_some(gone));
            may_grow
        });
        *known = objects.iter().map(|object| (object.key.clone(), object.series.clone())).collect();
        // The older files of a series come first.
        objects.sort_by(|left, right| {
            Path::new(&*left.series).cmp(Path::new(&*right.series)).then(left.modified.cmp(&right.modified))
        });
        Ok(objects)
    }

    fn open(&self, object: &Object, offset: u64, _: &Arc<dyn Supervisor>) -> Result<Option<Stream>, Fault> {
        let mut held = self.held();
        let mut open = || {
            let mut file =
                held.remove(&object.key).map_or_else(|| File::open(&*object.name), |held| Ok(held.file))?;
            let found = file.metadata()?;
            if key(&found) != object.key {
                return Err(ErrorKind::NotFound.into());
            }
            file.seek(SeekFrom::Start(offset))?;
            let oldest = held.iter().min_by_key(|(_, held)| held.modified).map(|(key, _)| key.clone());
            oldest.filter(|_| held.len() >= most_held()).map(|key| held.remove(&key));
            let (series, version) = (object.series.clone(), object.version.clone());
            held.insert(
                object.key.clone(),
                Held { file: file.try_clone()?, series, version, modified: object.modified },
            );
            Ok::<_, std::io::Error>(file.take(found.len().saturating_sub(offset)))
        };
        match open() {
            Ok(stream) => Ok(Some(Box::new(stream))),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Fault::Reject(format!("cannot read {}: {error}", object.name))),
        }
    }

    /// Where there is no telling whether it has a writer, only a rotated or compressed file is.
    fn is_complete(&self, object: &Object) -> bool {
        let has_writer = || File::open(&*object.name).ok().and_then(|file| is_written(&file));
        is_quiet(object)
            && !has_writer().unwrap_or(object.name == object.series && !object.name.ends_with(".parquet"))
    }

    fn in_flight(&self) -> usize {
        1
    }

    fn is_local(&self) -> bool {
        true
    }

    fn remember(&self, key: &Arc<str>, series: &Arc<str>) {
        self.known.lock().expect("no holder of the lock panics").insert(key.clone(), series.clone());
    }
}

fn is_quiet(object: &Object) -> bool {
    Time::now().duration_since(object.modified).unsigned_abs() >= QUIET
}

/// Linux grants a read lease only on a file that no one has open for writing, and only to its owner or root.
#[cfg(target_os = "linux")]
pub fn is_written(file: &File) -> Option<bool> {
    const F_SETSIG: libc::c_int = 10;
    // SAFETY: the descriptor is open, and these commands take a plain integer.
    let control = |command, value: libc::c_int| unsafe {
        libc::fcntl(std::os::fd::AsRawFd::as_raw_fd(file), command, value) == 0
    };
    // A writer that comes while the lease is held sends a signal, and this one is ignored.
    if control(F_SETSIG, libc::SIGURG) && control(libc::F_SETLEASE, libc::F_RDLCK) {
        return control(libc::F_SETLEASE, libc::F_UNLCK).then_some(false);
    }
    (std::io::Error::last_os_error().kind() == ErrorKind::WouldBlock).then_some(true)
}

#[cfg(not(target_os = "linux"))]
pub fn is_written(_: &File) -> Option<bool> {
    None
}
