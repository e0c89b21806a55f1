//! Keeping secrets out of messages: those that are looked up, and those that a pipeline spells out.

use std::ops::Range;

use parking_lot::Mutex;

use crate::ast::Arg;
use crate::{FromArg, Param, Place, Registry, Result, Scope, Takes, Value};

/// Masking anything shorter wherever it occurs would garble messages. Its place in the pipeline is still blanked.
const SHORTEST: usize = 4;

/// Those of a configuration that the process runs. They are not put in the environment, which programs inherit.
static PROVIDED: Mutex<Vec<(String, String)>> = Mutex::new(Vec::new());

/// Gives `secret(NAME)` these values. Returns the ones that they replace.
pub fn provide_secrets(secrets: Vec<(String, String)>) -> Vec<(String, String)> {
    std::mem::replace(&mut PROVIDED.lock(), secrets)
}

pub fn provided_secret(name: &str) -> Option<String> {
    PROVIDED.lock().iter().find(|(known, _)| known == name).map(|(_, value)| value.clone())
}

/// An option's value that is never shown. It has no `Display` or `Debug`.
#[derive(Clone)]
pub struct Secret(String);

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl FromArg for Secret {
    const TAKES: Takes = Takes::Word("SECRET");

    fn from_arg(arg: &Arg, scope: &Scope) -> Result<Self> {
        String::from_arg(arg, scope).inspect(|word| scope.conceal(word)).map(Self)
    }
}

impl Scope<'_> {
    /// Keeps a text out of every message.
    pub fn conceal(&self, secret: &str) {
        if secret.len() >= SHORTEST {
            self.shared.secrets.add(secret);
        }
    }

    /// The secrets so far, for a part that writes to the log by itself.
    pub fn secrets(&self) -> Secrets {
        Secrets { values: self.shared.secrets.values.lock().clone().into(), ..Secrets::default() }
    }

    /// Keeps the credentials of a URL out of every message, also where they stand alone.
    pub fn conceal_url(&self, url: &str) {
        credentials(url).into_iter().for_each(|place| self.conceal(&url[place]));
    }
}

/// The secrets of one pipeline.
#[derive(Default)]
pub struct Secrets {
    values: Mutex<Vec<String>>,
    /// Where the pipeline's text spells one out.
    places: Mutex<Vec<Range<usize>>>,
}

impl Secrets {
    pub(crate) fn add(&self, secret: &str) {
        let quoted = crate::json::to_string(Value::Text(secret));
        let spellings = [quoted[1..quoted.len() - 1].to_owned(), secret.to_owned()];
        let mut known = self.values.lock();
        known.extend(spellings.into_iter().filter(|spelling| !spelling.is_empty()));
        // One that is part of a longer one must not leave the rest of that readable.
        known.sort_by_key(|spelling| std::cmp::Reverse(spelling.len()));
    }

    pub fn mask(&self, message: &str) -> String {
        self.values.lock().iter().fold(redact(message), |message, secret| message.replace(secret, "***"))
    }

    /// The pipeline's text with stars for its secrets. Every span stays where it is.
    pub fn blank(&self, pipeline: &str) -> String {
        let mut places = self.places.lock().clone();
        for secret in self.values.lock().iter().filter(|secret| secret.len() >= SHORTEST) {
            places.extend(pipeline.match_indices(secret).map(|(start, _)| start..start + secret.len()));
        }
        let mut blanked = pipeline.as_bytes().to_vec();
        places.into_iter().for_each(|place| blanked[place].fill(b'*'));
        String::from_utf8(blanked).expect("whole characters were replaced")
    }

    /// Goes by words alone, because the message about a pipeline that does not parse quotes it too.
    pub(crate) fn find_in(&self, pipeline: &str, registry: &Registry) {
        let takes_secret = |word: &str| {
            word.strip_prefix('-').is_some_and(|name| {
                let is_spelt = |param: &Param| {
                    name.strip_prefix('-') == Some(param.name)
                        || name.parse().is_ok_and(|letter| param.place == Place::Option(Some(letter)))
                };
                let sources = registry.connectors.iter().flat_map(|def| &def.source).map(|part| part.params);
                let targets = registry.connectors.iter().flat_map(|def| &def.target).map(|part| part.params);
                let mut params = sources.chain(targets).flat_map(|params| params());
                params.any(|param| is_spelt(&param) && param.takes == <Secret as FromArg>::TAKES)
            })
        };
        let (mut places, mut previous, mut in_connector) = (self.places.lock(), "", false);
        for (start, word) in words(pipeline) {
            in_connector =
                word != "|" && (in_connector || ["from", "to", "load", "save", "module"].contains(&previous));
            let mut found = credentials(word);
            if in_connector {
                let (name, value) = word.split_at(word.find([':', '=']).unwrap_or(word.len()));
                let value = word.len() - value.trim_start_matches([':', '=']).len()..word.len();
                let is_item =
                    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.\"'".contains(&byte));
                if takes_secret(previous)
                    || (previous.starts_with("--")
                        && !previous.contains('=')
                        && names_secret(previous)
                        && !word.starts_with(['-', '|']))
                {
                    found.push(0..word.len());
                } else if takes_secret(name) || (is_item && !name.starts_with('-') && names_secret(name)) {
                    found.push(value);
                } else if !word.contains("://") {
                    found.extend(password(word).into_iter().chain(signed_values(word)));
                }
            }
            found.extend(keys_of_connection_string(word));
            // An expression says where a secret comes from, not what it is.
            found.retain(|place| !word[place.clone()].contains("${"));
            places.extend(found.into_iter().map(|place| start + place.start..start + place.end));
            previous = word;
        }
    }
}

