//! `weir help` and the reference pages, both made from the registry.

use weir_api::{Diagnostic, Example, Param, Part, Registry, Result, summary};

/// The kinds of part, each of which has a page.
pub const PAGES: [&str; 4] = ["operators", "connectors", "formats", "functions"];

struct Entry {
    page: &'static str,
    /// The heading that it stands under on its page, if the page has such.
    family: &'static str,
    name: &'static str,
    uses: Vec<Usage>,
    /// As lines of a shell session.
    examples: Vec<String>,
}

/// One way to use a part: a format has one for reading and one for writing.
struct Usage {
    synopsis: String,
    doc: &'static str,
    params: Vec<Param>,
}

fn usage<T>(lead: &str, name: &str, part: &Part<T>) -> Usage {
    let params = (part.params)();
    Usage { synopsis: Param::synopsis(&format!("{lead}{name}"), &params), doc: part.doc, params }
}

fn sessions(examples: &[Example]) -> Vec<String> {
    let session = |example: &Example| {
        let feed =
            if example.input.is_empty() { String::new() } else { format!("echo '{}' | ", example.input) };
        format!("$ {feed}weir '{}'\n{}", example.pipeline, example.output).trim_end().to_owned()
    };
    examples.iter().map(session).collect()
}

fn entries(registry: &Registry) -> Vec<Entry> {
    let entry = |page, name, uses: [Option<Usage>; 2], examples| Entry {
        page,
        family: "",
        name,
        uses: uses.into_iter().flatten().collect(),
        examples: sessions(examples),
    };
    let function = |family, name, synopsis, doc, examples: &[(&str, &str)]| {
        let examples = examples.iter().map(|(call, result)| format!("{call}  →  {result}")).collect();
        Entry {
            page: "functions",
            family,
            name,
            uses: vec![Usage { synopsis, doc, params: Vec::new() }],
            examples,
        }
    };
    let mut all = Vec::new();
    for def in &registry.operators {
        all.push(entry("operators", def.name, [Some(usage("", def.name, &def.part)), None], &def.examples));
    }
    for def in &registry.connectors {
        let uses = [
            def.source.as_ref().map(|part| usage("from ", def.name, part)),
            def.target.as_ref().map(|part| usage("to ", def.name, part)),
        ];
        let remote = def.remote_examples.iter().map(|pipeline| format!("$ weir '{pipeline}'"));
        all.push_mut(entry("connectors", def.name, uses, &def.examples)).examples.extend(remote);
    }
    for def in &registry.formats {
        let uses = [
            def.reader.as_ref().map(|part| usage("read ", def.name, part)),
            def.writer.as_ref().map(|part| usage("write ", def.name, part)),
        ];
        all.push(entry("formats", def.name, uses, &def.examples));
    }
    for (family, members) in crate::families() {
        all.extend(
            members.iter().map(|def| function(family, def.name, def.signature(), def.doc, def.examples)),
        );
    }
    let own: Vec<_> = (registry.functions.iter())
        .filter(|def| !all.iter().any(|entry| entry.page == "functions" && entry.name == def.name))
        .collect();
    all.extend(own.iter().map(|def| function("Your own", def.name, def.signature(), def.doc, def.examples)));
    all.extend(
        registry
            .aggregates
            .iter()
            .map(|def| function("Aggregates", def.name, def.signature(), def.doc, def.examples)),
    );
    all
}

fn described(param: &Param) -> String {
    param.default.map_or(param.doc.to_owned(), |default| format!("{} The default is `{default}`.", param.doc))
}

/// All that `weir help` can be asked about.
pub fn topics(registry: &Registry) -> Vec<&'static str> {
    let codecs = registry.codecs.iter().map(|codec| codec.name);
    let mut topics: Vec<_> =
        PAGES.into_iter().chain(entries(registry).iter().map(|entry| entry.name)).chain(codecs).collect();
    topics.sort_unstable();
    topics.dedup();
    topics
}

