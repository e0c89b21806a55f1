//! One file being written.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use tempfile::TempPath;
use weir_api::{Output, Stream, Supervisor, append_whole};

pub struct FileOutput {
    target: PathBuf,
    stage: Stage,
    /// Closed while the output rests.
    file: Option<File>,
    appends: bool,
    is_regular: bool,
    /// Its name must survive a crash, as its content was asked to.
    is_durable: bool,

    /// An endless run, which waits for room on a full disk.
    pub patient_run: Option<Arc<dyn Supervisor>>,
    _claim: Option<Claim>,
}

enum Stage {
    /// In a hidden file beside the target, which is deleted unless it is published or committed.
    Hidden(TempPath),
    /// In a visible file beside the target, which it replaces when it is committed.
    Partial(PathBuf),
    InPlace,
}

impl FileOutput {
    pub fn open(path: &Path, appends: bool, in_place: bool) -> io::Result<Self> {
        let existing = match fs::metadata(path) {
            Ok(metadata) if metadata.is_dir() => {
                return Err(io::Error::new(ErrorKind::IsADirectory, "it is a folder"));
            }
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            found => found.ok(),
        };
        // Links in `/dev`, such as `/dev/stdout`, lead to files that others have open.
        let is_regular = existing.as_ref().is_none_or(fs::Metadata::is_file) && !is_descriptor(path);
        let target = if is_regular { resolve(path)? } else { path.to_owned() };
        let _claim = (is_regular && !appends).then(|| Claim::new(&target)).transpose()?;
        let mut output = Self {
            target,
            stage: Stage::InPlace,
            file: None,
            appends,
            is_regular,
            is_durable: false,

            patient_run: None,
            _claim,
        };
        if in_place || !is_regular {
            output.file()?;
            return Ok(output);
        }
        let mut builder = tempfile::Builder::new();
        builder.prefix(".weir-").permissions(fs::Permissions::from_mode(if existing.is_some() {
            0o600
        } else {
            0o666
        }));
        let (file, hidden) = builder.tempfile_in(output.folder())?.into_parts();
        if let Some(existing) = existing {
            // Renaming would get round a file's being read-only.
            File::options().append(true).open(&output.target)?;
            file.set_permissions(existing.permissions())?;
        }
        (output.file, output.stage) = (Some(file), Stage::Hidden(hidden));
        Ok(output)
    }

    fn folder(&self) -> &Path {
        self.target.parent().unwrap_or(Path::new("/"))
    }

    fn file(&mut self) -> io::Result<&mut File> {
        let path: &Path = match &self.stage {
            Stage::Hidden(path) => path,
            Stage::Partial(path) => path,
            Stage::InPlace => &self.target,
        };
        match &mut self.file {
            Some(file) => Ok(file),
            closed => Ok(closed.insert(
                File::options().append(true).create(matches!(self.stage, Stage::InPlace)).open(path)?,
            )),
        }
    }

    /// Adds what is hidden to the end of the target, all of it or none.
    fn append_hidden(&mut self, hidden: &Path) -> io::Result<()> {
        self.file = None;
        let target = self.file()?;
        let length = target.metadata()?.len();
        io::copy(&mut File::open(hidden)?, target).map(drop).inspect_err(|_| _ = target.set_len(length))
    }
}

fn is_descriptor(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|prefix| path.starts_with(prefix))
}

/// Makes the folder and follows links, so that a link is written through rather than replaced.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let (Some(folder), Some(name), false) =
        (path.parent(), path.file_name(), path.as_os_str().as_encoded_bytes().ends_with(b"/"))
    else {
        return Err(io::Error::other("it names a folder"));
    };
    fs::create_dir_all(folder)?;
    match fs::read_link(&path) {
        Ok(link) => resolve(&folder.join(link)),
        Err(error) if error.kind() == ErrorKind::InvalidFilename => Err(error),
        Err(_) => Ok(folder.canonicalize()?.join(name)),
    }
}

