//! What a script uses, as far as its text tells.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?-u:\b)(?:require\s*\(|import\s*\(|import|from)\s*["']([^"'\n]+)["']"#;
    Regex::new(pattern).expect("it is valid")
});

/// Globals that only Node has, and loading by a name that is worked out.
static NODE_ONLY: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?-u)\b(?:fetch\s*\(|new URL|URLSearchParams|Intl\.|toLocale|crypto\.|AbortController|process\.(?:[a-df-z]|e[a-mo-z])|require\s*\(\s*[A-Za-z_`])"#;
    Regex::new(pattern).expect("it is valid")
});

fn imports(text: &str) -> impl Iterator<Item = &str> {
    IMPORT.captures_iter(text).filter_map(|found| Some(found.get(1)?.as_str()))
}

/// The file that a relative `require` means.
pub fn resolve(path: &Path) -> Option<PathBuf> {
    let endings = ["js", "json", "cjs", "mjs"].map(|ending| path.with_added_extension(ending));
    let mut tried = [path.to_owned()].into_iter().chain(endings).chain([path.join("index.js")]);
    tried.find(|path| path.is_file())?.canonicalize().ok()
}

/// The script, and all that it loads by relative paths.
pub fn with_imports(entry: &Path) -> Vec<PathBuf> {
    let (mut files, mut done) = (vec![entry.to_owned()], 0);
    while let Some(file) = files.get(done).cloned() {
        let text = fs::read_to_string(&file).unwrap_or_default();
        for name in imports(&text).filter(|name| name.starts_with('.')) {
            let found = file.parent().and_then(|folder| resolve(&folder.join(name)));
            files.extend(found.filter(|found| !files.contains(found)));
        }
        done += 1;
    }
    files
}

/// It goes by words, so it errs towards Node.
pub fn needs_node(entry: &Path) -> bool {
    let scripts =
        with_imports(entry).into_iter().filter(|file| file.extension().is_none_or(|ending| ending != "json"));
    scripts
        .flat_map(fs::read_to_string)
        .any(|text| NODE_ONLY.is_match(&text) || imports(&text).any(|name| !name.starts_with('.')))
}
