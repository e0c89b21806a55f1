//! Real servers and peers, which `scripts/services` installs. Each runs on a free loopback port.

use std::fs::{self, File};
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;

use super::{wait_for, wait_until};

/// Says which test is not run, and why. Under CI that is a failure.
pub fn skip<T>(reason: &str) -> Option<T> {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    assert!(std::env::var_os("CI").is_none(), "{test} cannot run: {reason}");
    // The test runner would capture `eprintln!`.
    std::io::stderr().write_all(format!("SKIPPED {test}: {reason}\n").as_bytes()).unwrap();
    None
}

/// A program of `scripts/services`, by its path in their folder.
pub fn program(path: &str) -> Option<Command> {
    let cache = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let path = cache.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("weir/services").join(path);
    match path.exists() {
        true => Some(Command::new(path)),
        false => skip(&format!("{} is missing; run scripts/services", path.display())),
    }
}

/// Python with pyzmq, pyftpdlib, boto3 and azure-storage-blob, about to run this script.
pub fn python(script: &str) -> Option<Command> {
    peer("python", script)
}

/// Likewise, with the packages of one of the other folders.
pub fn peer(folder: &str, script: &str) -> Option<Command> {
    let mut python = program(&format!("{folder}/bin/python"))?;
    python.args(["-u", "-c", script]).env("NO_PROXY", "*");
    Some(python)
}

/// A port that nothing listens on. It lies below those that the kernel hands out, so it stays free.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next = || {
        (10_000 + (std::process::id().wrapping_mul(997) % 20_000 + TAKEN.fetch_add(1, Relaxed)) % 20_000)
            as u16
    };
    std::iter::repeat_with(next).find(|port| !is_bound("tcp", *port) && !is_bound("udp", *port)).unwrap()
}

/// Whether something listens on an IPv4 port, without connecting to it. `protocol` is `tcp` or `udp`.
pub fn is_bound(protocol: &str, port: u16) -> bool {
    let sockets = fs::read_to_string(format!("/proc/thread-self/net/{protocol}")).unwrap();
    sockets.contains(&format!(":{port:04X} 00000000:0000"))
}

pub fn listener() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

/// A server that is stopped, with its children, when this is dropped.
pub struct Server {
    pub port: u16,
    folder: TempDir,
    command: Mutex<Command>,
    child: Mutex<Child>,
}

