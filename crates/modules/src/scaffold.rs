//! The files of a new module, which passes its test as it is.

use std::path::{Path, PathBuf};

use weir_api::{Diagnostic, Result};

use crate::manifest::{FOLDER, Runtime};

pub const CATEGORIES: [&str; 5] = ["ingest", "enrich", "filter", "action", "sink"];

macro_rules! templates {
    ($($category:literal),*) => { [$(templates!($category: "config.yaml", "module.test", "index.js", "main.py", "main.go")),*] };
    ($category:literal: $($file:literal),*) => { [$(include_str!(concat!("../templates/", $category, "/", $file))),*] };
}

/// In the order of the categories.
const TEMPLATES: [[&str; 5]; 5] = templates!["ingest", "enrich", "filter", "action", "sink"];

/// The module's folder, and the name and text of each file in it.
pub fn scaffold(runtime: &str, name: &str, category: &str) -> Result<(PathBuf, Vec<(&'static str, String)>)> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if !is_plain || !name.starts_with(char::is_alphabetic) {
        return Err(Diagnostic::error("this cannot be a module's name")
            .help("use ASCII letters, digits, `-` and `_`, and begin with a letter"));
    }
    let index = CATEGORIES.iter().position(|known| *known == category);
    let index = index.ok_or_else(|| Diagnostic::error(format!("there is no category named `{category}`")))?;
    let [config, test, script, python, go] = TEMPLATES[index];
    let code = match Runtime::named(runtime)?.0 {
        Runtime::Embedded | Runtime::Node => {
            vec![
                ("src/index.js", script.into()),
                ("src/weir.d.ts", include_str!("../shims/weir.d.ts").into()),
            ]
        }
        Runtime::Python => {
            vec![("src/main.py", python.into()), ("src/weir.pyi", include_str!("../shims/weir.pyi").into())]
        }
        Runtime::Go => vec![
            ("src/main.go", go.into()),
            ("src/weir.go", include_str!("../shims/weir.go").into()),
            ("src/go.mod", format!("module weir.invalid/{name}\n\ngo 1.23\n")),
        ],
        Runtime::Executable => {
            return Err(Diagnostic::error("there is no template for `exec`")
                .help("docs/modules.md has the protocol, and `weir module new go NAME` shows it in use"));
        }
    };
    let manifest = format!("id: {name}\nversion: 0.1.0\nruntime: {runtime}\ncategory: {category}\n");
    let common =
        [("module.yaml", manifest), ("config.yaml", config.into()), ("tests/module.test", test.into())];
    Ok((Path::new(FOLDER).join(name), common.into_iter().chain(code).collect()))
}
