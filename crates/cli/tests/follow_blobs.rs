//! Following buckets, and Azure's flow logs as they grow.

use std::ops::Range;

use crate::follow::faults::{EVENTS_PER_STEP, check_kills};
use crate::support::binary::Folder;
use crate::support::clouds::{Cloud, connection_string, s3_query};
use crate::support::generate::seeds;
use crate::support::services::{AZURITE_KEYS, MINIO_KEYS};
use crate::support::web::{Web, answer};
use crate::support::{numbered, wait_until};

/// A record whose tuples have these source ports.
fn record(ports: Range<usize>) -> String {
    let tuples: Vec<_> =
        ports.map(|port| format!("1700000000,192.0.2.1,10.0.0.4,{port},443,T,I,A,B,,,,")).collect();
    let flows = format!(r#"[{{"rule":"web","flows":[{{"mac":"000D3A000001","flowTuples":{tuples:?}}}]}}]"#);
    format!(
        r#"{{"time":"2023-11-14T22:14:00Z","category":"NetworkSecurityGroupFlowEvent","properties":{{"Version":2,"flows":{flows}}}}}"#
    )
}

#[test]
fn kills_lose_no_tuple_of_growing_blobs() {
    for mut rng in seeds(1) {
        let (Some(cloud), folder) = (Cloud::azure(), Folder::new()) else { return };
        let pipeline = format!(
            "from az://logs/** --follow --interval 10ms --connection-string '{}' read azure-flow-logs | select n = src_port | to out.json",
            connection_string(cloud.server.port, AZURITE_KEYS.1)
        );
        check_kills(&folder, &mut rng, &pipeline, |step| {
            let record = record(step * EVENTS_PER_STEP..(step + 1) * EVENTS_PER_STEP);
            cloud.ask(&format!("grow('h={}/mac={}/PT1H.json', {record:?})", step / 30, step % 2));
        });
    }
}

/// A scripted server, since it can say exactly what was asked for.
#[test]
fn only_the_new_bytes_of_a_flow_log_are_fetched() {
    let count = std::sync::Arc::new(std::sync::atomic::AtomicUsize::new(1));
    let (records, blob) = (count.clone(), |count: usize| {
        format!(
            "{{\"records\":[{}]}}\n",
            (0..count).map(|n| record(100 * n..100 * n + 100)).collect::<Vec<_>>().join(",")
        )
    });
    let web = Web::new(move |_, request| {
        let count = records.load(std::sync::atomic::Ordering::SeqCst);
        let (blob, tag) = (blob(count), format!("ETag: \"{count}\""));
        let start = request
            .header("range")
            .trim_matches(|letter: char| !letter.is_ascii_digit())
            .parse()
            .unwrap_or(0);
        let range = format!("Content-Range: bytes {start}-{}/{}", blob.len() - 1, blob.len());
        answer(
            if start > 0 { 206 } else { 200 },
            &[&tag, "Last-Modified: Sat, 31 Jan 2026 12:00:00 GMT", &range],
            &blob[start..],
        )
    });
    let (folder, key) = (Folder::new(), connection_string(web.port, AZURITE_KEYS.1));
    let pipeline = format!(
        "from az://logs/PT1H.json --follow --interval 5ms --connection-string '{key}' | select n = src_port"
    );
    for first in [0, 2] {
        let running = folder.launch(&pipeline);
        for record in first..first + 2 {
            count.store(record + 1, std::sync::atomic::Ordering::SeqCst);
            running.prints(&numbered([100 * record + 99]));
        }
        let polls = web.requests().len();
        wait_until(|| web.requests().len() > polls + 3);
        assert_eq!(running.stop().ends(0, ""), numbered(100 * first..100 * first + 200));
    }
    let downloads = web.requests().into_iter().filter(|request| request.line.starts_with("GET"));
    let expected = (1..4).map(|count| format!("bytes={}-", blob(count).len() - "]}\n".len() - 256));
    assert!(
        downloads
            .map(|request| request.header("range").to_owned())
            .eq([String::new()].into_iter().chain(expected))
    );
}

#[test]
fn an_append_blob_is_followed() {
    let (Some(cloud), folder) = (Cloud::azure(), Folder::new()) else { return };
    let key = connection_string(cloud.server.port, AZURITE_KEYS.1);
    cloud.ask("logs.get_blob_client('a.csv').create_append_blob()");
    let running = folder
        .launch(&format!("from az://logs --follow --interval 10ms --connection-string '{key}' | select n"));
    for (n, part) in [(1, "m,n\\n0,1\\n0,"), (2, "2\\n")] {
        cloud.ask(&format!("logs.get_blob_client('a.csv').append_block('{part}')"));
        running.prints(&numbered([n]));
    }
    assert_eq!(running.stop().ends(0, ""), numbered(1..3));
}

#[test]
fn new_late_and_replaced_objects_are_each_read_once() {
    let (Some(cloud), folder) = (Cloud::s3(), Folder::new()) else { return };
    let pipeline = format!(
        "from s3://logs/*.json{} --follow --interval 10ms",
        s3_query(cloud.server.port, MINIO_KEYS.1)
    );
    for steps in
        [[("m.json", 1), ("z.json", 2), ("a.json", 3)], [("m.json", 4), ("b.json", 5), ("z.json", 66)]]
    {
        let running = folder.launch(&pipeline);
        for (key, n) in steps {
            cloud.put(key, numbered([n]).trim_end());
            running.prints(&numbered([n]));
        }
        assert_eq!(running.stop().ends(0, ""), numbered(steps.map(|(_, n)| n)));
    }
}
