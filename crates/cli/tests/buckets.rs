//! `s3`, `gcs` and `azure-blob`. MinIO stands in for Google's XML interface, and a scripted server for its tokens.

use crate::support::binary::{AWS_KEYS, Exit, Folder};
use crate::support::clouds::{Cloud, connection_string, s3_query};
use crate::support::contract::{Contract, events};
use crate::support::proxy::{Proxy, Trouble};
use crate::support::services::{AZURITE_KEYS, MINIO_KEYS, start_minio};
use crate::support::web::{Web, answer};
use crate::support::{numbered, wait_until};

fn run_with(folder: &Folder, variables: &[(&str, &str)], pipeline: &str) -> Exit {
    Exit::of(
        folder
            .command(env!("CARGO_BIN_EXE_weir"), &[pipeline])
            .env_remove(AWS_KEYS[0].0)
            .env_remove(AWS_KEYS[1].0)
            .envs(variables.iter().copied())
            .spawn()
            .unwrap(),
    )
}

/// Takes a source and a sink through every trouble. `location` gets a port and a credential.
fn check_contracts(
    cloud: &Cloud,
    bucket: &str,
    credential: Option<&str>,
    location: &dyn Fn(u16, &str) -> String,
) {
    let (port, take) = (cloud.server.port, || cloud.ask(&format!("take({bucket})")));
    let source = |port, credential: &str| format!("from {} --timeout 3s", location(port, credential));
    let contract = Contract {
        port,
        pipeline: &source,
        credential,
        delivered: None,
        speaks_http: true,
        survives_cuts: true,
        times_out: true,
        messaging: None,
    };
    cloud.ask(&format!("put('events.json', {:?}, {bucket})", events()));
    contract.check();
    take();
    let sink =
        |port, credential: &str| format!("from events.json | to {} --timeout 3s", location(port, credential));
    Contract { pipeline: &sink, delivered: Some(&take), ..contract }.check();
}

#[test]
fn s3_keeps_the_contract() {
    let Some(cloud) = Cloud::s3() else { return };
    check_contracts(&cloud, "", Some(MINIO_KEYS.1), &|port, secret| {
        format!("s3://logs/events.json{}", s3_query(port, secret))
    });
}

#[test]
fn gcs_keeps_the_contract() {
    let Some(cloud) = Cloud::s3() else { return };
    cloud.ask("bucket('open', True)");
    check_contracts(&cloud, "'open'", None, &|port, _| {
        format!("gcs gs://open/events.json?scheme=http&endpoint_override=127.0.0.1:{port}")
    });
}

#[test]
fn azure_keeps_the_contract() {
    let Some(cloud) = Cloud::azure() else { return };
    let location = |port, key: &str| {
        format!("az://logs/events.json --connection-string '{}'", connection_string(port, key))
    };
    check_contracts(&cloud, "", Some(AZURITE_KEYS.1), &location);
}

