//! Mail, over SMTP.

use std::net::IpAddr;
use std::time::Duration;

use lettre::message::header::ContentType;
use lettre::message::{Mailbox, MessageBuilder};
use lettre::transport::smtp::Error;
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS};
use lettre::transport::smtp::client::{
    Certificate, CertificateStore, Identity, SmtpConnection, TlsParameters,
};
use lettre::transport::smtp::commands::{Data, Mail, Rcpt};
use lettre::transport::smtp::extension::ClientId;
use parking_lot::Mutex;
use weir_api::{
    ConnectorDef, Diagnostic, Env, Fault, FromWord, Labels, Limits, Message, Options, Part, Payload, Refusal,
    Result, Secret, Sink, Target, Word,
};
use weir_net::Tls;
use weir_net::fault::{self, Direction};
use weir_net::location::Location;

use crate::notice::{Notice, ONE_BY_ONE, shortened};

const LONGEST_SUBJECT: usize = 250;

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "email",
        target: Some(Part::new(ToEmail::build)),
        remote_examples: &[
            r#"subscribe alerts | to email smtp.example.org --from weir@example.org --to ops@example.org --auth weir:${secret("WEIR_EXAMPLE_TOKEN")} write json --pretty"#,
        ],
        ..ConnectorDef::default()
    }
}

/// Sends a mail for each event, with the event as its text.
///
/// A server on another machine must offer TLS. No event can choose the recipients or add a header.
#[derive(Options)]
struct ToEmail {
    /// `HOST[:PORT]`, with STARTTLS and port 587, or `smtps://HOST[:PORT]`, with TLS from the start and port 465.
    #[option(positional, default = "127.0.0.1:25")]
    server: Location,
    /// The sender, as `ADDRESS` or `"NAME <ADDRESS>"`.
    from: Mailboxes,
    /// The recipients, with commas between them.
    to: Mailboxes,
    /// It is cut at 250 bytes. By default, or if the event lacks a value, what is wrong and where.
    subject: Option<Word>,
    #[option(flatten)]
    payload: Payload,
    /// `USER:PASSWORD`. They may also stand in the URL.
    auth: Option<Secret>,
    /// Does without TLS, for a relay that has none and needs no login.
    plain: bool,
    /// How long connecting may take, and how long the server may be silent, before weir tries again.
    #[option(default = "1min")]
    timeout: Duration,
    #[option(flatten)]
    tls: Tls,
}

struct Mailboxes(Vec<Mailbox>);

impl FromWord for Mailboxes {
    const PLACEHOLDER: &'static str = "ADDRESS";

