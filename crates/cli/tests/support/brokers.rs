//! Real brokers, each with its usual Python client to fill it and look into it.
//!
//! Those that have logins take the user `weir` with [`SECRET`], and have a second port for TLS.

use std::fs;

use super::binary::SECRET;
use super::client::Client;
use super::services::{Server, certificates, free_port, program};
use super::tls::tls_front;

/// No broker here takes a larger message.
pub const LARGEST: usize = 1 << 20;

pub struct Broker {
    pub server: Server,
    pub client: Client,
    pub tls_port: u16,
    /// What else it needs to run.
    pub companion: Option<Server>,
}

impl Broker {
    /// The script gets the port and the password.
    fn new(server: Server, script: &str, tls_port: u16, companion: Option<Server>) -> Option<Self> {
        Some(Self {
            client: Client::new(script, &[&server.port.to_string(), SECRET])?,
            server,
            tls_port,
            companion,
        })
    }

    pub fn rabbitmq(script: &str) -> Option<Self> {
        let names = Server::start(program("brokers/bin/epmd")?, |command, port, _| {
            command.args(["-address", "127.0.0.1", "-port", &port.to_string()]);
        });
        let (erlang, tls_port) = (program("brokers/bin")?, free_port());
        let server =
            Server::start(program("brokers/lib/rabbitmq/sbin/rabbitmq-server")?, |command, port, folder| {
                certificates(folder);
                let settings = format!(
                    "listeners.tcp.1 = 127.0.0.1:{port}\nlisteners.ssl.1 = 127.0.0.1:{tls_port}\n\
                 ssl_options.certfile = {0}/server.pem\nssl_options.keyfile = {0}/server.key\n\
                 distribution.listener.interface = 127.0.0.1\nmax_message_size = {LARGEST}\n\
                 default_user = weir\ndefault_pass = {SECRET}\n",
                    folder.display()
                );
                fs::write(folder.join("rabbitmq.conf"), settings)
                    .and(fs::write(folder.join("plugins"), "[]."))
                    .unwrap();
                let files = [
                    ("CONFIG_FILE", "rabbitmq.conf"),
                    ("ENABLED_PLUGINS_FILE", "plugins"),
                    ("MNESIA_BASE", "data"),
                    ("LOG_BASE", "log"),
                ];
                command
                    .envs(files.map(|(name, file)| (format!("RABBITMQ_{name}"), folder.join(file))))
                    .env("PATH", format!("{}:/usr/bin:/bin", erlang.get_program().display()))
                    .env("HOME", folder)
                    .envs([
                        ("ERL_EPMD_PORT", names.port.to_string()),
                        ("RABBITMQ_DIST_PORT", free_port().to_string()),
                    ])
                    .envs([("ERL_EPMD_ADDRESS", "127.0.0.1"), ("RABBITMQ_NODENAME", "test@localhost")])
                    .env(
                        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS",
                        "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
                    );
            });
        Self::new(server, script, tls_port, Some(names))
    }

    /// `weir` may use the topics under `events/`. `limit` names the setting for [`LARGEST`].
    pub fn mosquitto(script: &str, limit: &str) -> Option<Self> {
        let (mut passwords, tls_port) = (program("brokers/bin/mosquitto_passwd")?, free_port());
        let server = Server::start(program("brokers/sbin/mosquitto")?, |command, port, folder| {
            certificates(folder);
            assert!(
                passwords
                    .args(["-b", "-c", "users", "weir", SECRET])
                    .current_dir(folder)
                    .status()
                    .unwrap()
                    .success()
            );
            let settings = format!(
                "user root\npassword_file users\nacl_file rules\npersistence true\nmax_queued_messages 0\n\
                 set_tcp_nodelay true\n{limit} {LARGEST}\nlistener {tls_port} 127.0.0.1\ncertfile server.pem\n\
                 keyfile server.key\nlistener {port} 127.0.0.1\n"
            );
            fs::write(folder.join("rules"), "user weir\ntopic readwrite events/#\n").unwrap();
            fs::write(folder.join("mosquitto.conf"), settings).unwrap();
            command.args(["-c", "mosquitto.conf"]);
        });
        Self::new(server, script, tls_port, None)
    }

    pub fn redis(script: &str) -> Option<Self> {
        let tls_port = free_port();
        let server = Server::start(program("brokers/bin/redis-server")?, |command, port, folder| {
            certificates(folder);
            let settings = format!(
                "--bind 127.0.0.1 --port {port} --appendonly yes --proto-max-bulk-len {LARGEST} --tls-port {tls_port}
                 --tls-cert-file server.pem --tls-key-file server.key --tls-auth-clients no
                 --user default off --user weir on >{SECRET} ~* +@all"
            );
            command.args(settings.split_whitespace());
        });
        Self::new(server, script, tls_port, None)
    }

    /// Its companion speaks TLS for it.
    pub fn beanstalkd(script: &str) -> Option<Self> {
        let server = Server::start(program("beanstalkd/usr/bin/beanstalkd")?, |command, port, _| {
            command.args(["-l", "127.0.0.1", "-p", &port.to_string(), "-b", "."]);
        });
        let front = tls_front(server.port)?;
        Self::new(server, script, front.port, Some(front))
    }
}
