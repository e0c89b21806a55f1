//! A request as HTTPie writes it: `[METHOD] URL [ITEM …]`.

use reqwest::Method;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use serde_json::{Map, Value};
use url::form_urlencoded;
use weir_api::ast::{Arg, ArgKind, Piece};
use weir_api::{Arity, Diagnostic, FromArg, FromArgs, Result, Scope, Span, Takes, Word, names_secret};

use weir_net::fault::Direction;
use weir_net::http::FORM;
use weir_net::location::Location;
use weir_net::{Access, Request, Session};

pub const METHODS: [&str; 7] = ["get", "head", "post", "put", "patch", "delete", "options"];
/// Of two that begin at the same place, the longer comes first.
const SEPARATORS: [&str; 7] = [":=@", ":=", "==", "=@", ":", "=", "@"];

pub struct Words {
    pub method: Option<Method>,
    pub location: (Location, Span),
    pub filled: Filled,
    headers: HeaderMap,
    pub query: Vec<(String, String)>,
    members: Vec<(String, Value)>,
}

/// What each event supplies of a request.
#[derive(Default)]
pub struct Filled {
    pub method: Option<Word>,
    pub url: Option<Word>,
    pub items: Vec<FilledItem>,
}

pub struct FilledItem {
    pub name: String,
    /// If not, it is a parameter of the query.
    pub is_header: bool,
    pub value: Word,
}

impl Filled {
    pub fn is_empty(&self) -> bool {
        self.method.is_none() && self.url.is_none() && self.items.is_empty()
    }

    fn add(&mut self, mut word: Word) -> Result<()> {
        let start = word.template.stretches().next().unwrap_or_default();
        let Some((name, separator @ (":" | "=="), rest)) = split(start) else {
            return Err(Diagnostic::error(
                "only the value of a header or parameter can be filled from an event",
            )
            .help("write `Header:${field}` or `parameter==${field}`, and a body with `--body`"));
        };
        word.template.edit_start(|_| rest);
        self.items.push(FilledItem { name, is_header: separator == ":", value: word });
        Ok(())
    }
}

/// The word, if it needs an event.
fn filled_word(arg: &Arg, scope: &Scope) -> Result<Option<Word>> {
    let word = Word::from_arg(arg, scope).map_err(|error| error.at(arg.span))?;
    Ok((word.as_fixed().is_none() && String::from_arg(arg, scope).is_err()).then_some(word))
}

impl FromArgs for Words {
    const TAKES: Takes = Takes::Word("[METHOD] URL [ITEM]");
    const ARITY: Arity = Arity::OneOrMore;

    fn from_args(mut args: &[&Arg], scope: &Scope) -> Result<Self> {
        let word = |arg: &Arg| String::from_arg(arg, scope).map_err(|error| error.at(arg.span));
        let (mut method, mut filled) = (None, Filled::default());
        if let [first, second, ..] = args
            && let Some(chosen) = filled_word(first, scope)?
        {
            // Two words are a method and a URL, unless the second is an item.
            let second = Word::from_arg(second, scope)?;
            let second = second.template.stretches().next().unwrap_or_default();
            let is_item =
                |(name, _, rest): (String, _, String)| !rest.starts_with("//") && !name.contains(['/', '?']);
            if chosen.template.outline() == "_" && !split(second).is_some_and(is_item) {
                (filled.method, args) = (Some(chosen), &args[1..]);
            }
        } else if let [first, _, ..] = args
            && let name = word(first)?
            && (METHODS.contains(&&*name) || name.bytes().all(|byte| byte.is_ascii_uppercase()))
        {
            (method, args) = (name.to_ascii_uppercase().parse().ok(), &args[1..]);
        }
        filled.url = filled_word(args[0], scope)?;
        let url = filled.url.as_ref().map_or_else(|| word(args[0]), |url| Ok(url.template.outline()))?;
        let location = (Location::new(url, scope), args[0].span);
        let mut words = Self {
            method,
            location,
            filled,
            headers: HeaderMap::new(),
            query: Vec::new(),
            members: Vec::new(),
        };
        for arg in &args[1..] {
            match filled_word(arg, scope)? {
                Some(item) => words.filled.add(item),
                None => words.add(arg, &word(arg)?, scope),
            }
            .map_err(|error| error.at(arg.span))?;
        }
        Ok(words)
    }
}

