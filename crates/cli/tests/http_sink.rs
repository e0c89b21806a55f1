//! `to http`.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::support::binary::{Exit, Folder, SECRET};
use crate::support::contract::Contract;
use crate::support::services::oauth2_mock;
use crate::support::web::{Web, answer};
use crate::support::{numbered, parse_lines, wait_until};

fn accepting() -> Web {
    Web::new(|_, _| answer(204, &[], ""))
}

fn post(web: &Web, options: &str, input: impl AsRef<[u8]>) -> Exit {
    Folder::new().feed(&[&format!("to {} {options}", web.url("/in"))], input)
}

#[test]
fn it_keeps_the_contract() {
    let taken = Arc::<Mutex<String>>::default();
    let store = taken.clone();
    let web = Web::new(move |_, request| match request.header("authorization").strip_prefix("Bearer ") {
        Some(SECRET) => (store.lock().push_str(&request.text()), answer(200, &[], "ok")).1,
        other => answer(403, &[], format!("{other:?} may not")),
    });
    let pipeline = &|port, token: &str| {
        format!(
            "from events.json | to http 127.0.0.1:{port} --batch-events 12k --timeout 1s --bearer {token}"
        )
    };
    let (credential, delivered) = (Some(SECRET), Some(&(|| std::mem::take(&mut *taken.lock())) as _));
    Contract {
        port: web.port,
        pipeline,
        credential,
        delivered,
        speaks_http: true,
        survives_cuts: true,
        times_out: true,
        messaging: None,
    }
    .check();
}

#[test]
fn batches_fill_by_count_across_chunks_and_by_bytes() {
    let web = accepting();
    let exit = Folder::new().feed(
        &["--stats", &format!("to {} --batch-events 40k --batch-age 1h", web.url("/"))],
        numbered(0..100_000),
    );
    exit.ends(0, "    100000     100000          0          0          0          0     100000\n");
    assert!(web.bodies() == [0..40_000, 40_000..80_000, 80_000..100_000].map(numbered));
    let (web, large) = (accepting(), "{\"larger than a batch\":true}\n");
    post(&web, "--batch-bytes 15", numbered(0..3) + large).ok();
    assert_eq!(web.bodies(), [numbered(0..2), numbered([2]), large.into()]);
    assert_eq!(
        (&*web.requests()[0].line, web.requests()[0].header("content-type")),
        ("POST /in", "application/x-ndjson")
    );
    post(&web, "", "").ok();
    assert_eq!(web.requests().len(), 3);
}

#[test]
fn a_batch_leaves_by_age_and_at_a_signal() {
    let web = accepting();
    let pipeline = format!(
        "from stdin --follow | fork {{ to {} --batch-age 1h }} | to {} --batch-age 50ms",
        web.url("/slow"),
        web.url("/quick")
    );
    let mut weir = Folder::new().launch(&pipeline);
    let mut stdin = weir.stdin();
    for n in 0..2 {
        stdin.write_all(numbered([n]).as_bytes()).unwrap();
        wait_until(|| web.requests().len() == n + 1);
    }
    weir.stop().ok();
    assert_eq!(web.bodies(), [numbered([0]), numbered([1]), numbered(0..2)]);
}

