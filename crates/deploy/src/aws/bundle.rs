//! `function.zip`. Lambda's image has older system libraries than most machines that build weir, so the bundle
//! brings the binary's own, and the loader that belongs to them.

use std::collections::BTreeMap;
use std::io::{Cursor, Write};
use std::path::Path;
use std::process::Command;

use weir_api::{Diagnostic, Result};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

/// Lambda's limit, unpacked.
const LARGEST: u64 = 250 << 20;

pub struct Bundle {
    /// The same for the same files.
    pub bytes: Vec<u8>,
    pub architecture: &'static str,
}

pub fn make(binary: &Path, stack: &BTreeMap<String, (Vec<u8>, bool)>) -> Result<Bundle> {
    let read = |path: &Path| {
        std::fs::read(path)
            .map_err(|error| Diagnostic::from(error).about(&format!("cannot read {}", path.display())))
    };
    let program = read(binary)?;
    let architecture =
        match (program.strip_prefix(b"\x7fELF").and_then(|rest| rest.get(14..16)), std::env::consts::ARCH) {
            (Some([0x3e, 0]), _) | (None, "x86_64") => "x86_64",
            (Some([0xb7, 0]), _) | (None, "aarch64") => "arm64",
            _ => return Err(Diagnostic::error("Lambda runs only programs for x86-64 and 64-bit Arm")),
        };
    let (mut own, mut launcher) = (BTreeMap::from([("weir".to_owned(), program)]), String::new());
    for path in libraries(binary)? {
        let name = path.rsplit('/').next().unwrap_or_default();
        if name.starts_with("ld-") {
            launcher = format!("\"$here/lib/{name}\" --library-path \"$here/lib\" ");
        }
        own.insert(format!("lib/{name}"), read(path.as_ref())?);
    }
    let start = format!(
        "#!/bin/sh\nhere=\"$LAMBDA_TASK_ROOT\"\nexec {launcher}\"$here/weir\" lambda \"$here/stack\"\n"
    );
    own.insert("bootstrap".into(), start.into());
    let stack = stack.iter().map(|(path, (bytes, is_program))| (format!("stack/{path}"), bytes, *is_program));
    let all: Vec<_> = own.iter().map(|(path, bytes)| (path.clone(), bytes, true)).chain(stack).collect();
    if all.iter().map(|(_, bytes, _)| bytes.len() as u64).sum::<u64>() > LARGEST {
        return Err(Diagnostic::error("the bundle would be above Lambda's limit of 250 MiB")
            .help("use a release build of weir, which `--binary` can name"));
    }
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let failed = |error| Diagnostic::error(format!("cannot make the bundle: {error}"));
    for (path, bytes, is_program) in all {
        let options = SimpleFileOptions::default()
            .last_modified_time(zip::DateTime::default())
            .compression_method(CompressionMethod::Deflated);
        archive
            .start_file(path, options.unix_permissions(if is_program { 0o755 } else { 0o644 }))
            .map_err(failed)?;
        archive.write_all(bytes)?;
    }
    Ok(Bundle { bytes: archive.finish().map_err(failed)?.into_inner(), architecture })
}

/// None for a program that is linked statically.
fn libraries(binary: &Path) -> Result<Vec<String>> {
    let listed = Command::new("ldd").arg(binary).env("LC_ALL", "C").env_remove("LD_PRELOAD").output();
    let listed =
        listed.map_err(|error| Diagnostic::from(error).about("cannot run `ldd` to find weir's libraries"))?;
    let text = String::from_utf8_lossy(&listed.stdout);
    if let Some(line) = text.lines().find(|line| line.contains("not found")) {
        return Err(Diagnostic::error(format!(
            "this machine cannot run {}: {}",
            binary.display(),
            line.trim()
        )));
    }
    let path =
        |line: &str| Some(line[line.find('/')?..].rsplit_once(" (")?.0.rsplit(" => ").next()?.to_owned());
    Ok(text.lines().filter_map(path).collect())
}