pub(crate) fn help(topic: Option<&str>, registry: &Registry) -> Result<String> {
    let entries = entries(registry);
    let on = |page: &'static str| entries.iter().filter(move |entry| entry.page == page);
    let Some(topic) = topic else {
        let lists = PAGES.map(|page| {
            format!(
                "{page}:\n{}\n",
                wrap(&on(page).map(|entry| entry.name).collect::<Vec<_>>().join(" "), "  ")
            )
        });
        let lead =
            "A pipeline is operators joined by `|`, as in: weir 'from FILE | where port == 22 | to out.csv'";
        return Ok(format!(
            "{lead}\n\n{}`weir help NAME` describes any of these, and `weir --help` the command line.\n",
            lists.concat()
        ));
    };
    if let Some(page) = PAGES.into_iter().find(|page| *page == topic) {
        return Ok(on(page)
            .map(|entry| format!("{:16} {}\n", entry.name, summary(entry.uses[0].doc)))
            .collect());
    }
    let is_codec = registry.codecs.iter().any(|codec| codec.name == topic);
    let found: Vec<_> = entries
        .iter()
        .filter(|entry| entry.name == topic || (is_codec && entry.name.ends_with("compress")))
        .map(as_text)
        .collect();
    if found.is_empty() {
        return Err(Diagnostic::error(format!("there is no help on `{topic}`"))
            .help("`weir help` lists the names")
            .suggest(topic, topics(registry)));
    }
    Ok(found.join("\n"))
}

fn as_text(entry: &Entry) -> String {
    let mut text = String::new();
    for usage in &entry.uses {
        text += &format!("{}\n\n", usage.synopsis);
        text.extend(usage.doc.split("\n\n").map(|paragraph| wrap(paragraph, "  ") + "\n"));
        text.extend(
            usage
                .params
                .iter()
                .map(|param| format!("  {}\n{}", param.usage(), wrap(&described(param), "      "))),
        );
        text.extend((!usage.params.is_empty()).then_some('\n'));
    }
    text + "Examples:\n\n"
        + &entry.examples.join(if entry.page == "functions" { "\n" } else { "\n\n" })
        + "\n"
}

fn wrap(paragraph: &str, indent: &str) -> String {
    let mut lines = Vec::<String>::new();
    for word in paragraph.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.chars().count() + word.chars().count() < 90 => line.extend([" ", word]),
            _ => lines.push(format!("{indent}{word}")),
        }
    }
    lines.join("\n") + "\n"
}

/// One page of the reference.
pub fn markdown(page: &str, registry: &Registry) -> String {
    let title = page[..1].to_uppercase() + &page[1..];
    let mut text = format!(
        "# {title}\n\nThis page is made from the definitions in the code, and its examples are tested. `weir help NAME` prints the same.\n"
    );
    let entries: Vec<_> = entries(registry).into_iter().filter(|entry| entry.page == page).collect();
    for family in entries.chunk_by(|left, right| left.family == right.family) {
        let links: Vec<_> = family.iter().map(|entry| format!("[{0}](#{0})", entry.name)).collect();
        let lead =
            if family[0].family.is_empty() { String::new() } else { format!("**{}:** ", family[0].family) };
        text += &format!("\n{lead}{}\n", links.join(", "));
    }
    let mut told: Vec<(&str, &str)> = Vec::new();
    for entry in &entries {
        text += &format!("\n## {}\n", entry.name);
        for usage in &entry.uses {
            text += &format!("\n`{}`\n", usage.synopsis);
            if let Some((_, first)) = told.iter().find(|(doc, _)| *doc == usage.doc) {
                text += &format!("\nAs for [{first}](#{first}).\n");
                continue;
            }
            told.push((usage.doc, entry.name));
            text += &format!("\n{}\n", usage.doc);
            text.extend((!usage.params.is_empty()).then_some("\n| Argument | Meaning |\n|---|---|\n"));
            text.extend(usage.params.iter().map(|param| {
                format!(
                    "| `{}` | {} |\n",
                    param.usage().replace('|', "\\|"),
                    described(param).replace('|', "\\|")
                )
            }));
        }
        text += &format!("\n```\n{}\n```\n", entry.examples.join("\n"));
    }
    text
}
