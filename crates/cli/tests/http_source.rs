//! `from http`.

use std::io::Write;

use crate::support::binary::{Folder, SECRET};
use crate::support::contract::{Contract, events};
use crate::support::services::{MINIO_KEYS, listener, minio, python};
use crate::support::web::{Web, answer, https_files};
use crate::support::{numbered, wait_until};

fn fetch(arguments: &str) -> crate::support::binary::Exit {
    Folder::new().run(&format!("from http {arguments}"))
}

/// An answer that breaks off after this many bytes.
fn broken(headers: &[&str], body: &[u8], after: usize) -> Vec<u8> {
    let whole = answer(200, headers, body);
    whole[..whole.len() - body.len() + after].to_vec()
}

#[test]
fn it_keeps_the_contract_with_a_server_that_has_no_ranges() {
    let web = Web::new(|_, request| match request.header("authorization").strip_prefix("Bearer ") {
        Some(SECRET) => answer(200, &[], events()),
        other => answer(401, &[], format!("{other:?} is unknown")),
    });
    let pipeline =
        &|port, token: &str| format!("from http://127.0.0.1:{port}/e.json --timeout 1s --bearer {token}");
    let credential = Some(SECRET);
    Contract {
        port: web.port,
        pipeline,
        credential,
        delivered: None,
        speaks_http: true,
        survives_cuts: true,
        times_out: true,
        messaging: None,
    }
    .check();
}

#[test]
fn it_keeps_the_contract_with_minio() {
    let script = "import boto3, json, sys
s3 = boto3.client('s3', 'us-east-1', endpoint_url='http://127.0.0.1:' + sys.argv[1], aws_access_key_id=sys.argv[2], aws_secret_access_key=sys.argv[3])
s3.create_bucket(Bucket='open')
s3.put_object(Bucket='open', Key='e.json', Body=open('e.json', 'rb'))
rule = {'Effect': 'Allow', 'Principal': '*', 'Action': 's3:GetObject', 'Resource': 'arn:aws:s3:::open/*'}
s3.put_bucket_policy(Bucket='open', Policy=json.dumps({'Version': '2012-10-17', 'Statement': [rule]}))";
    let (Some(server), Some(mut client)) = (minio(), python(script)) else { return };
    std::fs::write(server.path("e.json"), events()).unwrap();
    client.args([&server.port.to_string(), MINIO_KEYS.0, MINIO_KEYS.1]).current_dir(server.path("."));
    assert!(client.status().unwrap().success());
    let pipeline = &|port, _: &str| format!("from http 127.0.0.1:{port}/open/e.json --timeout 1s");
    Contract {
        port: server.port,
        pipeline,
        credential: None,
        delivered: None,
        speaks_http: true,
        survives_cuts: true,
        times_out: true,
        messaging: None,
    }
    .check();
}