impl Words {
    fn add(&mut self, arg: &Arg, word: &str, scope: &Scope) -> Result<()> {
        // What `${…}` supplies after the separator stays text, whatever it begins with.
        let written = match &arg.kind {
            ArgKind::Word(pieces) if let Some(Piece::Text(text)) = pieces.first() => text,
            _ => "",
        };
        let (name, separator, value) = split(written)
            .map(|(name, separator, value)| (name, separator, value + &word[written.len()..]))
            .or_else(|| split(word))
            .ok_or_else(|| {
                Diagnostic::error("this is not a request item")
                    .help("write `Header:value`, `parameter==value`, `member=text` or `member:=json`")
            })?;
        if names_secret(&name) {
            // Of `Bearer TOKEN`, a server may quote the token alone.
            [&*value, value.rsplit(' ').next().unwrap_or_default()]
                .into_iter()
                .for_each(|text| scope.conceal(text));
        }
        match separator {
            ":" => {
                let unfit =
                    || Diagnostic::error("a header cannot hold a line break or another control character");
                let value = HeaderValue::from_str(value.trim_matches(' ')).map_err(|_| unfit())?;
                self.headers.append(HeaderName::try_from(name).map_err(|_| unfit())?, value);
            }
            "==" => self.query.push((name, value)),
            "=" => self.members.push((name, value.into())),
            ":=" => {
                let json = serde_json::from_str(&value).map_err(|error| {
                    Diagnostic::error(format!("the value of `{name}` is not JSON: {error}"))
                        .help("put it in single quotes to keep its double quotes, or use `=` for a string")
                })?;
                self.members.push((name, json));
            }
            _ => {
                return Err(Diagnostic::error("weir does not read request items from files")
                    .help("write `\\@` for a plain `@`, or fill the value in with `${secret(\"NAME\")}`"));
            }
        }
        Ok(())
    }

    pub fn has_body(&self) -> bool {
        !self.members.is_empty()
    }

    pub fn session(self, schemes: &[&str], access: Access, way: Direction) -> Result<Session> {
        if !self.filled.is_empty() {
            return Err(Diagnostic::error("a source has no event to fill `${…}` from").at(self.location.1));
        }
        let method = self.method.clone().unwrap_or(if self.has_body() { Method::POST } else { Method::GET });
        let Self { location: (location, span), mut headers, query, members, .. } = self;
        let (mut url, login) = location.parse(schemes).map_err(|error| error.at(span))?;
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        let is_form =
            headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(FORM.as_bytes()));
        let body = if members.is_empty() {
            String::new()
        } else if is_form {
            let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            let pairs = members.into_iter().map(|(name, value)| (name, text(value)));
            form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
        } else {
            headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
            headers.entry(ACCEPT).or_insert(HeaderValue::from_static("application/json, */*;q=0.5"));
            Value::Object(Map::from_iter(members)).to_string()
        };
        Session::new(Request { method, url, headers, body: body.into() }, login, access, way)
    }
}

/// Splits at the first separator. A backslash makes the next character of a separator plain.
fn split(item: &str) -> Option<(String, &'static str, String)> {
    let (mut parts, mut separator, mut rest) = ([String::new(), String::new()], None, item);
    while let Some(letter) = rest.chars().next() {
        let is_header = || parts[0].bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        let begins = |found: &&str| rest.starts_with(*found) && (*found != ":" || is_header());
        if separator.is_none()
            && let Some(found) = SEPARATORS.into_iter().find(begins)
        {
            (separator, rest) = (Some(found), &rest[found.len()..]);
            continue;
        }
        let is_escape = letter == '\\' && rest[1..].starts_with([':', '=', '@']);
        let (plain, after) = rest[usize::from(is_escape)..].split_at(letter.len_utf8());
        parts[usize::from(separator.is_some())].push_str(plain);
        rest = after;
    }
    let [name, value] = parts;
    separator.filter(|_| !name.is_empty()).map(|separator| (name, separator, value))
}
