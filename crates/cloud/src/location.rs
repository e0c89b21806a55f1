//! Locations such as `s3://bucket/key?region=eu-west-1`.

use percent_encoding::percent_decode_str;
use url::Url;
use weir_api::{Diagnostic, FromWord, Result, Template};

pub struct Location {
    /// The scheme and bucket, with a slash after them.
    pub root: String,
    pub bucket: String,
    pub key: String,
    pub query: Query,
}

/// A location as it was written.
pub struct Word(pub String);

impl FromWord for Word {
    const PLACEHOLDER: &'static str = "PATH";

    fn from_word(word: &str) -> Result<Self, String> {
        Ok(Self(word.to_owned()))
    }
}

/// The options after the `?`, as they were written.
pub struct Query(pub String);

impl Location {
    /// The scheme may be left out. A `?` is part of the key unless `name=` follows it.
    pub fn parse(word: &str, schemes: &[&str]) -> Result<Self> {
        let (address, query) = split_query(word);
        let (scheme, address) = address.split_once("://").unwrap_or((schemes[0], address));
        let (bucket, key) = address.split_once('/').unwrap_or((address, ""));
        let is_name = |letter: char| letter.is_ascii_alphanumeric() || "-._$".contains(letter);
        if !schemes.contains(&scheme)
            || bucket.is_empty()
            || bucket.starts_with('.')
            || !bucket.chars().all(is_name)
        {
            return Err(Diagnostic::error("this names no bucket")
                .help(format!("write it as `{}://NAME/PATH`", schemes[0])));
        }
        Ok(Self {
            root: format!("{}://{bucket}/", schemes[0]),
            bucket: bucket.to_owned(),
            key: key.to_owned(),
            query: Query(query.to_owned()),
        })
    }

    /// Takes the options off a name that events may fill in, and spells its bucket in full.
    pub fn of_target(name: &mut Template, schemes: &[&str]) -> Result<Self> {
        let (mut query, mut location) = (String::new(), Err(Diagnostic::error("")));
        name.edit_end(|end| {
            let (key, options) = split_query(end);
            query = options.to_owned();
            key.to_owned()
        });
        name.edit_start(|start| {
            let has_key = start.split_once("://").map_or(start, |(_, address)| address).contains('/');
            location = Self::parse(if has_key { start } else { "" }, schemes);
            location.as_ref().map(|location| location.root.clone() + &location.key).unwrap_or_default()
        });
        let location = Self { query: Query(query), ..location? };
        match object_store::path::Path::parse(&name.outline()[location.root.len()..]) {
            Ok(_) if !name.outline().ends_with('/') => Ok(location),
            _ => Err(Diagnostic::error("this is not the name of an object")
                .help("end it in a name such as `events.json`, with no empty part")),
        }
    }
}

fn split_query(word: &str) -> (&str, &str) {
    let is_option = |rest: &str| {
        rest.split_once('=').is_some_and(|(name, _)| {
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_')
        })
    };
    let mark = word.match_indices('?').map(|(at, _)| at).find(|&at| is_option(&word[at + 1..]));
    mark.map_or((word, ""), |at| (&word[..at], &word[at + 1..]))
}

impl Query {
    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .split('&')
            .filter(|pair| !pair.is_empty())
            .map(|pair| pair.split_once('=').unwrap_or((pair, "")))
    }

    /// A plus stays a plus, since secret keys have them.
    pub fn get(&self, name: &str) -> Option<String> {
        let (_, value) = self.pairs().filter(|(given, _)| *given == name).last()?;
        Some(percent_decode_str(value).decode_utf8_lossy().into_owned())
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        match self.get(name).map(|value| value.to_ascii_lowercase()).as_deref() {
            None | Some("false" | "0") => Ok(false),
            Some("true" | "1") => Ok(true),
            Some(_) => Err(Diagnostic::error(format!("`{name}` must be `true` or `false`"))),
        }
    }

    /// `scheme` and `endpoint_override` are known to every store.
    pub fn check(&self, own: &[&str]) -> Result<()> {
        let known: Vec<_> = own.iter().copied().chain(["scheme", "endpoint_override"]).collect();
        self.pairs().find(|(name, _)| !known.contains(name)).map_or(Ok(()), |(name, _)| {
            let error = Diagnostic::error(format!("`{name}` is not an option of this location"));
            Err(error.help(format!("the options are {}", known.join(", "))).suggest(name, known))
        })
    }

    /// The endpoint that it names, or else `usual`.
    pub fn endpoint(&self, usual: Option<String>) -> Result<Option<Url>> {
        let scheme = self.get("scheme").unwrap_or_else(|| "https".into());
        let parse = |host: String| {
            let url = Url::parse(&if host.contains("://") { host } else { format!("{scheme}://{host}") });
            url.ok()
                .filter(|url| matches!(url.scheme(), "http" | "https") && url.password().is_none())
                .ok_or_else(|| {
                    Diagnostic::error("the endpoint is not a web address")
                        .help("write it as `HOST:PORT`, with `scheme` as `http` or `https`")
                })
        };
        self.get("endpoint_override").or(usual).map(parse).transpose()
    }
}

/// A variable of the environment that is set and not empty.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_question_mark_begins_options_only_before_a_name() {
        for (word, key, region) in [
            ("s3://b/day=1/a?.csv", "day=1/a?.csv", None),
            ("b/a?/x=1/f?region=a%2Fb+c", "a?/x=1/f", Some("a/b+c")),
            ("s3://b?region=r", "", Some("r")),
        ] {
            let location = Location::parse(word, &["s3"]).unwrap();
            assert_eq!(
                (&*location.root, &*location.key, location.query.get("region").as_deref()),
                ("s3://b/", key, region)
            );
        }
    }
}