#[test]
fn items_make_the_request() {
    let web = Web::new(|_, _| answer(200, &[], "{}"));
    let url = web.url("/a?x=1");
    fetch(&format!(
        r#"{url} 'q==a&b c' X-Trace:t:1 n=1 'list:=[1,{{"big":1e400}}]' a\=b=c\:d 'a b:c=d' mail=a@b"#
    ))
    .ok();
    fetch(&format!("put {url} Content-Type:application/x-www-form-urlencoded 'a=b c&' n:=1")).ok();
    fetch(&format!(r#"DELETE {url} q==${{"=@x"}}"#)).ok();
    fetch(&format!("ann:p%40ss@127.0.0.1:{}", web.port)).ok();
    let seen = web.requests();
    let lines = Vec::from_iter(seen.iter().map(|request| &*request.line));
    assert_eq!(lines, ["POST /a?x=1&q=a%26b+c", "PUT /a?x=1", "DELETE /a?x=1&q=%3D%40x", "GET /"]);
    assert_eq!(
        seen[0].text().replace("e+", "e"),
        r#"{"n":"1","list":[1,{"big":1e400}],"a=b":"c:d","a b:c":"d","mail":"a@b"}"#
    );
    assert_eq!([seen[0].header("x-trace"), seen[0].header("content-type")], ["t:1", "application/json"]);
    assert_eq!([&seen[1].text(), seen[3].header("authorization")], ["a=b+c%26&n=1", "Basic YW5uOnBAc3M="]);
}

#[test]
fn mistakes_in_a_request_are_refused_before_it_is_made() {
    for (arguments, complaint) in [
        (r#":1 "X-A:b\r\nX-B: c""#, "cannot hold a line break"),
        (":1 a=@file", "from files"),
        (":1 a:={", "is not JSON"),
        (":1 word", "not a request item"),
        ("ftp://127.0.0.1", "begins with http://"),
        (":1 --bearer abcd --auth a:b", "more than one kind"),
        (":1 --client-id a", "OAuth2 needs"),
    ] {
        fetch(arguments).ends(2, complaint);
    }
}

#[test]
fn the_name_implies_the_format_and_a_compressed_download_is_resumed_by_range() {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    writeln!(packer, "n").and_then(|()| (0..20_000).try_for_each(|n| writeln!(packer, "{n}"))).unwrap();
    let packed = packer.finish().unwrap();
    let web = Web::new(move |number, _| match number {
        0 => broken(&["ETag: \"1\""], &packed, 20_000),
        _ => answer(
            206,
            &[&format!("Content-Range: bytes 20000-{}/{}", packed.len() - 1, packed.len())],
            &packed[20_000..],
        ),
    });
    assert!(
        Folder::new().run(&format!("from {}", web.url("/n.csv.gz?v=a.json"))).ends(0, "cut")
            == numbered(0..20_000)
    );
    let seen = web.requests();
    assert_eq!(
        (seen.len(), seen[1].header("range"), seen[1].header("if-range")),
        (2, "bytes=20000-", "\"1\"")
    );
}

#[test]
fn two_versions_are_never_spliced() {
    for headers in [&["ETag: \"1\""][..], &[]] {
        let web = Web::new(move |number, request| match (number, request.header("range")) {
            (0, _) => broken(headers, numbered(0..9).as_bytes(), 20),
            (_, "") => answer(200, &[], numbered(1..10)),
            // This server pays no heed to `If-Range`.
            _ => answer(206, &["ETag: \"2\"", "Content-Range: bytes 20-71/72"], &numbered(1..10)[20..]),
        });
        assert_eq!(fetch(&web.url("/a.json")).ends(1, "it changed on the server"), "");
    }
}

#[test]
fn a_post_is_not_repeated_for_the_rest_of_its_answer() {
    let web = Web::new(|_, _| broken(&[], numbered(0..9).as_bytes(), 20));
    fetch(&format!("{} a=b", web.url("/"))).ends(1, "a POST is not made again");
    assert_eq!(web.requests().len(), 1);
}

#[test]
fn redirects_and_links_carry_nothing_to_another_host() {
    let other = Web::new(|_, _| answer(200, &[], numbered([1])));
    let away = other.url("/away");
    let home = Web::new(move |_, request| match request.line.split_once(' ').unwrap().1 {
        "/start" => answer(302, &["Location: moved"], ""),
        "/moved" => answer(307, &[&format!("Location: {away}")], ""),
        "/page" => answer(200, &[&format!("Link: <{away}>; rel=next")], numbered([0])),
        "/file" => answer(302, &["Location: file:///events.json"], ""),
        _ => answer(302, &["Location: /circle"], ""),
    });
    let with_secrets = |path| fetch(&format!("{} X-Own:abc Cookie:a=b --bearer {SECRET}", home.url(path)));
    assert_eq!([with_secrets("/start").ok(), with_secrets("/page").ok()], [numbered([1]), numbered(0..2)]);
    for (web, count, expected) in [(&home, 3, true), (&other, 2, false)] {
        let has = |request: &crate::support::web::Request| {
            ["authorization", "x-own", "cookie"].map(|name| !request.header(name).is_empty())
        };
        assert_eq!(Vec::from_iter(web.requests().iter().map(has)), vec![[expected; 3]; count]);
    }
    fetch(&format!("{} a=b", home.url("/moved"))).ends(1, "a body is not sent to another host");
    fetch(&home.url("/file")).ends(1, "does not follow from http to file");
    fetch(&home.url("/circle")).ends(1, "more than 10 times");
    assert_eq!(other.requests().len(), 2);
}

#[test]
fn pages_are_read_once_each_although_one_fails_at_first() {
    let web = Web::new(|number, request| {
        match (number, request.line.rsplit('=').next().unwrap().parse::<usize>().unwrap()) {
            (1, _) => answer(503, &[], ""),
            (_, 2) => answer(200, &["Link: <?p=0>; rel=\"first\""], "[{\"n\":2}]"),
            (_, page) => answer(
                200,
                &[&format!("Link: <?p={}>; rel=\"next\"", (page + 1) % 5 + page / 4 * 3)],
                format!("[{{\"n\":{page}}}]"),
            ),
        }
    });
    assert_eq!(fetch(&web.url("/list?p=0")).ends(0, "503"), numbered(0..3));
    assert_eq!(fetch(&web.url("/list?p=0 --max-pages 2")).ok(), numbered(0..2));
    assert_eq!(fetch(&web.url("/list?p=3")).ends(1, "in a circle"), numbered(3..5));
}

#[test]
fn polling_gives_only_what_has_changed_and_outlasts_a_failure() {
    let web = Web::new(|number, request| match (number, request.header("if-none-match")) {
        (0, "") => answer(200, &["ETag: \"0\""], numbered([0])),
        (2, _) => answer(404, &[], ""),
        (3, "\"0\"") => answer(200, &["ETag: \"1\""], numbered([1])),
        (_, "\"0\"" | "\"1\"") => answer(304, &[], ""),
        _ => answer(200, &[], numbered([9])),
    });
    let weir = Folder::new().launch(&format!("from {} --interval 10ms", web.url("/a.json")));
    wait_until(|| web.requests().len() > 6);
    assert_eq!(weir.stop().ends(0, "404"), numbered(0..2));
    fetch(&format!("{} --interval 10ms", Web::new(|_, _| answer(404, &[], "")).url("/")))
        .ends(1, "check the URL");
}

#[test]
fn a_live_answer_is_passed_on_as_it_comes_and_asked_for_again() {
    let (listener, port) = listener();
    let weir = Folder::new().launch(&format!("from http 127.0.0.1:{port} --follow"));
    for n in 0..2 {
        let mut stream = listener.accept().unwrap().0;
        std::io::Read::read_exact(&mut stream, &mut [0]).unwrap();
        write!(stream, "HTTP/1.1 200 OK\r\n\r\n{}", numbered([n])).unwrap();
        weir.prints(&numbered([n]));
    }
    assert_eq!(weir.stop().ends(0, "trying again"), numbered(0..2));
}

#[test]
fn https_verifies_the_server_and_shows_a_client_certificate() {
    let Some(server) = https_files(true) else { return };
    std::fs::write(server.path("a.json"), numbered(0..3)).unwrap();
    let (home, url) = (server.path(""), format!("https://127.0.0.1:{}/a.json", server.port));
    let get = |options: &str| fetch(&format!("{url} {}", options.replace('~', home.to_str().unwrap())));
    get("").ends(1, "--cacert");
    get("--cacert ~ca.pem").ends(1, "");
    assert_eq!(get("--cacert ~ca.pem --certfile ~client.pem --keyfile ~client.key").ok(), numbered(0..3));
    get("--cacert ~client.key").ends(1, "there is no certificate");
}

#[test]
fn the_media_type_gives_the_format_where_nothing_else_does() {
    let web = Web::new(|_, request| {
        let kind = if request.line.ends_with("plain") { "text/plain" } else { "text/CSV; charset=utf-8" };
        answer(200, &[&format!("Content-Type: {kind}")], "a,b\n1,2\n")
    });
    let read = |path| Folder::new().run(&format!("from {}", web.url(path))).ok();
    assert_eq!(read("/report"), "{\"a\":1,\"b\":2}\n");
    assert_eq!(read("/plain"), "{\"line\":\"a,b\"}\n{\"line\":\"1,2\"}\n");
}
