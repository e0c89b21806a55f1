//! What the node itself keeps in the state folder: its lock, its token, and which pipelines are paused or running.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use weir_api::{Diagnostic, Result};

use crate::stack::{failed, write_whole};

const SHORTEST_TOKEN: usize = 16;

pub struct State {
    pub folder: PathBuf,
    _lock: File,
}

impl State {
    /// Fails if another node has the folder.
    pub fn lock(folder: &Path) -> Result<Self> {
        let unusable =
            |error| failed("use", folder, error).help("`--state DIR` chooses another state folder");
        DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(unusable)?;
        let lock = File::create(folder.join("node.lock")).map_err(unusable)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { folder: folder.to_owned(), _lock: lock }),
            Err(TryLockError::Error(error)) => Err(unusable(error)),
            Err(TryLockError::WouldBlock) => {
                Err(Diagnostic::error(format!("another node is using {}", folder.display()))
                    .help("stop it, or give this one its own `--state DIR`"))
            }
        }
    }

    pub fn token_path(&self) -> PathBuf {
        self.folder.join("token")
    }

    /// Makes one if there is none.
    pub fn token(&self) -> Result<String> {
        let path = self.token_path();
        if !path.exists() {
            let mut random = [0; 32];
            getrandom::fill(&mut random)
                .map_err(|error| Diagnostic::error(format!("cannot make a token: {error}")))?;
            write_whole(&path, &(hex::encode(random) + "\n"))
                .map_err(|error| failed("write", &path, error))?;
        }
        let read = fs::read_to_string(&path).and_then(|text| Ok((text, path.metadata()?.mode())));
        let (text, mode) = read.map_err(|error| failed("read", &path, error))?;
        let (token, shown) = (text.trim(), path.display());
        if mode & 0o077 != 0 {
            return Err(Diagnostic::error(format!("others may read or change the token in {shown}"))
                .help("run `chmod 600` on it, or delete it to get a new one"));
        }
        check_token(token, &shown.to_string()).map(|()| token.to_owned())
    }

    pub fn is_paused(&self, pipeline: &str) -> bool {
        self.pause_mark(pipeline).exists()
    }

    pub fn set_paused(&self, pipeline: &str, is_paused: bool) -> Result<()> {
        let mark = self.pause_mark(pipeline);
        match if is_paused { write_whole(&mark, "") } else { fs::remove_file(&mark) } {
            Err(error) if is_paused || error.kind() != ErrorKind::NotFound => {
                Err(failed("change", &mark, error))
            }
            _ => Ok(()),
        }
    }

    fn pause_mark(&self, pipeline: &str) -> PathBuf {
        self.folder.join("paused").join(pipeline)
    }
}

/// An empty file that stays behind when a pipeline's run is killed.
pub struct RunMark(PathBuf);

impl RunMark {
    pub fn of(state: &Path, pipeline: &str) -> Self {
        Self(state.join("running").join(pipeline))
    }

    pub fn is_set(&self) -> bool {
        self.0.exists()
    }

    pub fn set(&self) -> Result<()> {
        write_whole(&self.0, "").map_err(|error| failed("write", &self.0, error))
    }

    /// A mark that stays only means that the next run looks at the ends of its outputs.
    pub fn clear(&self) {
        _ = fs::remove_file(&self.0);
    }
}

pub fn check_token(token: &str, place: &str) -> Result<()> {
    if token.len() < SHORTEST_TOKEN || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Diagnostic::error(format!("{place} does not hold a token")).help(format!(
            "write at least {SHORTEST_TOKEN} ASCII characters with no spaces, or remove it to have one made"
        )));
    }
    Ok(())
}
