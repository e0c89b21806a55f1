//! Naming the files that are written.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use weir_api::{
    Destination, Diagnostic, Fault, Mode, Options, Output, Result, Rotation, Saver, Size, Target, Template,
};

use super::output::FileOutput;
use super::plain_path;

/// Writes a file, and makes its folder if need be. A path alone stands for it.
///
/// A finite run replaces the file in one step when it has succeeded, so a failed one destroys nothing.
/// An endless run appends whole records as they come. So does one whose input turns out to be live, but
/// if the file exists it writes to `NAME.partial` until the input ends.
///
/// `${…}` in the path is filled from each event. Slashes, a leading dot and the like are percent-encoded,
/// so an event cannot leave the folder; an event with no value there is rejected.
#[derive(Options)]
pub struct WriteFile {
    /// The file.
    #[option(positional)]
    path: Template,
    /// Adds to the file rather than replacing it.
    #[option(short = 'a')]
    append: bool,
    /// Begins a new file once this much is written, before compression. The files are numbered, as in
    /// `out-000001.json`, after any that exist.
    max_size: Option<Size>,
    /// Begins a new numbered file once the current one is this old.
    max_age: Option<Duration>,
}

impl WriteFile {
    pub fn build(mut self) -> Result<Target> {
        let rotation = Rotation { size: self.max_size.map(|Size(bytes)| bytes), age: self.max_age };
        let mut start = String::new();
        self.path.edit_start(|text| {
            start = plain_path(text);
            start.clone()
        });
        let folder = self
            .path
            .as_fixed()
            .is_none()
            .then(|| Path::new(&start[..start.rfind('/').map_or(0, |slash| slash + 1)]).join("."));
        let saver = Box::new(Files { append: self.append, folder, numbers: Mutex::default() });
        Ok(Target::Objects(Destination { saver, name: self.path, rotation }))
    }
}

struct Files {
    append: bool,
    /// The folder below which events choose the name, if they do.
    folder: Option<PathBuf>,
    /// The last number used in each series.
    numbers: Mutex<HashMap<String, u64>>,
}

impl Files {
    fn next_in_series(&self, name: &str) -> PathBuf {
        let (start, ending) = weir_api::split_endings(name);
        let (folder, stem) = start.split_at(start.rfind('/').map_or(0, |slash| slash + 1));
        let highest = || {
            let entries = std::fs::read_dir(Path::new(folder).join(".")).into_iter().flatten().flatten();
            let number =
                |name: &str| name.strip_prefix(stem)?.strip_prefix('-')?.strip_suffix(ending)?.parse().ok();
            entries.filter_map(|entry| number(entry.file_name().to_str()?)).max().unwrap_or(0)
        };
        let mut numbers = self.numbers.lock().expect("no holder of the lock panics");
        let number = numbers.entry(name.to_owned()).or_insert_with(highest);
        *number = number.saturating_add(1);
        format!("{folder}{stem}-{number:06}{ending}").into()
    }

    fn open_path(&self, path: &Path, mode: Mode) -> Result<Box<dyn Output>, Fault> {
        match FileOutput::open(path, self.append || mode.appends, mode.appends) {
            Ok(mut output) => {
                output.patient_run = mode.appends.then(|| mode.run.clone());
                Ok(Box::new(output))
            }
            Err(error) if error.kind() == ErrorKind::InvalidFilename => {
                Err(Fault::Reject("the file's name is too long".into()))
            }
            Err(error) => {
                let message = format!("cannot write {}: {error}", path.display());
                let is_events_choice = self.folder.as_ref().is_some_and(|folder| folder.is_dir());
                Err(match error.kind() {
                    // No later attempt would get past this event.
                    ErrorKind::NotADirectory | ErrorKind::IsADirectory if is_events_choice => {
                        Fault::Reject(message)
                    }
                    ErrorKind::StorageFull | ErrorKind::QuotaExceeded if mode.appends => {
                        Fault::retry(message)
                    }
                    _ => Diagnostic::error(message).into(),
                })
            }
        }
    }
}

impl Saver for Files {
    fn open(&self, name: &str, mode: Mode) -> Result<Box<dyn Output>, Fault> {
        let path = if mode.rotates { self.next_in_series(name) } else { name.into() };
        mode.run.persist(|| self.open_path(&path, mode))
    }
}