    fn from_word(word: &str) -> Result<Self, String> {
        let all: Vec<_> = word.parse::<lettre::message::Mailboxes>().into_iter().flatten().collect();
        match !all.is_empty() && all.iter().all(|mailbox| mailbox.email.to_string().is_ascii()) {
            true => Ok(Self(all)),
            false => Err("a mail address in ASCII, such as ops@example.org".into()),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Security {
    None,
    Upgraded,
    FromTheStart,
}

impl ToEmail {
    fn build(self) -> Result<Target> {
        let (url, mut login) = self.server.parse(&["smtp", "smtps"])?;
        if let Some(auth) = &self.auth {
            let pair = auth.expose().split_once(':').map(|(user, password)| (user.into(), password.into()));
            login = Some(pair.ok_or_else(|| Diagnostic::error("`--auth` takes `USER:PASSWORD`"))?);
        }
        if self.from.0.len() > 1 {
            return Err(Diagnostic::error("`--from` takes one address"));
        }
        if self.plain && (login.is_some() || self.tls.is_set() || url.scheme() == "smtps") {
            return Err(Diagnostic::error("`--plain` goes with neither a login nor TLS").help("leave it out"));
        }
        let shown = url.host_str().unwrap_or_default();
        let host = shown.trim_matches(['[', ']']).to_owned();
        let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        let (security, port) = match url.scheme() {
            "smtps" => (Security::FromTheStart, 465),
            _ if self.plain => (Security::None, 25),
            _ if is_local && login.is_none() && !self.tls.is_set() => (Security::None, 25),
            _ => (Security::Upgraded, 587),
        };
        let port = url.port().unwrap_or(port);
        let (name, login) = (format!("{shown}:{port}"), login.map(Credentials::from));
        let mailer =
            Mailer { host, port, name, security, login, connection: Mutex::default(), options: self };
        Ok(Target::Messages(Box::new(mailer)))
    }
}

struct Mailer {
    host: String,
    port: u16,
    name: String,
    security: Security,
    login: Option<Credentials>,
    connection: Mutex<Option<SmtpConnection>>,
    options: ToEmail,
}

impl Mailer {
    fn tls(&self) -> Result<TlsParameters> {
        let Tls { cacert, certfile, keyfile, insecure } = &self.options.tls;
        // It says better than the mail library what is wrong with the files.
        self.options.tls.client()?;
        let unusable = |error: Error| Diagnostic::error(format!("cannot set up TLS: {error}"));
        let mut tls = TlsParameters::builder(self.host.clone()).dangerous_accept_invalid_certs(*insecure);
        if let Some(cacert) = cacert {
            let trusted = Certificate::from_pem(&std::fs::read(cacert)?).map_err(unusable)?;
            tls = tls.certificate_store(CertificateStore::None).add_root_certificate(trusted);
        }
        if let Some(certfile) = certfile {
            let (chain, key) =
                (std::fs::read(certfile)?, std::fs::read(keyfile.as_ref().unwrap_or(certfile))?);
            tls = tls.identify_with(Identity::from_pem(&chain, &key).map_err(unusable)?);
        }
        tls.build_rustls().map_err(unusable)
    }

    /// `help` is for a refusal that only the user can put right. Without it, the mail is at fault.
    fn fault(&self, error: &Error, help: Option<&str>) -> Fault {
        let cause = format!("{} answered: {}", self.name, fault::excerpt(&error.to_string()));
        match help {
            _ if error.is_transient() => Fault::retry(cause),
            Some(help) if error.is_permanent() || error.is_client() => {
                fault::of_setup(cause, help, Direction::Writing)
            }
            None if error.is_permanent() => Fault::Reject(cause),
            _ => fault::of_transport(&self.name, error),
        }
    }

    fn connect(&self) -> Result<SmtpConnection, Fault> {
        let (hello, server) = (ClientId::default(), (&*self.host, self.port));
        let unwelcome = |error| self.fault(&error, Some("check the server and its port"));
        let tls = (self.security == Security::FromTheStart).then(|| self.tls()).transpose()?;
        let mut connection =
            SmtpConnection::connect(server, Some(self.options.timeout), &hello, tls.as_ref(), None)
                .map_err(unwelcome)?;
        if self.security == Security::Upgraded {
            if !connection.can_starttls() {
                let help = "use its port for TLS, or `--plain` for a relay that needs no login";
                return Err(fault::of_setup(
                    format!("{} offers no TLS", self.name),
                    help,
                    Direction::Writing,
                ));
            }
            connection.starttls(&self.tls()?, &hello).map_err(unwelcome)?;
        }
        if let Some(login) = &self.login {
            let refused = |error| self.fault(&error, Some(fault::CHECK_CREDENTIALS));
            connection.auth(DEFAULT_MECHANISMS, login).map_err(refused)?;
        }
        Ok(connection)
    }

    fn deliver(&self, message: &Message, connection: &mut SmtpConnection) -> Result<(), Fault> {
        let (from, to) = (&self.options.from.0[0], &self.options.to.0);
        let mail = (to.iter().cloned().fold(MessageBuilder::new().from(from.clone()), MessageBuilder::to))
            .message_id(None)
            .subject(message.text(0).unwrap_or_default())
            .header(ContentType::TEXT_PLAIN)
            .body(String::from_utf8_lossy(message.body).replace("\r\n", "\n").replace('\r', "\n"))
            .map_err(|error| Fault::Reject(error.to_string()))?;
        let refused = |error| self.fault(&error, Some("check `--from`, `--to` and the credentials"));
        connection.command(Mail::new(Some(from.email.clone()), Vec::new())).map_err(refused)?;
        for recipient in to {
            connection.command(Rcpt::new(recipient.email.clone(), Vec::new())).map_err(refused)?;
        }
        connection.command(Data).map_err(refused)?;
        connection.message(&mail.formatted()).map(drop).map_err(|error| self.fault(&error, None))
    }
}

impl Sink for Mailer {
    fn limits(&self) -> Limits {
        ONE_BY_ONE
    }

    fn open(&self, _: &'static str) -> Result<()> {
        self.options.tls.client().map(drop)
    }

    /// The label is the subject, on one line and with nothing that a reader would decode.
    fn label<'a>(&'a self, event: &Env<'a>, labels: &mut Labels) -> Result<(), String> {
        let own = self.options.subject.as_ref().and_then(|word| word.text("", event).ok());
        let subject = own.map_or_else(|| Notice::of(event).summary(), str::to_owned);
        let subject = subject.replace(char::is_control, " ").replace("=?", "= ?");
        labels.push(Some(shortened(&subject, LONGEST_SUBJECT).as_bytes()));
        self.options.payload.label(event, labels)
    }

    fn send(&self, messages: &[Message]) -> Result<Vec<Refusal>, Fault> {
        let mut kept = self.connection.lock();
        // A server closes a connection that has been idle.
        let alive = kept.take().and_then(|mut connection| connection.test_connected().then_some(connection));
        let mut connection = alive.map_or_else(|| self.connect(), Ok)?;
        messages.iter().try_for_each(|message| self.deliver(message, &mut connection))?;
        *kept = Some(connection);
        Ok(Vec::new())
    }

    fn finish(&self) -> Result<(), Fault> {
        // Every mail has been accepted.
        _ = self.connection.lock().take().map(|mut connection| connection.quit());
        Ok(())
    }
}
