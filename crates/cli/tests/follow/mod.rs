//! Following files.

pub mod faults;
mod positions;
mod rotation;

use std::fs::{self, File};
use std::io::Write;
use std::time::{Duration, SystemTime};

use crate::support::binary::Folder;
use crate::support::running::Running;

impl Folder {
    fn append(&self, name: &str, text: impl AsRef<[u8]>) {
        File::options()
            .create(true)
            .append(true)
            .open(self.path(name))
            .unwrap()
            .write_all(text.as_ref())
            .unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    /// Makes it look as if no one has written the file for a while.
    fn age(&self, name: &str) {
        File::open(self.path(name))
            .unwrap()
            .set_modified(SystemTime::now() - Duration::from_secs(60))
            .unwrap();
    }

    fn follow(&self, source: &str) -> Running {
        self.launch(&format!("from {source} --follow --interval 5ms"))
    }

    /// What a run prints, when it is stopped after it has printed `last`.
    #[track_caller]
    fn follow_until(&self, source: &str, last: &str) -> String {
        let running = self.follow(source);
        running.prints(last);
        running.stop().ends(0, "")
    }
}
