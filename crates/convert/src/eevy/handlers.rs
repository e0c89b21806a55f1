//! The sink that each of eevy's handlers becomes.

use url::Url;
use weir_api::{Result, names_secret};

use crate::Translation;
use crate::settings::Settings;

const WHOLE_MESSAGE: &str = "${message}";
/// eevy waits for a program for ever unless it is told otherwise.
const NO_TIMEOUT: &str = "3650d";

struct Handler<'h> {
    settings: Settings,
    out: &'h mut Translation,
}

/// `hosts` are those that every handler may call.
pub fn sink(settings: Settings, hosts: &[String], out: &mut Translation) -> Result<String> {
    let mut handler = Handler { settings, out };
    let kind = handler.settings.choice("type", &["sqs", "lambda", "cli", "oauth2", "beanstalkd"])?;
    let (sink, other_name) = match kind.ok_or_else(|| handler.settings.error("type", "is missing"))? {
        "sqs" => (format!("to sqs {}{}", handler.required("url")?, handler.option("region")?), "body"),
        "lambda" => {
            (format!("to lambda {}{}", handler.required("function")?, handler.option("region")?), "body")
        }
        "cli" => (handler.cli()?, "stdin"),
        "oauth2" => (handler.oauth2(hosts)?, "body"),
        _ => (handler.beanstalkd()?, "body"),
    };
    let body = match (handler.settings.filled("message")?, handler.settings.filled(other_name)?) {
        (Some(_), Some(_)) => {
            return Err(handler.settings.error(other_name, "says the same as `message`").help("keep one"));
        }
        (message, other) => handler.word("message", message.or(other).as_deref().unwrap_or(WHOLE_MESSAGE))?,
    };
    handler.settings.finish().map(|()| format!("{sink} --body {body}"))
}

/// Each stretch of plain text, and the path after it: empty for the whole message, and otherwise as in `.a.b`.
fn pieces(mut text: &str) -> Vec<(&str, Option<&str>)> {
    let (mut pieces, mut searched) = (Vec::new(), 0);
    while let Some(start) = text[searched..].find("${message").map(|at| searched + at) {
        searched = start + "${message".len();
        if let Some((path, rest)) = text[searched..].split_once('}')
            && (path.is_empty() || path.starts_with('.'))
        {
            pieces.push((&text[..start], Some(path)));
            (text, searched) = (rest, 0);
        }
    }
    pieces.push((text, None));
    pieces
}