#[test]
fn each_body_is_a_whole_document() {
    let web = accepting();
    post(&web, "--batch-events 2 write csv", numbered(0..3)).ok();
    post(&web, "--array", numbered(0..2)).ok();
    post(&web, "--compress gzip Content-Type:a/b", numbered(0..2)).ok();
    let seen = web.requests();
    assert_eq!(web.bodies()[..3], ["n\n0\n1\n", "n\n2\n", r#"[{"n":0},{"n":1}]"#]);
    let unpacked = std::io::read_to_string(flate2::read::GzDecoder::new(&*seen[3].body)).unwrap();
    assert_eq!((unpacked, seen[3].header("content-encoding")), (numbered(0..2), "gzip"));
    assert_eq!([2, 3].map(|number| seen[number].header("content-type")), ["application/json", "a/b"]);
    post(&web, "--array write csv", "{}").ends(1, "only for JSON");
    post(&web, "a=b", "{}").ends(2, "the body is the events");
}

#[test]
fn a_batch_that_is_too_large_is_split_and_only_a_bad_event_is_rejected() {
    let taken = Arc::<Mutex<String>>::default();
    let store = taken.clone();
    let web = Web::new(move |_, request| match request.text() {
        text if text.len() > 24 => answer(413, &[], ""),
        text if text.contains('5') => answer(400, &[], "five is\nwrong"),
        text => (store.lock().push_str(&text), answer(200, &[], "")).1,
    });
    let folder = Folder::new();
    let pipeline = format!("to {}", web.url("/"));
    folder.feed(&["--rejects", "rejects.json", &pipeline], numbered(0..10)).ends(0, "1 record rejected");
    assert_eq!(*taken.lock(), numbered((0..10).filter(|n| *n != 5)));
    let letter = &parse_lines(&folder.read("rejects.json"))[0];
    assert!(
        letter["data"] == "{\"n\":5}" && letter["reason"].as_str().unwrap().ends_with("five is wrong"),
        "{letter}"
    );
}

#[test]
fn a_fault_of_the_setup_holds_the_data_and_retry_after_is_obeyed() {
    let web = Web::new(|number, _| match number {
        0..4 => answer([401, 403, 404, 302][number], &["Location: /login"], ""),
        4 => answer(429, &["Retry-After: 1"], ""),
        5 => answer(308, &["Location: /new"], ""),
        _ => answer(200, &[], ""),
    });
    let begun = Instant::now();
    post(&web, "", numbered(0..2)).ends(0, "check the credentials");
    assert!(begun.elapsed() >= Duration::from_secs(1));
    assert_eq!((web.bodies(), &*web.requests()[6].line), (vec![numbered(0..2); 7], "POST /new"));
}

#[test]
fn a_token_from_the_oauth2_mock_is_used_for_every_batch() {
    let (Some(issuer), web) = (oauth2_mock(), accepting()) else { return };
    let options =
        format!("--oauth-url http://127.0.0.1:{}/token --client-id a --client-secret {SECRET}", issuer.port);
    post(&web, &format!("{options} --scope logs.write --batch-events 1"), numbered(0..3)).ok();
    let tokens =
        Vec::from_iter(web.requests().iter().map(|request| request.header("authorization").to_owned()));
    let claims = base64::Engine::decode(
        &base64::prelude::BASE64_URL_SAFE_NO_PAD,
        tokens[0].split('.').nth(1).unwrap(),
    );
    assert_eq!(parse_lines(str::from_utf8(&claims.unwrap()).unwrap())[0]["scope"], "logs.write");
    assert_eq!(tokens, vec![tokens[0].clone(); 3]);
}

#[test]
fn a_token_is_kept_until_it_expires_or_is_refused() {
    let lifetime = Arc::new(AtomicUsize::new(3600));
    let seconds = lifetime.clone();
    let issuer = Web::new(move |number, request| match request.header("authorization") {
        "Basic YSUzQWI6cyUyQmNyZXQ=" => answer(
            200,
            &[],
            format!(r#"{{"access_token":"t{number}","expires_in":{}}}"#, seconds.load(SeqCst)),
        ),
        _ => answer(401, &[], r#"{"error":"invalid_client"}"#),
    });
    let options = |secret| {
        format!("--batch-events 1 --oauth-url {} --client-id a:b --client-secret {secret}", issuer.url("/"))
    };
    let web = Web::new(|number, _| answer(if number == 2 { 401 } else { 200 }, &[], ""));
    post(&web, &options("s+cret"), numbered(0..4)).ok();
    lifetime.store(0, SeqCst);
    post(&web, &options("s+cret"), numbered(0..2)).ok();
    post(&web, &options("wrong"), numbered(0..2)).ends(1, "the client credentials were refused");
    let tokens = Vec::from_iter(
        web.requests().iter().map(|request| request.header("authorization").replace("Bearer ", "")),
    );
    assert_eq!(
        (tokens.join(" "), &*issuer.bodies()[0]),
        ("t0 t0 t0 t1 t1 t2 t3".into(), "grant_type=client_credentials")
    );
}
