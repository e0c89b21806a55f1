//! Spelling JSON as indented YAML. Text is quoted unless no version of YAML could take it for anything else.

use std::fmt::Write;

use serde_json::Value;

pub fn document(value: &Value) -> String {
    let mut text = String::new();
    write(value, 0, true, &mut text);
    text
}

/// `is_begun` says that the first line has its indentation already.
fn write(value: &Value, depth: usize, mut is_begun: bool, out: &mut String) {
    let mut begin =
        |out: &mut String| out.push_str(&"  ".repeat(if std::mem::take(&mut is_begun) { 0 } else { depth }));
    match value {
        Value::Object(members) if !members.is_empty() => {
            for (key, member) in members {
                begin(out);
                let is_block = member.as_object().is_some_and(|own| !own.is_empty())
                    || member.as_array().is_some_and(|own| !own.is_empty());
                out.push_str(&(scalar(key) + if is_block { ":\n" } else { ": " }));
                write(member, depth + 1, !is_block, out);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for item in items {
                begin(out);
                out.push_str("- ");
                write(item, depth + 1, true, out);
            }
        }
        Value::String(text) => out.push_str(&(scalar(text) + "\n")),
        plain => _ = writeln!(out, "{plain}"),
    }
}

fn scalar(text: &str) -> String {
    const SPECIAL: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let is_bare = text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-./:".contains(&byte))
        && !text.ends_with(':')
        && !SPECIAL.contains(&&*text.to_ascii_lowercase());
    let escape = |letter| match letter {
        '"' | '\\' => format!("\\{letter}"),
        ' '..='~' => letter.to_string(),
        _ => format!("\\U{:08X}", u32::from(letter)),
    };
    if is_bare { text.to_owned() } else { format!("\"{}\"", text.chars().map(escape).collect::<String>()) }
}