impl Handler<'_> {
    fn expression(&self, key: &str, path: &str) -> Result<String> {
        let segment = |name: &str| match name {
            _ if name.is_empty() || name.contains(['`', '\\']) => {
                Err(self.settings.error(key, &format!("has `${{message{path}}}`, which names no member")))
            }
            _ if name.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_') => {
                Ok(format!(".{name}"))
            }
            _ => Ok(format!(".`{name}`")),
        };
        match path {
            "" => Ok("message ?? {}".to_owned()),
            _ => Ok(format!("message{}", path.split('.').skip(1).map(segment).collect::<Result<String>>()?)),
        }
    }

    fn word(&mut self, key: &str, text: &str) -> Result<String> {
        let mut word = String::new();
        for (stretch, path) in pieces(text) {
            word += &self.out.stretch(&self.settings.name(key), stretch);
            word.extend(
                path.map(|path| self.expression(key, path)).transpose()?.map(|value| format!("${{{value}}}")),
            );
        }
        Ok(format!("\"{word}\""))
    }

    fn required(&mut self, key: &'static str) -> Result<String> {
        let text = self.settings.required(key)?;
        self.word(key, &text)
    }

    fn option(&mut self, key: &'static str) -> Result<String> {
        let word = self.settings.filled(key)?.map(|text| self.word(key, &text)).transpose()?;
        Ok(word.map(|word| format!(" --{key} {word}")).unwrap_or_default())
    }

    /// A setting that decides `what`, which no event may.
    fn fixed(&mut self, key: &'static str, what: &str) -> Result<String> {
        let text = self.settings.required(key)?;
        match pieces(&text).len() {
            1 => Ok(text),
            _ => Err(self.settings.error(key, &format!("has a variable, but an event cannot choose {what}"))),
        }
    }

    fn cli(&mut self) -> Result<String> {
        let program = self.fixed("bin", "the program")?;
        let (mut sink, mut previous) = (format!("to exec {}", self.word("bin", &program)?), String::new());
        for argument in self.settings.texts("args")? {
            let options = [&*previous, argument.split_once('=').map_or("", |(name, _)| name)];
            let is_secret = options.iter().any(|name| name.starts_with('-') && names_secret(name))
                && pieces(&argument).len() == 1;
            sink += " ";
            sink += &match is_secret {
                true => self.out.secret(&self.settings.name("args"), &argument),
                false => self.word("args", &argument)?,
            };
            previous = if argument.contains('=') { String::new() } else { argument };
        }
        let timeout = self.settings.count("timeout")?.filter(|&seconds| seconds > 0);
        Ok(format!(
            "{sink} --timeout {}",
            timeout.map_or(NO_TIMEOUT.to_owned(), |seconds| format!("{seconds}s"))
        ))
    }

    fn beanstalkd(&mut self) -> Result<String> {
        let host =
            if self.settings.has("host") { self.fixed("host", "the host")? } else { "127.0.0.1".into() };
        let address = format!("{host}:{}", self.settings.count("port")?.unwrap_or(11300));
        Ok(format!("to beanstalkd {}{}", self.word("host", &address)?, self.option("tube")?))
    }

    fn oauth2(&mut self, shared_hosts: &[String]) -> Result<String> {
        let token_url = self.fixed("tokenUrl", "where the credentials go")?;
        let parsed = Url::parse(&token_url).ok().filter(Url::has_host);
        let parsed = parsed.ok_or_else(|| self.settings.error("tokenUrl", "is not a URL"))?;
        let endpoint = self.settings.required("endPoint")?;
        let start = pieces(&endpoint)[0].0;
        let chooses_host =
            start != endpoint && !start.split_once("://").is_some_and(|(_, rest)| rest.contains(['/', '?']));
        let mut hosts = [&self.settings.texts("allowHosts")?, shared_hosts].concat();
        if hosts.is_empty() && chooses_host {
            hosts.extend(parsed.host_str().map(str::to_owned));
            let (endpoint, setting) = (self.settings.name("endPoint"), self.settings.name("allowHosts"));
            self.out.notes.push(format!(
                "events may point `{endpoint}` at {} only; list other hosts in `{setting}`",
                hosts[0]
            ));
        }
        // A token that came over TLS goes nowhere without it, unless the user has said so.
        let scheme = if start.starts_with("http://") { "http" } else { parsed.scheme() };
        let mut sink = format!("to {scheme} {} {}", self.verb()?, self.word("endPoint", &endpoint)?);
        for host in hosts.iter().filter(|_| chooses_host) {
            sink += &format!(" --allow-host {}", self.word("allowHosts", host)?);
        }
        let (id, secret) = (self.fixed("clientId", "the client")?, self.fixed("clientSecret", "the client")?);
        let (token_url, id) = (self.word("tokenUrl", &token_url)?, self.word("clientId", &id)?);
        let secret = self.out.secret(&self.settings.name("clientSecret"), &secret);
        sink += &format!("\n    --oauth-url {token_url} --client-id {id} --client-secret {secret}");
        match self.settings.texts("scope")?.join(" ") {
            scope if scope.is_empty() => Ok(sink),
            scope => Ok(format!("{sink} --scope {}", self.out.word("scope", &scope))),
        }
    }

    fn verb(&mut self) -> Result<String> {
        let verb = self.settings.filled("verb")?.unwrap_or_else(|| "post".into());
        match pieces(&verb)[..] {
            [("", Some(path)), ("", None)] => {
                let value = self.expression("verb", path)?;
                Ok(format!(r#"${{{value} if {value} in ["get", "post"] else null}}"#))
            }
            _ if ["get", "post"].contains(&&*verb.to_ascii_lowercase()) => Ok(verb.to_ascii_uppercase()),
            _ => Err(self.settings.error("verb", "must be `get`, `post` or one variable")),
        }
    }
}
