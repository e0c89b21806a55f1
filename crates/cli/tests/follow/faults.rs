//! Kills, damage, failing sinks and full disks.

use std::collections::HashSet;
use std::fs;
use std::time::Duration;

use rustix::process::Signal;

use crate::support::binary::Folder;
use crate::support::generate::seeds;
use crate::support::running::Running;
use crate::support::{numbered, parse_lines, wait_until};

/// Kills runs at random moments while `add` adds the events `0..count`, a few at a time, to what they follow.
/// Each must reach `out.json`, and a kill may repeat only what came since the last few ticks.
pub fn check_kills(
    folder: &Folder,
    rng: &mut fastrand::Rng,
    pipeline: &str,
    mut add: impl FnMut(usize) + Send,
) {
    const STEPS: usize = 60;
    let arrived = || -> Vec<usize> {
        let text = folder.read("out.json");
        parse_lines(&text[..text.rfind('\n').map_or(0, |at| at + 1)])
            .iter()
            .map(|event| event["n"].as_u64().unwrap() as usize)
            .collect()
    };
    let mut pauses = rng.fork();
    std::thread::scope(|scope| {
        let adding = scope.spawn(move || {
            for step in 0..STEPS {
                add(step);
                std::thread::sleep(Duration::from_millis(pauses.u64(..80)));
            }
        });
        while !adding.is_finished() {
            let running = folder.launch(pipeline);
            running.says("note: ");
            std::thread::sleep(Duration::from_millis(rng.u64(..500)));
            running.signal(Signal::KILL);
        }
    });
    let running = folder.launch(pipeline);
    running.says("note: ");
    wait_until(|| arrived().into_iter().collect::<HashSet<_>>().len() == STEPS * EVENTS_PER_STEP);
    running.stop().ends(0, "");
    let all = arrived();
    assert!(all.len() < 2 * STEPS * EVENTS_PER_STEP, "{} arrived", all.len());
    let running = folder.launch(pipeline);
    running.says("about 0 bytes to read");
    running.stop().ends(0, "");
    assert_eq!(arrived(), all);
}

pub const EVENTS_PER_STEP: usize = 50;

#[test]
fn a_damaged_object_is_rejected_and_the_others_are_read() {
    let folder = Folder::new();
    folder.write("in/a.json.gz", b"\x1f\x8b\x08\0\0\0\0\0\0\x03\xab");
    folder.write("in/b.zip", b"PK\x03\x04");
    folder.write("in/c.pcap", "this is no capture, though its name says so");
    folder.feed(&["to in/d.parquet"], numbered([1])).ok();
    ["a.json.gz", "b.zip", "c.pcap", "d.parquet"].iter().for_each(|name| folder.age(&format!("in/{name}")));
    let running = folder.follow("in");
    running.prints(&numbered([1]));
    folder.write("in/e.json", numbered([2]));
    running.prints(&numbered([2]));
    assert_eq!(running.stop().ends(3, "3 records rejected"), numbered(1..3));
    folder.write("in/f.json", numbered([3]));
    let running = folder.follow("in");
    running.prints(&numbered([3]));
    assert_eq!(running.stop().stdout, numbered([3]));
}

#[test]
fn what_a_killed_run_left_half_written_is_mended() {
    for (name, torn, says) in
        [("out.json", &b"{\"n\":"[..], "half line"), ("out.json.gz", b"\x1f\x8b\x08", "out.json.gz.1.cut")]
    {
        let (folder, pipeline) = (Folder::new(), format!("from a.json --follow | to {name}"));
        let holds = |n| folder.run(&format!("from {name}")).stdout.contains(&numbered([n]));
        folder.write("a.json", numbered([0]));
        let running = folder.launch(&pipeline);
        wait_until(|| holds(0));
        drop(running);
        folder.append(name, torn);
        folder.append("a.json", numbered([1]));
        let running = folder.launch(&pipeline);
        wait_until(|| holds(1));
        running.stop().ends(0, says);
        folder.run(&format!("from {name}")).ok();
    }
}

#[test]
fn a_failing_sink_moves_no_position() {
    let folder = Folder::new();
    folder.write("a.json", numbered(0..3));
    let pipeline = "from a.json --follow | to out/${n}.json";
    folder.write("out", "");
    folder.run(pipeline).ends(1, "cannot write out/0.json");
    fs::remove_file(folder.path("out")).unwrap();
    let _running = folder.launch(pipeline);
    wait_until(|| (0..3).all(|n| folder.read(&format!("out/{n}.json")) == numbered([n])));
}

#[test]
fn kills_lose_nothing_of_a_rotating_file() {
    for mut rng in seeds(1) {
        let folder = Folder::new();
        let pipeline = "from app.json --follow --interval 10ms | to out.json";
        let first = folder.launch(pipeline);
        first.says("following");
        drop(first);
        check_kills(&folder, &mut rng, pipeline, |step| {
            let lines = numbered(step * EVENTS_PER_STEP..(step + 1) * EVENTS_PER_STEP);
            [&lines[..77], &lines[77..]].iter().for_each(|part| folder.append("app.json", part));
            match step % 20 {
                6 => folder.rename("app.json", &format!("app.json.{step}")),
                13 => {
                    fs::copy(folder.path("app.json"), folder.path(&format!("app.json.{step}"))).unwrap();
                    folder.write("app.json", "");
                }
                _ => {}
            }
        });
    }
}

#[test]
fn a_full_disk_is_waited_out() {
    for (input, output) in
        [(numbered(0..2000), "out.json"), ("bad\n".repeat(200) + &numbered([1]), "rejects.json")]
    {
        let folder = Folder::new();
        folder.write("a.json", &input);
        fs::create_dir(folder.path("disk")).unwrap();
        crate::support::namespace::on_own_disk(&folder.path("disk"), "64k", || {
            folder.write("disk/ballast", vec![1; 56 << 10]);
            let arguments = ["--rejects", "disk/rejects.json", "from a.json --follow | to disk/out.json"];
            let running = Running::new(folder.start(&arguments));
            running.says(&format!("{output}: No space left"));
            fs::remove_file(folder.path("disk/ballast")).unwrap();
            let lines =
                || parse_lines(&(folder.read("disk/out.json") + &folder.read("disk/rejects.json"))).len();
            wait_until(|| {
                ["out.json", "rejects.json"]
                    .map(|name| folder.read(&format!("disk/{name}")).matches('\n').count())
                    .iter()
                    .sum::<usize>()
                    == input.lines().count()
            });
            running.stop().ends(0, "");
            assert_eq!(lines(), input.lines().count());
        });
    }
}
