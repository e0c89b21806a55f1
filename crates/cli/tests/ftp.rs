//! `ftp` and `ftps`, against vsftpd and pyftpdlib.

use std::fs;

use crate::support::binary::{Folder, SECRET};
use crate::support::contract::{Contract, events};
use crate::support::numbered;
use crate::support::proxy::{Proxy, Trouble};
use crate::support::running::Running;
use crate::support::services::{Server, python, vsftpd};

const TLS: &str = "ssl_enable=YES allow_anon_ssl=YES force_anon_logins_ssl=YES force_anon_data_ssl=YES require_ssl_reuse=YES";

fn check(server: &Server, credential: Option<&str>, pipeline: &dyn Fn(u16, &str) -> String) {
    fs::write(server.path("e.json"), events()).unwrap();
    Contract {
        port: server.port,
        pipeline,
        credential,
        delivered: None,
        speaks_http: false,
        survives_cuts: true,
        times_out: true,
        messaging: None,
    }
    .check();
}

#[test]
fn it_keeps_the_contract_with_vsftpd() {
    let Some(server) = vsftpd("") else { return };
    check(&server, None, &|port, _| format!("from ftp://127.0.0.1:{port}/e.json --timeout 1s"));
}

#[test]
fn it_keeps_the_contract_with_a_server_that_wants_a_password() {
    let script = "import sys
from pyftpdlib import authorizers, handlers, servers
handler = handlers.FTPHandler
handler.authorizer, handler.auth_failed_timeout = authorizers.DummyAuthorizer(), 0
handler.authorizer.add_user('ann', sys.argv[2], '.')
servers.FTPServer(('127.0.0.1', int(sys.argv[1])), handler).serve_forever()";
    let Some(python) = python(script) else { return };
    let server = Server::start(python, |command, port, _| _ = command.args([&port.to_string(), SECRET]));
    check(&server, Some(SECRET), &|port, password| {
        format!("from ftp ann:{password}@127.0.0.1:{port}/e.json --timeout 1s")
    });
}

#[test]
fn a_file_that_has_grown_is_read_on_and_one_that_was_replaced_is_an_error() {
    let Some(server) = vsftpd("") else { return };
    for (later, status) in [(numbered(0..40_000), 0), (numbered(1..40_000), 1)] {
        fs::write(server.path("e.json"), events()).unwrap();
        let (proxy, folder) = (Proxy::new(server.port, Trouble::Cut(100_003)), Folder::new());
        let weir = Running::new(folder.start(&[
            "--retry-delay",
            "2s",
            &format!("from ftp 127.0.0.1:{}/e.json | to out.json", proxy.port),
        ]));
        weir.says("trying again");
        fs::write(server.path("e.json"), &later).unwrap();
        weir.wait().ends(status, if status == 0 { "" } else { "it changed on the server" });
        assert!(folder.read("out.json") == if status == 0 { later } else { String::new() });
    }
}

#[test]
fn ftps_verifies_the_server_and_resumes_its_session_for_the_data() {
    for (settings, option) in [("", ""), ("implicit_ssl=YES", "--implicit")] {
        let Some(server) = vsftpd(&format!("{TLS} {settings}")) else { return };
        fs::write(server.path("a b.json"), events()).unwrap();
        let get = |options: &str| {
            Folder::new().run(&format!("from ftps 127.0.0.1:{}/a%20b.json {option} {options}", server.port))
        };
        assert!(get(&format!("--cacert {}", server.path("ca.pem").display())).ok() == events());
        get("").ends(1, "--cacert");
    }
}

#[test]
fn failures_say_what_to_change() {
    let (Some(plain), Some(secure)) = (vsftpd(""), vsftpd(TLS)) else { return };
    let get = |scheme: &str, server: &Server, path: &str| {
        Folder::new().run(&format!("from {scheme}://127.0.0.1:{}/{path}", server.port))
    };
    get("ftp", &plain, "missing.json").ends(1, "check the path");
    get("ftps", &plain, "a.json").ends(1, "`ftps` or plain `ftp`");
    get("ftp", &secure, "a.json").ends(1, "`ftps` or plain `ftp`");
    get("ftp", &plain, "a%0D%0ANOOP").ends(2, "cannot carry a line break");
    get("ftp", &plain, "folder/").ends(2, "names no file");
}