impl Server {
    /// `configure` is given the port and an empty folder. Returns once the port takes connections.
    pub fn start(mut command: Command, configure: impl FnOnce(&mut Command, u16, &Path)) -> Self {
        let (port, folder) = (free_port(), TempDir::new().unwrap());
        configure(&mut command, port, folder.path());
        let log = File::create(folder.path().join("server.log")).unwrap();
        command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log).current_dir(&folder);
        let child = command.process_group(0).spawn().unwrap().into();
        let server = Self { port, child, command: command.into(), folder };
        server.wait_for_port();
        server
    }

    fn wait_for_port(&self) {
        wait_for(Duration::from_secs(180), || {
            let has_ended = self.child.lock().try_wait().unwrap().is_some();
            assert!(
                !has_ended,
                "{:?} ended: {:?}",
                self.command,
                fs::read_to_string(self.path("server.log"))
            );
            is_bound("tcp", self.port) && TcpStream::connect(("127.0.0.1", self.port)).is_ok()
        });
    }

    /// Stops it with SIGTERM, calls `meanwhile`, and starts it again on the same port and folder.
    pub fn restart(&self, meanwhile: &dyn Fn()) {
        self.signal(Signal::TERM);
        wait_until(|| !is_bound("tcp", self.port));
        meanwhile();
        *self.child.lock() = self.command.lock().spawn().unwrap();
        self.wait_for_port();
    }

    fn signal(&self, signal: Signal) {
        let mut child = self.child.lock();
        // It may have ended by itself.
        _ = kill_process_group(Pid::from_child(&child), signal);
        _ = child.wait();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

/// The access key and secret key of [`minio`].
pub const MINIO_KEYS: (&str, &str) = ("testing", "testing-secret");

/// If it `is_secure`, it speaks only TLS, with a certificate from [`certificates`]. It may answer 503 at first.
pub fn start_minio(is_secure: bool) -> Option<Server> {
    Some(Server::start(program("minio/bin/minio")?, |command, port, folder| {
        if is_secure {
            certificates(folder);
            fs::create_dir(folder.join("tls")).unwrap();
            for (ours, theirs) in [("server.pem", "tls/public.crt"), ("server.key", "tls/private.key")] {
                fs::copy(folder.join(ours), folder.join(theirs)).unwrap();
            }
        }
        command
            .args([
                "server",
                "--quiet",
                "--certs-dir",
                "tls",
                "--address",
                &format!("127.0.0.1:{port}"),
                "data",
            ])
            .envs([("MINIO_ROOT_USER", MINIO_KEYS.0), ("MINIO_ROOT_PASSWORD", MINIO_KEYS.1)])
            .envs([("MINIO_BROWSER", "off"), ("MINIO_UPDATE", "off")])
            .env("HOME", folder);
    }))
}

pub fn minio() -> Option<Server> {
    let server = start_minio(false)?;
    // It takes connections before it takes requests.
    wait_until(|| {
        let mut stream = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
        stream.write_all(b"GET /minio/health/cluster HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n").unwrap();
        std::io::read_to_string(stream).is_ok_and(|answer| answer.contains(" 200 OK"))
    });
    Some(server)
}

/// The account and key of [`azurite`].
pub const AZURITE_KEYS: (&str, &str) = ("devstoreaccount1", "d2Vpci10ZXN0cy1vbmx5LW5vdC1hLXJlYWwta2V5");

pub fn azurite() -> Option<Server> {
    Some(Server::start(program("npm/node_modules/.bin/azurite-blob")?, |command, port, _| {
        command
            .args(["--blobHost", "127.0.0.1", "--blobPort", &port.to_string(), "--location", "."])
            .args(["--disableTelemetry", "--skipApiVersionCheck", "--silent"])
            .env("AZURITE_ACCOUNTS", format!("{}:{}", AZURITE_KEYS.0, AZURITE_KEYS.1));
    }))
}

/// Gives a token at `/token` for any client secret.
pub fn oauth2_mock() -> Option<Server> {
    Some(Server::start(program("npm/node_modules/.bin/oauth2-mock-server")?, |command, port, _| {
        command.args(["-a", "127.0.0.1", "-p", &port.to_string()]);
    }))
}

/// Lets anyone read its folder. `settings` are further lines of its configuration; its certificate is from [`certificates`].
pub fn vsftpd(settings: &str) -> Option<Server> {
    Some(Server::start(program("vsftpd/usr/sbin/vsftpd")?, |command, port, folder| {
        certificates(folder);
        let folder = folder.display();
        let configuration = format!(
            "listen=YES listen_address=127.0.0.1 listen_port={port} run_as_launching_user=YES seccomp_sandbox=NO
             ftp_username=nobody isolate=NO isolate_network=NO anonymous_enable=YES anon_root={folder} anon_world_readable_only=NO
             rsa_cert_file={folder}/server.pem rsa_private_key_file={folder}/server.key {settings}"
        );
        let path = format!("{folder}/vsftpd.conf");
        fs::write(&path, configuration.split_whitespace().collect::<Vec<_>>().join("\n")).unwrap();
        command.arg(path);
    }))
}

/// Writes `ca.pem`, and what it has signed for 127.0.0.1: `server.pem`, `server.key`, `client.pem` and `client.key`.
pub fn certificates(folder: &Path) {
    use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "test authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    fs::create_dir_all(folder).and_then(|()| fs::write(folder.join("ca.pem"), authority.pem())).unwrap();
    for name in ["server", "client"] {
        let key = KeyPair::generate().unwrap();
        let signed =
            CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &authority).unwrap();
        fs::write(folder.join(format!("{name}.pem")), signed.pem()).unwrap();
        fs::write(folder.join(format!("{name}.key")), key.serialize_pem()).unwrap();
    }
}
