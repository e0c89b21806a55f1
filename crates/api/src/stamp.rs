//! Noticing that files have been saved.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use walkdir::{DirEntry, WalkDir};

/// Differs whenever a file at or under these paths has been saved, added or removed. Hidden files, such as
/// editors keep, and installed packages are passed over.
pub fn stamp(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> u64 {
    let counts = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !(name.starts_with('.') || ["node_modules", "__pycache__"].contains(&&*name))
    };
    let mut hasher = DefaultHasher::new();
    for path in paths {
        let entries = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
        for entry in entries.filter_entry(counts).flatten() {
            if let Some(file) = entry.path().metadata().ok().filter(|found| found.is_file()) {
                (entry.path(), file.ino(), file.size(), file.ctime(), file.ctime_nsec()).hash(&mut hasher);
            }
        }
    }
    hasher.finish()
}
