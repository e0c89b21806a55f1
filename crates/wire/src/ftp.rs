use std::io::{self, Read};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use rustls::ClientConfig;
use socket2::Type;
use suppaftp::types::FileType;
use suppaftp::{FtpError, FtpResult, Mode, RustlsConnector, RustlsFtpStream, Status};
use weir_api::{
    ConnectorDef, Content, Diagnostic, Fault, Inlet, Options, Part, Result, Secret, Source, SourceFacts,
    Stream,
};
use weir_net::{Opened, Tls, download, fault};

use crate::socket::{Address, HostAndPort};
use weir_net::location::{Location, decode, shown};

pub fn definitions() -> [ConnectorDef; 2] {
    let ftp = ConnectorDef {
        name: "ftp",
        schemes: &["ftp"],
        source: Some(Part::new(|options: FromFtp| options.build(&["ftp", "ftps"]))),
        remote_examples: &["from ftp://example.org/cef.log read cef"],
        ..ConnectorDef::default()
    };
    let ftps = ConnectorDef {
        name: "ftps",
        schemes: &["ftps"],
        source: Some(Part::new(|options: FromFtp| options.build(&["ftps"]))),
        remote_examples: &[
            r#"from ftps://ann@example.org/logs/day.csv.gz --password ${secret("WEIR_EXAMPLE_TOKEN")}"#,
        ],
        ..ConnectorDef::default()
    };
    [ftp, ftps]
}

/// Downloads one file from an FTP server, in passive mode.
///
/// `ftps` starts TLS on the ordinary port before it logs in, as any TLS option does. The file's name implies
/// its format. A download that breaks off goes on where it was, so no event is lost or repeated; if what
/// was read has changed by then, that is an error.
#[derive(Options)]
struct FromFtp {
    /// `[USER[:PASSWORD]@]HOST[:PORT]/PATH`. The login is anonymous by default. The path starts in the
    /// user's folder, or at the root after `//`.
    #[option(positional)]
    url: Location,
    /// The password, which needs no percent-encoding here.
    password: Option<Secret>,
    /// Speaks TLS from the first byte, by default on port 990.
    implicit: bool,
    /// How long connecting may take, and how long the server may be silent, before weir tries again.
    #[option(default = "1min")]
    timeout: Duration,
    #[option(flatten)]
    tls: Tls,
}

impl FromFtp {
    fn build(self, schemes: &[&str]) -> Result<Box<dyn Source>> {
        let (url, login) = self.url.parse(schemes)?;
        let (user, password) = login.unwrap_or_else(|| ("anonymous".into(), "weir@".into()));
        let password = self.password.map_or(password, |password| password.expose().to_owned());
        let path = decode(url.path().strip_prefix('/').unwrap_or_default());
        if path.is_empty() || path.ends_with('/') {
            return Err(Diagnostic::error("the URL names no file").help("`ftp` reads one file: add its name"));
        }
        if [&user, &password, &path].iter().any(|text| text.contains(char::is_control)) {
            return Err(Diagnostic::error("FTP cannot carry a line break or another control character"));
        }
        let implicit = self.implicit || url.port() == Some(990);
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let place =
            HostAndPort { scheme: None, host, port: url.port().unwrap_or(if implicit { 990 } else { 21 }) };
        let tls = (url.scheme() == "ftps" || implicit || self.tls.is_set()).then_some(self.tls);
        let name = shown(&url).to_owned();
        Ok(Box::new(RemoteFile { name, place, user, password, path, tls, implicit, timeout: self.timeout }))
    }
}

#[derive(Clone)]
struct RemoteFile {
    name: String,
    place: HostAndPort,
    user: String,
    password: String,
    path: String,
    tls: Option<Tls>,
    implicit: bool,
    timeout: Duration,
}

/// A file's size and time, if the server tells them.
type Version = (Option<usize>, Option<String>);

impl Source for RemoteFile {
    fn facts(&self) -> SourceFacts {
        SourceFacts { replayable: true, ..SourceFacts::default() }
    }

    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault> {
        let (control, version) = self.log_in()?;
        let (first, file) = (self.retrieve(control, version.0.unwrap_or(0) as u64)?, self.clone());
        inlet.expect(1, version.0.unwrap_or(0) as u64);
        let reopen = move |offset| {
            let (mut control, now) = file.log_in()?;
            let is_same = matches!(now, (Some(_), Some(_))) && now == version;
            let resumes = is_same && control.resume_transfer(offset as usize).is_ok();
            let due = (now.0.unwrap_or(0) as u64).saturating_sub(if resumes { offset } else { 0 });
            file.retrieve(control, due).map(if resumes { Opened::Rest } else { Opened::Whole })
        };
        inlet.pour(Some(&self.name), Content::Stream(download(&self.name, first, reopen, inlet.supervisor())))
    }
}