/// As in `Endpoint=…;SharedAccessKey=…`.
fn keys_of_connection_string(word: &str) -> impl Iterator<Item = Range<usize>> {
    let parts = word
        .match_indices(';')
        .map(|(at, _)| (at + 1, word[at + 1..].split([';', '"', '\'']).next().unwrap_or_default()));
    parts.filter_map(|(start, part)| {
        let (name, _) = part.split_once('=').filter(|(name, _)| names_secret(name))?;
        Some(start + name.len() + 1..start + part.len())
    })
}

/// Shell-like words and pipes, each with its offset.
fn words(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let (bytes, mut at) = (text.as_bytes(), 0);
    std::iter::from_fn(move || {
        let start = at + bytes[at..].iter().position(|byte| !byte.is_ascii_whitespace())?;
        at = start + usize::from(bytes[start] == b'|');
        while bytes[start] != b'|'
            && let Some(&byte) = bytes.get(at).filter(|&&byte| !byte.is_ascii_whitespace() && byte != b'|')
        {
            at += 1;
            // A quote that is never closed, as in a comment, ends with its line.
            while matches!(byte, b'"' | b'\'') && at < bytes.len() && bytes[at] != b'\n' {
                let inner = bytes[at];
                at = bytes.len().min(at + 1 + usize::from(inner == b'\\' && byte == b'"'));
                if inner == byte {
                    break;
                }
            }
        }
        Some((start, &text[start..at]))
    })
}

/// Whether a header or parameter of this name holds a credential.
pub fn names_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["token", "secret", "passw", "signature", "credential", "cookie", "authorization"]
        .iter()
        .any(|part| name.contains(part))
        || ["key", "auth", "pwd"].iter().any(|end| name.ends_with(end))
        || ["sig", "code", "pass"].contains(&&*name)
}

/// The text with `***` for the credentials and signatures of every URL in it.
pub fn redact(text: &str) -> String {
    let mut redacted = String::new();
    let mut done = 0;
    for place in credentials(text) {
        // Stars that are already there may have marks lined up under them.
        if place.start >= done && text[place.clone()].bytes().any(|byte| byte != b'*') {
            redacted.extend([&text[done..place.start], "***"]);
            done = place.end;
        }
    }
    redacted + &text[done..]
}

/// Where the URLs in a text have credentials, in order.
fn credentials(text: &str) -> Vec<Range<usize>> {
    let (mut places, mut done) = (Vec::new(), 0);
    while let Some(start) = text[done..].find("://").map(|at| done + at + 3) {
        let ends = |letter: char| letter.is_whitespace() || "\"'`<>".contains(letter);
        let url = text[start..].split(ends).next().unwrap_or_default();
        let found = password(url).into_iter().chain(signed_values(url));
        let spelt_out = found.filter(|place| !url[place.clone()].contains("${"));
        places.extend(spelt_out.map(|place| start + place.start..start + place.end));
        done = start + url.len();
    }
    places
}

/// In a URL that has no scheme. It may hold characters that should have been escaped.
fn password(url: &str) -> Option<Range<usize>> {
    let host_end = |from: usize| url[from..].find(['/', '?', '#']).map_or(url.len(), |at| from + at);
    let start = url[..host_end(0)].find(':').filter(|_| !url.starts_with('['))? + 1;
    let is_port = url[start..host_end(start)].bytes().all(|byte| byte.is_ascii_digit());
    let first = start + url[start..].find('@').filter(|_| !is_port)?;
    Some(start..url[..host_end(first)].rfind('@')?)
}

fn signed_values(url: &str) -> impl Iterator<Item = Range<usize>> {
    let mut next = url.find('?').map_or(url.len(), |at| at + 1);
    url[next..].split('&').filter_map(move |pair| {
        let end = next + pair.len();
        next = end + 1;
        pair.split_once('=').filter(|(name, _)| names_secret(name)).map(|(_, value)| end - value.len()..end)
    })
}

#[cfg(test)]
mod tests {
    use super::redact;

    #[test]
    fn urls_lose_their_credentials_and_nothing_else() {
        for (text, expected) in [
            ("get ftp://ann:p@ss/w@h/f failed", "get ftp://ann:***@ss/w@h/f failed"),
            ("ftp://ann:a/b#c@h/f", "ftp://ann:***@h/f"),
            ("`https://ann:p@ss@h:8443/f`", "`https://ann:***@h:8443/f`"),
            (
                "https://h/b?sv=1&sig=a%2B&se=2 and s3://b/k?secret_key=x",
                "https://h/b?sv=1&sig=***&se=2 and s3://b/k?secret_key=***",
            ),
            (
                "http://h/?X-Amz-Credential=a&X-Amz-Signature=b",
                "http://h/?X-Amz-Credential=***&X-Amz-Signature=***",
            ),
        ] {
            assert_eq!(redact(text), expected);
        }
        for plain in ["http://h:80/users/@me?author=é", "http://[::1]:80/a@b", "s3://b/key=1/f", "a:b@c ://"]
        {
            assert_eq!(redact(plain), plain);
        }
    }
}
