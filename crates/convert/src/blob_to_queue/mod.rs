//! `blob-to-queue.yaml`. It is one pipeline that follows the container, with a branch for each output.

mod outputs;

use serde_json::Value;
use weir_api::{Diagnostic, Level, Result};

use crate::Translation;
use crate::settings::Settings;

const FLAT: &str = include_str!("flat.weir");

pub fn translate(mut settings: Settings, out: &mut Translation) -> Result<()> {
    let container = settings.required("containerName")?;
    let source = [account(&mut settings, &container, out)?, resuming(&mut settings, out)?].concat();
    settings.choice("type", &["nsgflowlog", "vnetflowlog"])?;
    settings.choice("format", &["json", "json_lines"])?;
    // Reading pauses by itself when the outputs are behind.
    settings.count("qsize").and(settings.count("qwatermark"))?;
    out.is_fixed = settings.choice("fsnotify", &["true", "false"])? == Some("false");
    out.logging.level = settings.count("loglevel")?.map(|level| match level {
        0 => Level::Error,
        1 | 2 => Level::Info,
        _ => Level::Debug,
    });
    let mut branches = outputs::all(&mut settings, &container, out)?;
    let flat = if branches.iter().any(|branch| branch.starts_with("flat")) { FLAT } else { "" };
    let last = branches.pop().expect("there is an output");
    let forks: String = branches.iter().map(|branch| format!("| fork {{ {branch} }}\n")).collect();
    out.add("flows", format!("{flat}{source}\n  read azure-flow-logs\n{forks}| {last}"));
    settings.finish()
}

/// The source, with the blobs that it reads and how it logs in.
fn account(settings: &mut Settings, container: &str, out: &mut Translation) -> Result<String> {
    let (name, prefixes) = (settings.filled("accountName")?, settings.texts("path_prefix")?);
    let endpoint = match (settings.filled("cloud")?, &name) {
        (Some(url), _) if url.contains("://") => format!("?endpoint_override={url}"),
        (Some(suffix), Some(name)) if suffix != "blob.core.windows.net" => {
            format!("?endpoint_override={name}.{suffix}")
        }
        _ => String::new(),
    };
    // Listing begins at the deepest folder that all the prefixes are in.
    let first =
        prefixes.first().map_or("", |first| first.split(['*', '?', '[', '{']).next().unwrap_or_default());
    let mut folders = first.rmatch_indices('/').map(|(at, _)| &first[..=at]);
    let folder =
        folders.find(|folder| prefixes.iter().all(|prefix| prefix.starts_with(folder))).unwrap_or_default();
    let mut source =
        format!("from azure-blob {}", out.word("cloud", &format!("az://{container}/{folder}**{endpoint}")));
    source.extend(name.map(|name| format!(" --account {}", out.word("accountName", &name))));
    for (key, option) in
        [("accountKey", "account-key"), ("sas_token", "sas"), ("connection_string", "connection-string")]
    {
        source
            .extend(settings.filled(key)?.map(|secret| format!(" --{option} {}", out.secret(key, &secret))));
    }
    let filters = [
        ("match", "", prefixes),
        ("match", "$", settings.texts("path_include")?),
        ("skip", "$", settings.texts("path_filter")?),
    ];
    for (option, end, globs) in filters.iter().filter(|(.., globs)| !globs.is_empty()) {
        let choices: Vec<_> = globs.iter().map(|glob| regex_of(glob)).collect();
        source +=
            &format!("\n  --{option} {}", out.word(option, &format!("^(?:{}){end}", choices.join("|"))));
    }
    Ok(source)
}

fn regex_of(mut glob: &str) -> String {
    let (mut regex, mut depth) = (String::new(), 0);
    while let Some(letter) = glob.chars().next() {
        let (part, length) = match letter {
            '*' if glob.starts_with("**/") => ("(?:.*/)?".into(), 3),
            '*' if glob.starts_with("**") => (".*".into(), 2),
            '*' => ("[^/]*".into(), 1),
            '?' => ("[^/]".into(), 1),
            '[' if let Some(end) = glob.find(']') => (glob[..=end].replacen("[!", "[^", 1), end + 1),
            '{' => ("(?:".into(), 1),
            ',' if depth > 0 => ("|".into(), 1),
            '}' if depth > 0 => (")".into(), 1),
            _ => (regex_syntax::escape(&glob[..letter.len_utf8()]), letter.len_utf8()),
        };
        depth += i32::from(letter == '{') - i32::from(letter == '}' && depth > 0);
        (regex, glob) = (regex + &part, &glob[length..]);
    }
    regex
}

/// Under either `resumepolicy`, weir keeps its own position in each blob.
fn resuming(settings: &mut Settings, out: &mut Translation) -> Result<String> {
    let interval = settings.count("interval")?.unwrap_or(60);
    let words = format!("\n  --follow --interval {interval}s");
    let policy = settings.choice("resumepolicy", &["timestamp", "registry"])?.unwrap_or("timestamp");
    let timestamp = settings.filled("timestamp")?.unwrap_or_else(|| "timestamp.json".into());
    let registry = settings.filled("registry")?.unwrap_or_else(|| "registry.dat".into());
    if settings.choice("startpolicy", &["resume", "start_fresh", "start_over"])? == Some("start_over") {
        return Ok(words + " --start beginning");
    }
    if policy == "registry" {
        if std::path::Path::new(&registry).exists() {
            out.notes.push(format!(
                "{registry} is not read: weir keeps its own positions, and first reads every blob whole"
            ));
        }
        return Ok(words);
    }
    let Ok(saved) = std::fs::read(&timestamp) else { return Ok(words) };
    let saved =
        serde_json::from_slice(&saved).ok().and_then(|saved: Value| hour_of(Settings::of(saved, "").ok()?));
    let since = saved.ok_or_else(|| {
        Diagnostic::error(format!(
            "{timestamp}, which `timestamp` names, has no `year`, `month`, `day` and `hour`"
        ))
        .help("mend it, or remove it to read every blob")
    })?;
    Ok(format!("{words} --since {since}"))
}

/// A blob grows for its whole hour, so minutes say nothing about which are done.
fn hour_of(mut saved: Settings) -> Option<String> {
    let [year, month, day, hour] =
        ["year", "month", "day", "hour"].map(|key| saved.count(key).ok().flatten());
    Some(format!("{:04}-{:02}-{:02}T{:02}:00:00Z", year?, month?, day?, hour?))
}