impl RemoteFile {
    fn log_in(&self) -> Result<(RustlsFtpStream, Version), Fault> {
        // Servers want the data connection to resume the control connection's session, so each login has its own.
        let tls = self.tls.as_ref().map(Tls::client).transpose()?;
        let mut control = self.connect(tls).map_err(|error| explain(&self.name, error))?;
        let version =
            (control.size(&self.path).ok(), control.mdtm(&self.path).ok().map(|time| time.to_string()));
        Ok((control, version))
    }

    fn connect(&self, tls: Option<ClientConfig>) -> FtpResult<RustlsFtpStream> {
        let timeout = self.timeout;
        let dial = move |place| {
            Address::Internet(place).connect(Type::STREAM, timeout).map(TcpStream::from).map_err(FtpError::Io)
        };
        let (socket, host) = (dial(self.place.clone())?, &self.place.host);
        let server = socket.peer_addr().map_err(FtpError::Io)?.ip();
        let control = match tls.map(|config| RustlsConnector::from(Arc::new(config))) {
            None => RustlsFtpStream::connect_with_stream(socket)?,
            Some(tls) if !self.implicit => {
                RustlsFtpStream::connect_with_stream(socket)?.into_secure(tls, host)?
            }
            Some(tls) => {
                let mut control = RustlsFtpStream::connect_secure_implicit_with_stream(socket, tls, host)?;
                control.custom_command("PBSZ 0", &[Status::CommandOk])?;
                control.custom_command("PROT P", &[Status::CommandOk])?;
                control
            }
        };
        // The host that a server names for the data is wrong behind NAT, and could be anyone's.
        let mut control = control.passive_stream_builder(move |named: SocketAddr| {
            dial(HostAndPort { scheme: None, host: server.to_string(), port: named.port() })
        });
        control.set_mode(if server.is_ipv6() { Mode::ExtendedPassive } else { Mode::Passive });
        control.login(&self.user, &self.password)?;
        control.transfer_type(FileType::Binary).map(|()| control)
    }

    fn retrieve(&self, mut control: RustlsFtpStream, due: u64) -> Result<Stream, Fault> {
        let data = control.retr_as_stream(&self.path).map_err(|error| explain(&self.name, error))?;
        Ok(Box::new(Transfer {
            name: self.name.clone(),
            data: Some(data),
            finish: |data| data.finish(),
            control,
            due,
        }))
    }
}

fn explain(name: &str, error: FtpError) -> Fault {
    let response = match error {
        FtpError::UnexpectedResponse(response) => response,
        FtpError::Io(error) => return fault::of_transport(name, &error),
        other => return Fault::retry(format!("{name}: {other}")),
    };
    let cause = format!("{name} answered {}", fault::excerpt(&String::from_utf8_lossy(&response.body)));
    let help = match &*response.body {
        [b'4', ..] => return Fault::retry(cause),
        [b'5', b'3', ..] => "check the credentials, and whether the server wants `ftps` or plain `ftp`",
        [b'5', b'5', ..] => "check the path, which starts in the user's folder unless it follows `//`",
        _ => "check whether the server wants `ftps` or plain `ftp`",
    };
    Diagnostic::error(cause).help(help).into()
}

/// A data connection. Only the file's size and the server's word afterwards tell its end from a cut.
struct Transfer<D> {
    name: String,
    data: Option<D>,
    finish: fn(D) -> FtpResult<()>,
    control: RustlsFtpStream,
    /// How many bytes are still to come, at the least.
    due: u64,
}

impl<D: Read> Read for Transfer<D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(data) = self.data.as_mut().filter(|_| !buffer.is_empty()) else { return Ok(0) };
        let count = data.read(buffer)?;
        self.due = self.due.saturating_sub(count as u64);
        if count == 0 && self.due > 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if let Some(data) = self.data.take_if(|_| count == 0) {
            (self.finish)(data).map_err(|error| io::Error::other(explain(&self.name, error)))?;
            // The file is whole, whatever the server says to this.
            _ = self.control.quit();
        }
        Ok(count)
    }
}