#[test]
fn the_release_posts_examples_run() {
    let (Some(cloud), folder) = (Cloud::s3(), Folder::new()) else { return };
    let (port, endpoint) = (cloud.server.port, format!("http://127.0.0.1:{}", cloud.server.port));
    let public = [("AWS_ENDPOINT_URL", &*endpoint), ("STORAGE_EMULATOR_HOST", &endpoint)];
    let signed = [public[0], ("AWS_ACCESS_KEY_ID", MINIO_KEYS.0), ("AWS_SECRET_ACCESS_KEY", MINIO_KEYS.1)];
    cloud.ask("[bucket(name, name != 'mybucket') for name in 'bucket dataforgood-fb-data humor-detection-pds mybucket examplebucket'.split()]");
    cloud.ask(r#"[put(key, '{"n":1}', name) for name, key in [('bucket', 'mystuff/file.json'), ('bucket', 'path/to/file'), ('examplebucket', 'test.json')]]"#);
    assert_eq!(run_with(&folder, &signed, "from s3 s3://bucket/mystuff/file.json").ok(), numbered([1]));

    let key = "csv/month=2019-06/country=VGB/type=children_under_five/VGB_children_under_five.csv.gz";
    cloud.ask(&format!("put('{key}', gzip.compress(b'n,m\\n1,2\\n'), 'dataforgood-fb-data')"));
    let pipeline = format!("load s3 dataforgood-fb-data/{key}\n| decompress gzip\n| read csv");
    assert_eq!(run_with(&folder, &public, &pipeline).ok(), "{\"n\":1,\"m\":2}\n");

    cloud.ask(r"put('a.csv', 'q,label\nwhy,1\nwhat, me,0,1\nhow,0\n', 'humor-detection-pds')");
    let rows =
        run_with(&folder, &public, "from s3 humor-detection-pds/a.csv read csv").ends(3, "1 record rejected");
    assert_eq!(rows, "{\"q\":\"why\",\"label\":1}\n{\"q\":\"how\",\"label\":0}\n");

    folder.feed(&["import"], numbered(0..3)).ok();
    run_with(&folder, &signed, "export | to s3 s3://mybucket/folder/ok.json").ok();
    assert_eq!(cloud.ask("get('folder/ok.json', 'mybucket').decode()"), numbered(0..3));
    let elsewhere = format!("from s3 s3://examplebucket/test.json?endpoint_override=http://127.0.0.1:{port}");
    assert_eq!(run_with(&folder, &[], &elsewhere).ok(), numbered([1]));

    assert_eq!(run_with(&folder, &public, "from gcs gs://bucket/path/to/file").ok(), numbered([1]));
    run_with(&folder, &public, "export | to gcs gs://bucket/path/to/file").ok();
    assert_eq!(cloud.ask("get('path/to/file', 'bucket').decode()"), numbered(0..3));
}

#[test]
fn an_endpoint_with_no_scheme_is_reached_over_tls() {
    let (Some(server), folder) = (start_minio(true), Folder::new()) else { return };
    let authority = server.path("ca.pem").display().to_string();
    let variables = [
        ("AWS_ACCESS_KEY_ID", MINIO_KEYS.0),
        ("AWS_SECRET_ACCESS_KEY", MINIO_KEYS.1),
        ("SSL_CERT_FILE", &authority),
    ];
    let location = format!("s3://examplebucket/test.json?endpoint_override=127.0.0.1:{}", server.port);
    folder.write("in.json", numbered(0..3));
    run_with(&folder, &variables, &format!("from in.json | to s3 {location}&allow_bucket_creation=true"))
        .ends(0, "");
    let example = format!("from s3 {location}");
    assert_eq!(run_with(&folder, &variables, &example).ok(), numbered(0..3));
    run_with(&folder, &variables[..2], &example).ends(1, "certificate");
}

#[test]
fn patterns_prefixes_and_pages_are_read_in_order() {
    let (Some(cloud), folder) = (Cloud::s3(), Folder::new()) else { return };
    let query = s3_query(cloud.server.port, MINIO_KEYS.1);
    let read = |key: &str| folder.run(&format!("from 's3://logs/{key}{query}'"));
    ["a/0.json", "a/1 +%20é#.json", "a/b/2.json", "ab.json"]
        .iter()
        .enumerate()
        .for_each(|(n, key)| cloud.put(key, &numbered([n])));
    cloud.put("a/folder/", "");
    for (key, expected) in [
        ("a/*.json", &[0, 1][..]),
        ("a/**", &[0, 1, 2]),
        ("a", &[0, 1, 2]),
        ("**/[2a]*.json", &[2, 3]),
        ("a/?.json", &[0]),
        ("a/1 +%20é#.json", &[1]),
        ("", &[0, 1, 2, 3]),
    ] {
        assert_eq!(read(key).ok(), numbered(expected.iter().copied()), "{key}");
    }
    read("a/0.jsn").ends(1, "there is no object at s3://logs/a/0.jsn");
    folder.run(&format!("from s3://nowhere/a.json{query}")).ends(1, "NoSuchBucket");
    folder.run(&format!("from s3://logs/a.json{query} --anonymous")).ends(1, "no credentials were sent");
    folder.run("from s3://logs/a.json?regoin=x").ends(2, "did you mean `region`?");

    folder.feed(&[&format!("to s3://logs/many/${{n + 10000}}.json{query}")], numbered(0..1010)).ok();
    assert_eq!(read("many/").ok(), numbered(0..1010));
}

#[test]
fn events_choose_only_a_part_of_the_key() {
    let (Some(cloud), folder) = (Cloud::s3(), Folder::new()) else { return };
    let pipeline = format!("to s3://logs/by/${{host}}/x.csv{}", s3_query(cloud.server.port, MINIO_KEYS.1));
    let long = format!("{{\"host\":\"{}\"}}", "x".repeat(2000));
    folder.feed(&[&pipeline], format!(r#"{{"host":"../a?b=c"}} {{"host":"d"}} {long}"#)).ends(3, "too long");
    assert_eq!(cloud.ask("names()"), r#"["by/%2E.%2Fa?b=c/x.csv","by/d/x.csv"]"#);
    folder.run("to s3://${bucket}/x.json").ends(2, "names no bucket");
    folder.run("to s3://logs-${n}/x.json").ends(2, "names no bucket");
}

#[test]
fn a_large_object_goes_up_in_parts_and_down_in_ranges_through_cuts() {
    let (Some(cloud), folder) = (Cloud::s3(), Folder::new()) else { return };
    let mut bytes = vec![0; 26 << 20];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    folder.write("in.bin", &bytes);
    let through_cut = |pipeline: &dyn Fn(String) -> String| {
        let proxy = Proxy::new(cloud.server.port, Trouble::Cut(5 << 20));
        folder
            .run(&pipeline(format!("s3://logs/big{}", s3_query(proxy.port, MINIO_KEYS.1))))
            .ends(0, "trying again");
    };
    through_cut(&|object| format!("load in.bin | save {object}"));
    assert!(cloud.ask("s3.head_object(Bucket='logs', Key='big')['ETag']").ends_with("-4\""));
    through_cut(&|object| format!("load {object} | save out.bin"));
    assert!(std::fs::read(folder.path("out.bin")).unwrap() == bytes);

    let failing = format!(
        "load in.bin /proc/self/mem | save s3://logs/big{}",
        s3_query(cloud.server.port, MINIO_KEYS.1)
    );
    folder.run(&failing).ends(1, "/proc/self/mem");
    assert_eq!(
        cloud.ask(
            "[len(get('big')), s3.list_multipart_uploads(Bucket='logs', Prefix='big').get('Uploads', [])]"
        ),
        "[27262976,[]]"
    );
}

#[test]
fn objects_roll_by_size_and_age_and_replace_nothing() {
    let (Some(cloud), folder) = (Cloud::s3(), Folder::new()) else { return };
    let target = format!("s3://logs/out.json{}", s3_query(cloud.server.port, MINIO_KEYS.1));
    (0..2).for_each(|_| _ = folder.feed(&[&format!("to {target} --max-size 16")], numbered(0..5)).ok());
    assert_eq!((cloud.ask("len(names())"), cloud.ask("take()")), ("6".into(), numbered(0..5).repeat(2)));

    folder.write("log.json", numbered(0..2));
    let running = folder.launch(&format!("from log.json --follow | to {target} --max-age 1h"));
    running.says("following");
    let peek = folder.launch("from log.json --follow");
    peek.prints(&numbered(0..2));
    running.signal(rustix::process::Signal::KILL);
    running.wait();
    assert_eq!(cloud.ask("take()"), "");
    // Nothing was acknowledged, so it comes again.
    let running = folder.launch(&format!("from log.json --follow | to {target} --max-age 1h"));
    running.says("from the beginning");
    drop(running);
    let running = folder.launch(&format!("from log.json --follow | to {target} --max-age 100ms"));
    wait_until(|| cloud.ask("len(names())") == "1");
    running.stop().ends(0, "");
    assert_eq!(cloud.ask("take()"), numbered(0..2));
}

#[test]
fn aws_profiles_are_read_and_a_bucket_is_made_on_request() {
    let (Some(cloud), folder) = (Cloud::s3(), Folder::new()) else { return };
    let (endpoint, (id, secret)) = (format!("http://127.0.0.1:{}", cloud.server.port), MINIO_KEYS);
    folder.write(
        ".aws/credentials",
        format!("[work]\naws_access_key_id = {id}\naws_secret_access_key = {secret}\n"),
    );
    folder.write("a.json", numbered([1]));
    let run = |profile, pipeline| {
        run_with(&folder, &[("AWS_ENDPOINT_URL", &endpoint), ("AWS_PROFILE", profile)], pipeline)
    };
    run("work", "from a.json | to s3://fresh/a.json").ends(1, "NoSuchBucket");
    run("work", "from a.json | to s3://fresh/a.json?allow_bucket_creation=true").ok();
    assert_eq!(run("work", "from s3://fresh/a.json").ok(), numbered([1]));
    run("play", "from s3://fresh/a.json").ends(1, "cannot get credentials");
}

const OBJECT: [&str; 2] = ["ETag: \"1\"", "Last-Modified: Sat, 31 Jan 2026 12:00:00 GMT"];

#[test]
fn the_buckets_region_is_learnt_from_the_server() {
    let web = Web::new(|_, request| match request.header("authorization").contains("/eu-north-1/s3/") {
        true => answer(200, &OBJECT, numbered([1])),
        false => answer(301, &["x-amz-bucket-region: eu-north-1"], ""),
    });
    assert_eq!(
        Folder::new().run(&format!("from s3://logs/a.json{}", s3_query(web.port, "secret"))).ok(),
        numbered([1])
    );
}

#[test]
fn an_object_that_changes_during_a_broken_download_is_an_error() {
    let web = Web::new(|_, request| match request.header("if-match") {
        "" => answer(200, &OBJECT, numbered(0..9000)).into_iter().take(20_000).collect(),
        _ => answer(412, &[], ""),
    });
    Folder::new()
        .run(&format!("from s3://logs/a.json{} | to a.json", s3_query(web.port, "secret")))
        .ends(1, "changed or deleted");
}

#[test]
fn google_gets_its_token_from_the_machine_or_a_key() {
    let web = Web::new(|_, request| match request.header("authorization") {
        _ if request.line.contains("/computeMetadata/") => {
            answer(200, &[], r#"{"access_token":"machine","expires_in":3600,"token_type":"Bearer"}"#)
        }
        "Bearer machine" => answer(200, &OBJECT, numbered([1])),
        signed if signed.matches('.').count() == 2 => answer(200, &OBJECT, numbered([2])),
        _ => answer(401, &[], ""),
    });
    let (folder, host) = (Folder::new(), format!("127.0.0.1:{}", web.port));
    let pipeline = format!("from gs://logs/a.json?endpoint_override={host}&scheme=http");
    assert_eq!(
        run_with(&folder, &[("GCE_METADATA_HOST", &host), ("GCE_METADATA_IP", &host)], &pipeline).ok(),
        numbered([1])
    );
    folder.run(&pipeline).ends(1, "GOOGLE_APPLICATION_CREDENTIALS");

    let script = "from cryptography.hazmat.primitives import serialization as s
from cryptography.hazmat.primitives.asymmetric import rsa
import json
key = rsa.generate_private_key(65537, 2048).private_bytes(s.Encoding.PEM, s.PrivateFormat.PKCS8, s.NoEncryption())
print(json.dumps({'type': 'service_account', 'private_key': key.decode(), 'private_key_id': '1', 'client_email': 'a@example.test'}))";
    let Some(mut python) = crate::support::services::python(script) else { return };
    folder.write("key.json", python.output().unwrap().stdout);
    assert_eq!(
        run_with(&folder, &[("GOOGLE_APPLICATION_CREDENTIALS", "key.json")], &pipeline).ok(),
        numbered([2])
    );
}

#[test]
fn azure_takes_each_kind_of_credential() {
    let (Some(cloud), folder, (account, key)) = (Cloud::azure(), Folder::new(), AZURITE_KEYS) else { return };
    let (port, sas) = (cloud.server.port, cloud.ask("sas()"));
    let (text, endpoint) = (connection_string(port, key), format!("http://127.0.0.1:{port}/{account}"));
    cloud.put("resourceId=/A B/x.json", &numbered([1]));
    let blobs = "from az://logs/resourceId=/**";
    for (variables, pipeline) in [
        (vec![("AZURE_STORAGE_CONNECTION_STRING", &*text)], blobs.to_owned()),
        (
            vec![
                ("AZURE_STORAGE_ENDPOINT", &endpoint),
                ("AZURE_STORAGE_ACCOUNT", account),
                ("AZURE_STORAGE_KEY", key),
            ],
            blobs.to_owned(),
        ),
        (vec![], format!("{blobs}?endpoint_override={endpoint} --account {account} --account-key {key}")),
        (vec![], format!("{blobs}?endpoint_override={endpoint} --sas {sas}")),
        (vec![], format!("{blobs}?{sas}&endpoint_override={endpoint}")),
        (
            vec![],
            format!("{blobs} --connection-string 'BlobEndpoint={endpoint};SharedAccessSignature={sas}'"),
        ),
    ] {
        assert_eq!(run_with(&folder, &variables, &pipeline).ok(), numbered([1]), "{pipeline}");
    }
    folder.run(&format!("{blobs}?endpoint_override={endpoint}")).ends(1, "no credentials were sent");

    folder.write("in.bin", vec![7; 9 << 20]);
    folder.run(&format!("load in.bin | save az://logs/big --connection-string '{text}'")).ok();
    assert_eq!(
        cloud.ask("[block.size for block in logs.get_blob_client('big').get_block_list()[0]]"),
        "[8388608,1048576]"
    );
}

#[test]
fn a_name_that_cannot_be_read_stops_no_other() {
    let (Some(cloud), folder) = (Cloud::azure(), Folder::new()) else { return };
    let key = connection_string(cloud.server.port, AZURITE_KEYS.1);
    let read = |path: &str| folder.run(&format!("from az://logs/{path} --connection-string '{key}'"));
    ["d/[1].json", "d//odd.json", "d/a\tb.txt"].iter().for_each(|name| cloud.put(name, &numbered([1])));
    assert_eq!([read("d/*.json").ok(), read("d/[1].json").ok()], [numbered([1]), numbered([1])]);
    assert_eq!(read("d").ends(3, "d//odd.json"), numbered([1]));
    let mistake = folder.run("from az://logs/d --acount-key hunter2hunter2");
    assert!(mistake.status == 2 && !mistake.stderr.contains("hunter2"), "{}", mistake.stderr);
}

#[test]
fn azure_gets_a_token_for_a_service_principal() {
    let web = Web::new(|_, request| match request.header("authorization") {
        _ if request.text().contains("client_secret=right") => {
            answer(200, &[], r#"{"access_token":"entra","expires_in":3600}"#)
        }
        "Bearer entra" => answer(200, &OBJECT, numbered([1])),
        _ => answer(401, &[], ""),
    });
    let run = |secret| {
        let (host, account) = (web.url(""), web.url("/account"));
        let variables = [
            ("AZURE_AUTHORITY_HOST", &*host),
            ("AZURE_STORAGE_ENDPOINT", &account),
            ("AZURE_TENANT_ID", "tenant"),
            ("AZURE_CLIENT_ID", "client"),
            ("AZURE_CLIENT_SECRET", secret),
        ];
        run_with(&Folder::new(), &variables, "from az://logs/a.json")
    };
    assert_eq!(run("right").ok(), numbered([1]));
    run("wrong").ends(1, "cannot get credentials");
}
