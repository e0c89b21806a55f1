//! Reading files.

use std::fs::File;
use std::time::Duration;

use weir_api::{
    Content, Diagnostic, Fault, Follow, Following, FromWord, Inlet, Listing, Options, Result, Source,
    SourceFacts,
};

use super::follow::{Files, is_written};
use super::listing::{list, unreadable};
use super::plain_path;

/// Reads files, one after another. A path alone stands for it.
///
/// A folder is read with all that is in it, and a pattern (`*`, `?`, `[a-z]`, and `**` for any depth)
/// with all that it matches, in the order of their names. Both pass over names that begin with a dot.
/// Finding no file is an error, unless they are followed.
///
/// Following survives rotation and truncation, and also reads what has been moved to a name such as
/// `app.log.1` or `app-20260131.log.gz`. A last line with no line break is read once the file has been closed
/// and unchanged for 10 seconds.
#[derive(Options)]
pub struct ReadFiles {
    /// Files, folders or patterns.
    #[option(positional)]
    paths: Vec<Location>,
    #[option(flatten)]
    follow: Follow,
}

struct FileSource {
    paths: Vec<String>,
    following: Option<Following>,
}

struct Location(String);

impl FromWord for Location {
    const PLACEHOLDER: &'static str = "PATH";

    fn from_word(word: &str) -> Result<Self, String> {
        if word.is_empty() { Err("a path".into()) } else { Ok(Self(plain_path(word))) }
    }
}

impl ReadFiles {
    pub fn build(self) -> Result<Box<dyn Source>> {
        let paths: Vec<_> = self.paths.into_iter().map(|Location(path)| path).collect();
        let whole = paths.iter().map(|path| Ok(std::path::absolute(path)?.display().to_string()));
        let whole = whole.collect::<Result<Vec<_>>>()?;
        let following = self.follow.of(whole.join(", "), Duration::from_millis(250))?;
        let paths = if following.is_some() { absolute_patterns(&paths)? } else { paths };
        if following.is_some() && paths.iter().any(|path| is_pipe(path)) {
            return Err(Diagnostic::error("a pipe or device has no positions to follow")
                .help("pipe it into `from stdin --follow`"));
        }
        Ok(Box::new(FileSource { paths, following }))
    }
}

/// The current folder's name is no pattern, whatever is in it.
fn absolute_patterns(paths: &[String]) -> Result<Vec<String>> {
    let here = std::env::current_dir()?.display().to_string();
    let whole = |path: &String| {
        let is_pattern = path.contains(['*', '?', '[']) || here.contains(['*', '?', '[']);
        let here = if is_pattern { glob::Pattern::escape(&here) } else { here.clone() };
        Ok(std::path::absolute(std::path::Path::new(&here).join(path))?.display().to_string())
    };
    paths.iter().map(whole).collect()
}

fn is_pipe(path: &str) -> bool {
    std::fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
}

impl FileSource {
    fn list(&self) -> Result<Vec<std::path::PathBuf>> {
        Ok(self.paths.iter().map(|path| list(path)).collect::<Result<Vec<_>>>()?.concat())
    }
}

impl Source for FileSource {
    fn files(&self) -> Option<Result<Listing>> {
        let has_writer = |path: &std::path::PathBuf| {
            path.is_file() && File::open(path).is_ok_and(|file| is_written(&file) == Some(true))
        };
        Some(self.list().map(|paths| Listing { is_in_flux: paths.iter().any(has_writer), paths }))
    }

    fn facts(&self) -> SourceFacts {
        let has_pipe = self.paths.iter().any(|path| is_pipe(path));
        let once = SourceFacts { endless: false, may_trickle: has_pipe, replayable: !has_pipe };
        if self.following.is_some() { Following::FACTS } else { once }
    }

    fn following(&self) -> Option<&Following> {
        self.following.as_ref()
    }

    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault> {
        if self.following.is_some() {
            return inlet.fetch(&Files::new(&self.paths));
        }
        let files = self.list()?;
        inlet.expect(
            files.len(),
            files.iter().filter_map(|path| path.metadata().ok()).map(|metadata| metadata.len()).sum(),
        );
        for path in files {
            let file = File::open(&path).map_err(|error| unreadable(&path, &error))?;
            inlet.pour(Some(&path.to_string_lossy()), content(file))?;
        }
        Ok(())
    }
}

/// Files such as those in `/proc` have content but no size, so only one with a size is read in parts.
pub fn content(file: File) -> Content {
    if file.metadata().is_ok_and(|metadata| {
        metadata.is_file() && metadata.len() > 0 && std::os::unix::fs::MetadataExt::blocks(&metadata) > 0
    }) {
        return Content::File(file);
    }
    // A larger pipe means fewer switches between writer and reader. Anything else refuses, which is fine.
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(&file, 1 << 20);
    Content::Stream(Box::new(file))
}
