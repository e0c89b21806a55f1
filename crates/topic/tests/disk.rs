//! Topics on disk, against a model and after damage.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use tempfile::TempDir;
use weir_api::{Fault, Identity, Start, TopicPattern};
use weir_topic::{Broker, Content, Delivery, Disk, Publisher, Request, Retention, Subscription};

const SMALL: Retention = Retention { size: 64 << 10, age: Duration::from_secs(3600), drops_unread: false };
const HEADER: usize = 28;

struct Fixture {
    folder: TempDir,
    disk: Disk,
}

fn request(pattern: &str, subscriber: Option<&str>) -> Request {
    Request {
        pattern: TopicPattern::new(pattern),
        subscriber: subscriber.map(|name| Identity { key: name.into(), name: format!("the {name}") }),
        start: Start::Stored,
        is_finite: subscriber.is_none(),
    }
}

fn add(publisher: &mut dyn Publisher, lines: &str) {
    publisher.append(&mut lines.as_bytes()).and_then(|()| publisher.sync()).unwrap();
}

/// Appends until there is no room. Returns what went in, and why no more does.
fn fill(publisher: &mut dyn Publisher) -> (String, String) {
    let lines: String = (0..20_000).map(|n| format!("{{\"n\":{n}}}\n")).collect();
    let mut rest = lines.as_bytes();
    let Err(Fault::Waiting(cause)) = publisher.append(&mut rest) else { panic!("it never became full") };
    (lines[..lines.len() - rest.len()].to_owned(), cause)
}

/// The lines that are there now, and the reasons for what is lost. All is delivered.
fn drain(subscription: &mut dyn Subscription) -> (String, Vec<String>) {
    let (mut text, mut losses) = (String::new(), Vec::new());
    loop {
        match subscription.next(Duration::ZERO) {
            Ok(Some(Delivery { content, ack, .. })) => {
                ack.deliver();
                match content {
                    Content::Lines(lines) => text.push_str(std::str::from_utf8(&lines).unwrap()),
                    Content::Lost { reason, .. } => losses.push(reason),
                }
            }
            Ok(None) | Err(Fault::Closed) => return (text, losses),
            Err(fault) => panic!("{fault}"),
        }
    }
}

impl Fixture {
    fn new() -> Self {
        // Syncs cost nothing in memory.
        let folder = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap();
        Self { disk: Disk::open(folder.path()).unwrap(), folder }
    }

    fn publisher(&self, retention: Retention) -> Box<dyn Publisher> {
        self.disk.publisher("t", retention).unwrap()
    }

    fn subscriber(&self, name: &str) -> Box<dyn Subscription> {
        self.disk.subscribe(request("t", Some(name)), &|_| 0).unwrap()
    }

    fn everything(&self) -> (String, Vec<String>) {
        drain(&mut *self.disk.subscribe(request("t", None), &|_| 0).unwrap())
    }

    fn segments(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.folder.path().join("topics/t")).unwrap();
        let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.retain(|path| path.extension().unwrap() == "log");
        paths.sort();
        paths
    }

    /// Makes a segment with a frame for each of [`FRAMES`].
    fn sample(&self) -> (PathBuf, Vec<u8>) {
        let mut publisher = self.publisher(SMALL);
        FRAMES.iter().for_each(|lines| add(&mut *publisher, lines));
        let path = self.segments().remove(0);
        (path.clone(), fs::read(path).unwrap())
    }
}

const FRAMES: [&str; 3] = ["{\"a\":1}\n", "{\"b\":2}\n{\"b\":3}\n", "{}\n"];

/// Where each of [`FRAMES`] ends.
static ENDS: LazyLock<Vec<usize>> =
    LazyLock::new(|| (1..=3).map(|count| count * HEADER + FRAMES[..count].concat().len()).collect());

