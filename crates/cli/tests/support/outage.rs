//! What a connector owes its user when its server is restarted, and when weir is killed.

use std::collections::BTreeSet;
use std::io::Write;
use std::ops::Range;
use std::time::Duration;

use rustix::process::Signal;

use super::binary::Folder;
use super::{numbered, parse_lines, wait_for};

/// How many events are added at each step.
const STEP: usize = 400;
/// Brokers take seconds to notice that a client is gone.
const PATIENCE: Duration = Duration::from_secs(120);

/// Stops the server, calls its argument, and starts the server again with what it had stored.
pub type Restart<'r> = &'r dyn Fn(&dyn Fn());

/// `put` gives the server a message for each line, through a client other than weir.
pub fn check_source(source: &str, restart: Restart, put: &dyn Fn(&str)) {
    check_leased_source(source, None, restart, put);
}

/// What a killed run held comes again only after the `lease`.
pub fn check_leased_source(source: &str, lease: Option<Duration>, restart: Restart, put: &dyn Fn(&str)) {
    let folder = Folder::new();
    let pipeline = format!("{source} | to file out.json");
    let arrived = || {
        let text = folder.read("out.json");
        text[..text.rfind('\n').map_or(0, |end| end + 1)].to_owned()
    };
    let add = |numbers| put(&numbered(numbers));
    let interrupt = |numbers| {
        add(numbers);
        restart(&|| {});
    };
    check(&folder, &pipeline, STEP, &add, &interrupt, &arrived);
    if let Some(lease) = lease {
        std::thread::sleep(lease + Duration::from_millis(200));
        folder.run(&format!("{source} --exit")).ok();
    }
    // All is acknowledged, so only what is new comes again.
    folder.write("out.json", "");
    let running = folder.launch(&pipeline);
    put(&numbered([0]));
    wait_for(PATIENCE, || !arrived().is_empty());
    running.stop().ends(0, "");
    assert_eq!(arrived(), numbered([0]));
}

/// `delivered` returns all that the server has been given so far, through a client other than weir.
pub fn check_sink(sink: &str, restart: Restart, delivered: &dyn Fn() -> String) {
    check_slow_sink(sink, STEP, restart, delivered);
}

/// With only `count` events at each step.
pub fn check_slow_sink(sink: &str, count: usize, restart: Restart, delivered: &dyn Fn() -> String) {
    let folder = Folder::new();
    folder.write("in.json", "");
    let add = |numbers| {
        let mut file = std::fs::File::options().append(true).open(folder.path("in.json")).unwrap();
        file.write_all(numbered(numbers).as_bytes()).unwrap();
    };
    let interrupt = |numbers: Range<usize>| {
        restart(&|| {
            add(numbers.clone());
            std::thread::sleep(Duration::from_millis(500));
        })
    };
    check(
        &folder,
        &format!("from in.json --follow --interval 20ms | {sink}"),
        count,
        &add,
        &interrupt,
        delivered,
    );
}

/// `interrupt` restarts the server, and adds the given numbers just before that or meanwhile.
fn check(
    folder: &Folder,
    pipeline: &str,
    count: usize,
    add: &dyn Fn(Range<usize>),
    interrupt: &dyn Fn(Range<usize>),
    arrived: &dyn Fn() -> String,
) {
    let step = |index: usize| index * count..(index + 1) * count;
    let has_all = |steps: &[usize]| {
        let mut missing: BTreeSet<_> = steps.iter().flat_map(|&index| step(index)).collect();
        wait_for(PATIENCE, || {
            for event in parse_lines(&arrived()) {
                missing.remove(&(event["n"].as_u64().unwrap() as usize));
            }
            std::thread::sleep(Duration::from_millis(50));
            missing.is_empty()
        });
    };
    let mut running = folder.launch(pipeline);
    add(step(0));
    has_all(&[0]);
    add(step(1));
    interrupt(step(2));
    add(step(3));
    has_all(&[1, 2, 3]);
    for (index, pause) in [(4, 0), (5, 60)] {
        add(step(index));
        std::thread::sleep(Duration::from_millis(pause));
        running.signal(Signal::KILL);
        running.wait();
        running = folder.launch(pipeline);
        has_all(&[index]);
    }
    add(step(6));
    has_all(&[0, 1, 2, 3, 4, 5, 6]);
    running.stop().ends(0, "");
}

/// The event between two others is longer than `limit`, and must be rejected alone, for this reason.
pub fn check_oversized(sink: &str, limit: usize, reason: &str, delivered: &dyn Fn() -> String) {
    let folder = Folder::new();
    folder.write("in.json", format!("{{\"n\":0}}\n{{\"long\":\"{}\"}}\n{{\"n\":1}}\n", "x".repeat(limit)));
    let pipeline = format!("from in.json | {sink}");
    folder.feed(&["--rejects", "rejects.json", &pipeline], "").ends(0, "1 record rejected");
    let letter = &parse_lines(&folder.read("rejects.json"))[0];
    assert!(letter["reason"].as_str().unwrap().contains(reason), "{}", letter["reason"]);
    // What was in flight beside it may be repeated.
    let arrived = delivered();
    assert_eq!(arrived.lines().collect::<BTreeSet<_>>(), numbered(0..2).lines().collect());
}

/// Makes a `delivered` for [`check_sink`] of a client that takes away what it reads.
pub fn gathering(take: &dyn Fn() -> String) -> impl Fn() -> String {
    let all = std::cell::RefCell::new(String::new());
    move || {
        all.borrow_mut().push_str(&take());
        all.borrow().clone()
    }
}
