//! Emulators of AWS's services, each with boto3 to fill it and look into it. None checks signatures.

use std::process::Command;

use serde_json::Value;

use super::client::Client;
use super::services::{Server, program};
use super::web::{Request, answer};

const CONNECT: &str = "import boto3, gzip, io, json, sys, time, zipfile
def connect(service):
    return boto3.client(service, 'us-east-1', endpoint_url=sys.argv[1], aws_access_key_id='dummy', aws_secret_access_key='dummy')
";

pub struct Emulator {
    pub server: Server,
    pub client: Client,
}

impl Emulator {
    /// For SQS and S3.
    pub fn moto(script: &str) -> Option<Self> {
        let server = Server::start(program("moto/bin/moto_server")?, |command, port, _| {
            command.args(["-H", "127.0.0.1", "-p", &port.to_string()]);
        });
        Self::new(server, script)
    }

    /// It runs Lambda functions, and its SQS is quicker than moto's.
    pub fn ministack(script: &str) -> Option<Self> {
        let server = Server::start(program("ministack/bin/ministack")?, |command, port, folder| {
            command
                .envs([("BIND_HOST", "127.0.0.1"), ("MINISTACK_HOST", "127.0.0.1")])
                .envs([
                    ("SFTP_ENABLED", "0"),
                    ("LAMBDA_EXECUTOR", "local"),
                    ("AWS_EC2_METADATA_DISABLED", "true"),
                ])
                .envs([("GATEWAY_PORT", port.to_string()), ("AWS_ENDPOINT_URL", endpoint(port))])
                .envs([("HOME", folder), ("TMPDIR", folder)]);
        });
        Self::new(server, script)
    }

    /// It keeps its streams through a restart.
    pub fn kinesalite(script: &str) -> Option<Self> {
        // A request that is cut off would end it.
        let start = "process.on('uncaughtException', console.error)
            require(process.argv[1])({path: 'data', createStreamMs: 0, updateStreamMs: 0})
            .listen(+process.argv[2], '127.0.0.1')";
        let module = program("kinesalite/node_modules/kinesalite")?;
        let server = Server::start(Command::new("node"), |command, port, _| {
            command.args(["-e", start]).arg(module.get_program()).arg(port.to_string());
        });
        Self::new(server, script)
    }

    fn new(server: Server, script: &str) -> Option<Self> {
        Some(Self { client: Client::new(&[CONNECT, script].concat(), &[&endpoint(server.port)])?, server })
    }
}

pub fn endpoint(port: u16) -> String {
    format!("http://127.0.0.1:{port}")
}

/// The action of a request in AWS's JSON protocol, and its parameters.
pub fn action(request: &Request) -> (&str, Value) {
    (
        request.header("x-amz-target").rsplit('.').next().unwrap(),
        serde_json::from_slice(&request.body).unwrap(),
    )
}

pub fn success(body: Value) -> Vec<u8> {
    answer(200, &[], body.to_string())
}

pub fn refusal(status: u16, code: &str) -> Vec<u8> {
    answer(status, &[], serde_json::json!({"__type": code, "message": "as scripted"}).to_string())
}
