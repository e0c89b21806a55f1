//! The `http`, `ftp`, `zmq` and `nic` pipelines that Tenzir's v4.2 release post shows, with only their hosts changed.

use std::fs;

use crate::support::binary::{Exit, Folder};
use crate::support::namespace::{frame, in_own_network, is_capturing, transmit};
use crate::support::services::vsftpd;
use crate::support::web::{Web, answer, https_files};
use crate::support::{parse_lines, wait_until};

#[test]
fn the_http_examples_run() {
    let web = Web::new(|_, request| match &*request.line {
        "PUT /put" => answer(
            200,
            &[],
            format!("{{\"token\":{},\"json\":{}}}", request.header("x-api-token"), request.text()),
        ),
        _ => answer(200, &[], "a,b\n1,x\n"),
    });
    let (folder, host) = (Folder::new(), format!("127.0.0.1:{}", web.port));
    let put = folder.run(&format!("from http PUT {host}/put X-API-Token:123 foo=bar"));
    assert_eq!(put.ok(), "{\"token\":123,\"json\":{\"foo\":\"bar\"}}\n");
    assert_eq!(
        folder.run(&format!("from http http://{host}/file.csv read csv")).ok(),
        "{\"a\":1,\"b\":\"x\"}\n"
    );
}

#[test]
fn the_https_example_runs() {
    let (Some(server), folder) = (https_files(false), Folder::new()) else { return };
    let log = "#separator \\x09\n#path\tconn\n#fields\tuid\tbytes\n#types\tstring\tcount\nC1\t7\n";
    folder.feed(&[&format!("compress zstd | save {}", server.path("gigantic.log.zst").display())], log).ok();
    let pipeline = format!(
        "load https https://127.0.0.1:{}/gigantic.log.zst\n| decompress zstd\n| read zeek-tsv",
        server.port
    );
    let weir = folder
        .command(env!("CARGO_BIN_EXE_weir"), &[&pipeline])
        .env("SSL_CERT_FILE", server.path("ca.pem"))
        .spawn();
    assert_eq!(Exit::of(weir.unwrap()).ok(), "{\"uid\":\"C1\",\"bytes\":7}\n");
}

#[test]
fn the_ftp_example_runs() {
    let (Some(server), folder) = (vsftpd(""), Folder::new()) else { return };
    fs::write(server.path("cef.log"), "CEF:0|Acme|Gate|1|100|Blocked|5|src=10.0.0.1\n").unwrap();
    folder.run(&format!("load ftp ftp://127.0.0.1:{}/cef.log read cef\n| import", server.port)).ok();
    let events = folder.run("export").ok();
    assert_eq!(parse_lines(&events)[0]["extension"]["src"], "10.0.0.1");
}

#[test]
fn the_zmq_examples_run() {
    in_own_network(|| {
        let folder = Folder::new();
        let (publisher, subscriber) = (
            folder.launch("show operators | to zmq write json"),
            folder.launch("from zmq read json | write csv"),
        );
        publisher.wait().ends(0, "");
        assert_eq!(subscriber.stop().ends(0, ""), folder.run("show operators | write csv").ok());
        let subscriber = folder.listen("tcp", 5555, "from zmq --bind");
        folder.run("show version | to zmq --connect").ends(0, "");
        assert_eq!(subscriber.stop().ok(), folder.run("show version").ok());
        Some(())
    });
}

#[test]
fn the_nic_examples_run_and_subscribers_come_and_go() {
    in_own_network(|| {
        let folder = Folder::new();
        assert!(folder.run("show nics").ok().contains("\"name\":\"eth0\""));
        let publisher = folder.launch("load nic eth0 | save zmq");
        wait_until(is_capturing);
        for (pipeline, field) in [
            ("load zmq | read pcap | decapsulate", "\"dst_port\":9999"),
            ("load zmq\n| read pcap", "\"linktype\":1,"),
        ] {
            let subscriber = folder.launch(pipeline);
            transmit(&frame(None, b"hello"), 1)?;
            subscriber.prints(field);
            assert_eq!(subscriber.stop().ends(0, "").lines().count(), 1);
        }
        publisher.stop().ends(0, "");
        Some(())
    });
}
