//! Files and folders.

mod follow;
mod listing;
mod output;
mod source;
mod target;

pub use source::content;
use weir_api::{ConnectorDef, Example, Part};

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "file",
        schemes: &["", "file"],
        source: Some(Part::new(source::ReadFiles::build)),
        target: Some(Part::new(target::WriteFile::build)),
        examples: vec![
            Example {
                pipeline: "to file by-host/${host}.csv.gz",
                input: "{\"host\":\"a\",\"n\":1}\n{\"host\":\"b\",\"n\":2}",
                output: "",
            },
            Example {
                pipeline: "from by-host/*.gz",
                input: "",
                output: "{\"host\":\"a\",\"n\":1}\n{\"host\":\"b\",\"n\":2}",
            },
        ],
        ..ConnectorDef::default()
    }
}

/// The path that a word names: without `file://`, and with `~/` as the home folder.
fn plain_path(word: &str) -> String {
    let path = word.strip_prefix("file://").unwrap_or(word);
    match path.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((rest, home)) => format!("{}/{rest}", home.display()),
        None => path.to_owned(),
    }
}
