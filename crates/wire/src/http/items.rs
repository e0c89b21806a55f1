//! A request as HTTPie writes it: `[METHOD] URL [ITEM …]`.

use reqwest::Method;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use serde_json::{Map, Value};
use url::form_urlencoded;
use weir_api::ast::{Arg, ArgKind, Piece};
use weir_api::{Arity, Diagnostic, FromArg, FromArgs, Result, Scope, Span, Takes, names_secret};

use weir_net::fault::Direction;
use weir_net::http::FORM;
use weir_net::location::Location;
use weir_net::{Access, Request, Session};

const METHODS: [&str; 7] = ["get", "head", "post", "put", "patch", "delete", "options"];
/// Of two that begin at the same place, the longer comes first.
const SEPARATORS: [&str; 7] = [":=@", ":=", "==", "=@", ":", "=", "@"];

pub struct Words {
    pub method: Option<Method>,
    location: (Location, Span),
    headers: HeaderMap,
    query: Vec<(String, String)>,
    members: Vec<(String, Value)>,
}

impl FromArgs for Words {
    const TAKES: Takes = Takes::Word("[METHOD] URL [ITEM]");
    const ARITY: Arity = Arity::OneOrMore;

    fn from_args(mut args: &[&Arg], scope: &Scope) -> Result<Self> {
        let word = |arg: &Arg| String::from_arg(arg, scope).map_err(|error| error.at(arg.span));
        let mut method = None;
        if let [first, _, ..] = args
            && let name = word(first)?
            && (METHODS.contains(&&*name) || name.bytes().all(|byte| byte.is_ascii_uppercase()))
        {
            (method, args) = (name.to_ascii_uppercase().parse().ok(), &args[1..]);
        }
        let location = (Location::new(word(args[0])?, scope), args[0].span);
        let mut words =
            Self { method, location, headers: HeaderMap::new(), query: Vec::new(), members: Vec::new() };
        for arg in &args[1..] {
            words.add(arg, &word(arg)?, scope).map_err(|error| error.at(arg.span))?;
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