impl Write for FileOutput {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file()?;
        let (Some(file), Some(run), true) = (&self.file, &self.patient_run, self.is_regular) else {
            return self.file()?.write(bytes);
        };
        run.persist(|| append_whole(file, &self.target, bytes))
            .map(|()| bytes.len())
            .map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Output for FileOutput {
    fn existing(&mut self) -> io::Result<Option<(Stream, u8)>> {
        let length = fs::metadata(&self.target).map_or(0, |metadata| metadata.len());
        if !self.appends || !self.is_regular || length == 0 {
            return Ok(None);
        }
        let (file, mut last) = (File::open(&self.target)?, [0]);
        file.read_exact_at(&mut last, length - 1)?;
        Ok(Some((Box::new(file.take(length)), last[0])))
    }

    fn mend(&mut self, is_text: bool) -> io::Result<Option<String>> {
        let (file, name) = (File::open(&self.target)?, self.target.display().to_string());
        if !is_text {
            let named = |number: u32| self.target.with_added_extension(format!("{number}.cut"));
            let aside = (1..).map(named).find(|path| !path.exists()).expect("some number is free");
            fs::rename(&self.target, &aside)?;
            self.file = None;
            self.file()?;
            return Ok(Some(format!(
                "a killed run may have left {name} cut off, so it is now {}",
                aside.display()
            )));
        }
        let (mut end, mut block) = (file.metadata()?.len(), vec![0; 64 << 10]);
        while end > 0 {
            let start = end.saturating_sub(block.len() as u64);
            let block = &mut block[..(end - start) as usize];
            file.read_exact_at(block, start)?;
            let last_break = block.iter().rposition(|&byte| byte == b'\n');
            end = start + last_break.map_or(0, |at| at as u64 + 1);
            if last_break.is_some() {
                break;
            }
        }
        self.file()?.set_len(end)?;
        Ok(Some(format!(
            "removed the half line that a killed run left in {name}; its event had not been acknowledged"
        )))
    }

    fn is_displaced(&self) -> bool {
        let identity = |found: io::Result<fs::Metadata>| found.map(|found| (found.dev(), found.ino())).ok();
        let found = || identity(fs::metadata(&self.target));
        matches!(self.stage, Stage::InPlace)
            && self.is_regular
            && self
                .file
                .as_ref()
                .map_or_else(|| found().is_none(), |file| found() != identity(file.metadata()))
    }

    fn publish(&mut self) -> io::Result<Option<String>> {
        match std::mem::replace(&mut self.stage, Stage::InPlace) {
            Stage::Hidden(hidden) if !self.target.exists() => hidden.persist(&self.target)?,
            Stage::Hidden(hidden) if self.appends => self.append_hidden(&hidden)?,
            Stage::Hidden(hidden) => {
                let named = |number: u32| {
                    self.target.with_added_extension(if number == 1 {
                        "partial".into()
                    } else {
                        format!("{number}.partial")
                    })
                };
                let partial = (1..).map(named).find(|path| !path.exists()).expect("some number is free");
                hidden.persist(&partial)?;
                let note = format!(
                    "the input is live, so events go to {} until it ends; `--append` adds to the file instead",
                    partial.display()
                );
                self.stage = Stage::Partial(partial);
                return Ok(Some(note));
            }
            visible => self.stage = visible,
        }
        Ok(None)
    }

    fn sync(&mut self) -> io::Result<()> {
        if !self.is_regular {
            return Ok(());
        }
        self.file()?.sync_data()?;
        let is_first = !std::mem::replace(&mut self.is_durable, true);
        if is_first && matches!(self.stage, Stage::InPlace) {
            File::open(self.folder())?.sync_all()
        } else {
            Ok(())
        }
    }

    fn rest(&mut self) -> io::Result<()> {
        self.file.take_if(|_| self.is_regular);
        Ok(())
    }

    fn commit(mut self: Box<Self>) -> io::Result<()> {
        let exists = self.target.exists();
        if exists && !self.appends && !matches!(self.stage, Stage::InPlace) {
            // Otherwise a crash could leave an empty file where the old one was.
            self.file()?.sync_data()?;
        }
        match std::mem::replace(&mut self.stage, Stage::InPlace) {
            Stage::Hidden(hidden) if self.appends && exists => self.append_hidden(&hidden)?,
            Stage::Hidden(hidden) => hidden.persist(&self.target)?,
            Stage::Partial(partial) => fs::rename(partial, &self.target)?,
            Stage::InPlace => return Ok(()),
        }
        if std::mem::take(&mut self.is_durable) { self.sync() } else { Ok(()) }
    }
}

/// The sole right to replace a file. If two sinks did, the events of one would be lost.
struct Claim(PathBuf);

static CLAIMED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

impl Claim {
    fn new(path: &Path) -> io::Result<Self> {
        match CLAIMED.lock().is_ok_and(|mut claimed| claimed.insert(path.to_owned())) {
            true => Ok(Self(path.to_owned())),
            false => Err(io::Error::other(
                "another sink writes it too; give each its own file, or give both `--append`",
            )),
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        _ = CLAIMED.lock().map(|mut claimed| claimed.remove(&self.0));
    }
}