#[test]
fn patterns_match_by_whole_parts() {
    let patterns = ["_", "*", "order", "order.*", "order.paid", "order.paid.*", "ord*"];
    for (topic, expected) in [
        ("order", "order order.*"),
        ("order.paid", "order.* order.paid order.paid.*"),
        ("order.paid.card", "order.* order.paid.*"),
        ("order.paid.", "order.* order.paid.*"),
        ("orders.paid", ""),
        ("Order", ""),
        ("ord*", "ord*"),
    ] {
        let matching: Vec<_> =
            patterns.into_iter().filter(|text| TopicPattern::new(text).matches(topic)).collect();
        assert_eq!(matching.join(" "), format!("_ * {expected}").trim_end(), "{topic}");
    }
}

#[test]
fn publishers_and_subscribers_that_come_and_go_agree_with_a_model() {
    const TOPICS: [&str; 3] = ["a", "a.b", "c"];
    const PATTERNS: [&str; 3] = ["*", "a.*", "c"];
    let rounds: u64 = std::env::var("WEIR_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    let mut waits = 0;
    for seed in 0..3 * rounds {
        let (mut rng, fixture) = (Rng::with_seed(seed), Fixture::new());
        let mut model: BTreeMap<&str, Vec<u8>> = TOPICS.map(|topic| (topic, Vec::new())).into();
        // For each subscriber and topic: the stored position, and how much of the model lies before it.
        let stored: [Mutex<HashMap<String, (u64, usize)>>; 3] = Default::default();
        let cursors =
            stored.each_ref().map(|own| move |topic: &str| own.lock().get(topic).map_or(0, |at| at.0));
        let subscribe = |who: usize| {
            let subscription =
                fixture.disk.subscribe(request(PATTERNS[who], Some(&who.to_string())), &cursors[who]);
            (subscription.unwrap(), stored[who].lock().clone(), Vec::new())
        };
        let mut subscribers = [0, 1, 2].map(subscribe);
        let publish = |which: usize| fixture.disk.publisher(TOPICS[which % 3], SMALL).unwrap();
        let mut publishers = [0, 1, 2, 3, 4, 5].map(publish);
        for step in 0..400 {
            let (which, who, is_ending) = (rng.usize(..6), rng.usize(..3), step >= 300);
            let (subscription, reached, acks) = &mut subscribers[who];
            match if is_ending { 5 + step % 4 } else { rng.usize(..11) } {
                0..4 => {
                    let longest = if rng.u8(..12) == 0 { 12_000 } else { 300 };
                    let line = |_| format!("{step}{}\n", "x".repeat(rng.usize(..longest)));
                    let lines: String = (0..1 + step % 9).map(line).collect();
                    let mut rest = lines.as_bytes();
                    match publishers[which].append(&mut rest) {
                        Err(Fault::Waiting(_)) => waits += 1,
                        other => other.unwrap(),
                    }
                    publishers[which].sync().unwrap();
                    model
                        .get_mut(TOPICS[which % 3])
                        .unwrap()
                        .extend(&lines.as_bytes()[..lines.len() - rest.len()]);
                }
                4 => publishers[which] = publish(which),
                5..8 => {
                    for _ in 0..if is_ending { 100 } else { 2 } {
                        let Some(delivery) = subscription.next(Duration::ZERO).unwrap() else { break };
                        let Content::Lines(lines) = delivery.content else { panic!("seed {seed}: a loss") };
                        let (position, seen) = reached.entry(delivery.topic.to_string()).or_default();
                        assert!(model[&*delivery.topic][*seen..].starts_with(&lines), "seed {seed}");
                        (*position, *seen) = (delivery.position, *seen + lines.len());
                        acks.push(delivery.ack);
                    }
                }
                8 | 9 => {
                    stored[who].lock().clone_from(reached);
                    acks.drain(..).for_each(weir_api::Ack::deliver);
                }
                _ => subscribers[who] = subscribe(who),
            }
        }
        for (pattern, (_, reached, _)) in PATTERNS.iter().zip(&subscribers) {
            for (topic, all) in &model {
                let expected = if TopicPattern::new(pattern).matches(topic) { all.len() } else { 0 };
                assert_eq!(reached.get(*topic).map_or(0, |at| at.1), expected, "seed {seed}");
            }
        }
        for topic in fixture.disk.status().unwrap() {
            assert!(topic.bytes <= SMALL.size + 12_100, "seed {seed}: {topic:?}");
        }
    }
    assert!(waits > 0, "no topic was ever full");
}

#[test]
fn a_segment_that_is_cut_at_any_byte_keeps_its_whole_frames_and_takes_more() {
    let fixture = Fixture::new();
    let (path, whole) = fixture.sample();
    for length in 0..=whole.len() {
        fs::write(&path, &whole[..length]).unwrap();
        let kept = FRAMES[..ENDS.partition_point(|&end| end <= length)].concat();
        assert_eq!(fixture.everything(), (kept.clone(), vec![]), "{length}");
        let mut publisher = fixture.publisher(SMALL);
        add(&mut *publisher, "{\"new\":1}\n");
        assert_eq!(publisher.warnings().len(), usize::from(length > 0 && !ENDS.contains(&length)));
        assert_eq!(fixture.everything(), (kept + "{\"new\":1}\n", vec![]), "{length}");
    }
}

#[test]
fn a_subscriber_that_had_read_past_a_cut_gets_what_comes_after_it() {
    for length in 0..ENDS[2] {
        let fixture = Fixture::new();
        let ((path, whole), mut subscriber) = (fixture.sample(), fixture.subscriber("s"));
        assert_eq!(drain(&mut *subscriber).0, FRAMES.concat());
        fs::write(path, &whole[..length]).unwrap();
        add(&mut *fixture.publisher(SMALL), "{\"new\":1}\n");
        assert_eq!(drain(&mut *subscriber), ("{\"new\":1}\n".into(), vec![]), "{length}");
    }
}

#[test]
fn a_changed_byte_costs_only_its_frame_and_is_reported() {
    let fixture = Fixture::new();
    let (path, whole) = fixture.sample();
    for at in 0..whole.len() {
        let mut damaged = whole.clone();
        damaged[at] ^= 0x10;
        fs::write(&path, damaged).unwrap();
        add(&mut *fixture.publisher(SMALL), "{\"new\":1}\n");
        let (mut kept, (text, losses)) = (FRAMES.to_vec(), fixture.everything());
        let lost = kept.remove(ENDS.partition_point(|&end| end <= at));
        assert_eq!(text, kept.concat() + "{\"new\":1}\n", "{at}");
        assert_eq!(losses.len(), 1, "{at}");
        assert!(
            losses[0].starts_with(&format!("{} bytes of the topic `t` are damaged", HEADER + lost.len()))
        );
    }
}

#[test]
fn a_long_damaged_range_and_missing_or_short_segments_are_passed_over() {
    let (fixture, roomy) = (Fixture::new(), Retention { size: 8 << 20, ..SMALL });
    let lines: String = (0..350_000).map(|n| format!("{n:09}\n")).collect();
    add(&mut *fixture.publisher(roomy), &lines);
    let paths = fixture.segments();
    let mut first = fs::read(&paths[0]).unwrap();
    first[100_000..800_000].fill(0);
    fs::write(&paths[0], &first).unwrap();
    fs::remove_file(&paths[1]).unwrap();
    fs::File::options().write(true).open(&paths[2]).unwrap().set_len(500_000).unwrap();
    let (text, losses) = fixture.everything();
    assert!(text.starts_with(&lines[..60_000]) && text.ends_with(&lines[lines.len() - 300_000..]));
    assert!(text.contains("000090000\n") && text.lines().is_sorted());
    assert_eq!(losses.iter().filter(|reason| reason.contains("deleted before they were read")).count(), 2);
    assert!(losses.iter().filter(|reason| reason.contains("damaged")).count() >= 3, "{losses:?}");
}

#[test]
fn a_full_topic_names_its_slowest_subscriber_and_loses_nothing() {
    let fixture = Fixture::new();
    let mut publisher = fixture.publisher(SMALL);
    let (kept, cause) = fill(&mut *publisher);
    assert_eq!(cause, "the topic `t` is full at 65536 bytes, and has no subscriber");
    let (mut quick, mut slow) = (fixture.subscriber("quick"), fixture.subscriber("slow"));
    assert!(kept.len() > 40_000 && drain(&mut *quick).0 == kept);
    let (more, cause) = fill(&mut *publisher);
    assert!(more.is_empty() && cause.contains("`the slow` has yet to read"), "{cause}");
    assert!(drain(&mut *slow).0 == kept);
    let (more, _) = fill(&mut *publisher);
    assert!(more.len() > 40_000 && drain(&mut *quick).0 == more);
    assert!(fixture.disk.forget("the slow").unwrap() && !fixture.disk.forget("the slow").unwrap());
    assert!(fill(&mut *publisher).0.len() > 40_000);
}

#[test]
fn old_events_go_only_once_they_are_read() {
    let (fixture, brief) = (Fixture::new(), Retention { age: Duration::from_secs(60), ..SMALL });
    let (mut subscriber, lines) = (fixture.subscriber("s"), "{}\n".repeat(10_000));
    add(&mut *fixture.publisher(brief), &lines);
    let long_ago = std::time::SystemTime::now() - Duration::from_secs(61);
    let segments = fixture.segments();
    segments[..2].iter().for_each(|path| fs::File::open(path).unwrap().set_modified(long_ago).unwrap());
    add(&mut *fixture.publisher(brief), "{}\n");
    assert_eq!(fixture.segments()[0], segments[0]);
    assert!(drain(&mut *subscriber).0 == lines + "{}\n");
    add(&mut *fixture.publisher(brief), "{}\n");
    assert_eq!(fixture.segments()[0], segments[2]);
}

#[test]
fn dropping_unread_events_is_told_to_both_ends() {
    let fixture = Fixture::new();
    let (mut publisher, mut subscriber) =
        (fixture.publisher(Retention { drops_unread: true, ..SMALL }), fixture.subscriber("s"));
    add(&mut *publisher, "{}\n");
    assert_eq!(drain(&mut *subscriber).0, "{}\n");
    add(&mut *publisher, &("{}\n".repeat(50_000) + "{\"last\":1}\n"));
    assert!(publisher.warnings()[0].message().contains("unread bytes of the topic `t`"));
    let (text, losses) = drain(&mut *subscriber);
    assert!(text.ends_with("{\"last\":1}\n") && text.len() < SMALL.size as usize);
    assert_eq!(losses, ["events of the topic `t` were deleted before they were read"]);
}

#[test]
fn a_topic_that_is_deleted_while_in_use_begins_again() {
    let fixture = Fixture::new();
    let (mut publisher, mut subscriber) = (fixture.publisher(SMALL), fixture.subscriber("s"));
    add(&mut *publisher, "{\"old\":1}\n");
    drain(&mut *subscriber);
    fs::remove_dir_all(fixture.folder.path().join("topics/t")).unwrap();
    add(&mut *publisher, "{}\n");
    assert_eq!(drain(&mut *subscriber).0, "{}\n");
}

#[test]
fn there_is_a_limit_on_topics() {
    let fixture = Fixture::new();
    (0..1000).for_each(|n| fs::create_dir_all(fixture.folder.path().join(format!("topics/{n}"))).unwrap());
    assert!(
        matches!(fixture.disk.publisher("t", SMALL), Err(Fault::Reject(reason)) if reason.contains("1000"))
    );
    assert!(fixture.disk.publisher("7", SMALL).is_ok());
}

#[test]
fn version_1_is_read_and_a_newer_one_is_refused() {
    let frame = |version: u8| {
        let mut frame = [&[0xff, b'w', b't', version][..], &5u64.to_le_bytes()].concat();
        frame.extend([3, 1, crc32fast::hash(b"{}\n")].into_iter().flat_map(u32::to_le_bytes));
        frame.extend(crc32fast::hash(&frame).to_le_bytes());
        [&frame, &b"{}\n"[..]].concat()
    };
    let fixture = Fixture::new();
    let (mut publisher, path) =
        (fixture.publisher(SMALL), fixture.folder.path().join("topics/t/00000000000000000005.log"));
    fs::write(&path, frame(1)).unwrap();
    assert_eq!(fixture.everything().0, "{}\n");
    fs::write(&path, frame(2)).unwrap();
    assert!(publisher.append(&mut &b"{}\n"[..]).unwrap_err().to_string().contains("needs a newer weir"));
    assert_eq!(fs::read(path).unwrap(), frame(2));
}
