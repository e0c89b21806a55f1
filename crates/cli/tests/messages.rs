//! Sinks that take each event as a message.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use weir_api::{Diagnostic, Fault, Limits, Message, Outcome, Refusal, Sink, Target, bodies};
use weir_engine::Report;

use crate::support::generate::seeds;
use crate::support::mocks::{Answers, assert_complete, brisk, poured, run_between, script};
use crate::support::parse_lines;

/// Gets the number of the attempt and its messages.
type Answer = fn(usize, &[&[u8]]) -> Result<Vec<Refusal>, Fault>;

struct Broker {
    answer: Answer,
    age: Duration,
    attempts: Arc<Mutex<Vec<String>>>,
}

impl Sink for Broker {
    fn limits(&self) -> Limits {
        Limits { messages: 4, bytes: 10, age: self.age, largest: 10 }
    }

    fn send(&self, messages: &[Message]) -> Result<Vec<Refusal>, Fault> {
        let messages = &bodies(messages);
        let mut attempts = self.attempts.lock();
        attempts.push(String::from_utf8(messages.join(&b' ')).unwrap());
        (self.answer)(attempts.len() - 1, messages)
    }
}

/// Sends each word, and returns the attempts that were made.
fn send(words: &str, answer: Answer) -> (Vec<String>, Report) {
    let attempts = Arc::<Mutex<_>>::default();
    let target =
        Target::Messages(Box::new(Broker { answer, age: Duration::ZERO, attempts: attempts.clone() }));
    let source = poured(words.replace(' ', "\n") + "\n");
    let report = run_between(source, "from mock read lines | to mock write lines", target, brisk());
    (attempts.lock().clone(), report)
}

fn busy() -> Fault {
    Fault::Retry { cause: "busy".into(), after: None }
}

#[test]
fn batches_keep_to_both_limits_and_a_message_that_is_too_long_is_rejected() {
    let (attempts, report) = send("a b c d eeeeee fffff much-too-long g", |_, _| Ok(Vec::new()));
    assert_complete(&report);
    assert_eq!((attempts.join("|").as_str(), report.rejected), ("a b c d|eeeeee|fffff g", 1));
}

#[test]
fn only_what_may_be_tried_again_is() {
    let (attempts, report) = send("a b c d", |attempt, _| match attempt {
        0 => Err(busy()),
        1 => Ok([(3, busy()), (0, Fault::Reject("no".into())), (1, busy())]
            .map(|(index, fault)| Refusal { index, fault })
            .into()),
        _ => Ok(Vec::new()),
    });
    assert_complete(&report);
    assert_eq!(attempts, ["a b c d", "a b c d", "b d"]);
    assert_eq!((report.stages[1].passed, report.stages[1].rejected), (3, 1));
}

#[test]
fn a_batch_that_is_refused_whole_is_halved_down_to_the_bad_message() {
    let (attempts, report) = send("a b ! d", |_, messages| match messages.contains(&&b"!"[..]) {
        true => Err(Fault::Reject("malformed".into())),
        false => Ok(Vec::new()),
    });
    assert_eq!((attempts.join("|").as_str(), report.rejected), ("a b ! d|a b|! d|!|d", 1));
}

#[test]
fn a_sink_that_cannot_work_fails_the_run_and_leaves_its_events_pending() {
    let (attempts, report) = send("a b", |_, _| Err(Diagnostic::error("no such topic").into()));
    assert_eq!((attempts.len(), report.stages[1].pending), (1, 2));
    assert_eq!(report.ending.unwrap_err().message(), "no such topic");
    let (attempts, report) = send("a", |_, _| Err(busy()));
    assert!(attempts.len() == 8 && report.ending.is_err());
}

#[test]
fn a_source_is_acknowledged_only_when_the_open_batch_has_been_sent() {
    let (attempts, answers) = (Arc::<Mutex<Vec<String>>>::default(), Answers::default());
    let answer: Answer = |attempt, _| if attempt < 2 { Err(busy()) } else { Ok(Vec::new()) };
    let broker = Broker { answer, age: Duration::MAX, attempts: attempts.clone() };
    let source = script(true, move |inlet| {
        inlet.open("lane")?.send(b"a\n", answers.ack(0))?;
        assert_eq!((answers.settled(1), attempts.lock().len()), (vec![Outcome::Delivered], 3));
        Ok(())
    });
    let target = Target::Messages(Box::new(broker));
    let report = run_between(source, "from mock read lines | to mock write lines", target, brisk());
    assert_complete(&report);
    assert_eq!(report.stages[1].passed, 1);
}

#[test]
fn an_event_that_was_held_from_an_earlier_chunk_is_rejected_with_its_text() {
    let answer: Answer = |_, _| Ok(vec![Refusal { index: 0, fault: Fault::Reject("no".into()) }]);
    let target = Target::Messages(Box::new(Broker { answer, age: Duration::MAX, attempts: Arc::default() }));
    let rejects = tempfile::NamedTempFile::new().unwrap();
    let settings = weir_engine::Settings { chunk: 2, rejects: Some(rejects.path().into()), ..brisk() };
    let report =
        run_between(poured("a\nb\nc\n"), "from mock read lines | to mock write lines", target, settings);
    assert_eq!((report.stages[1].passed, report.stages[1].rejected), (2, 1));
    assert!(std::fs::read_to_string(rejects).unwrap().contains(r#""reason":"no","data":"a""#));
}

/// Takes batches that are large enough to be sent while the next fills, and fails at random.
struct Moody {
    rng: Mutex<fastrand::Rng>,
    accepted: Arc<Mutex<Vec<String>>>,
}

impl Sink for Moody {
    fn limits(&self) -> Limits {
        Limits { messages: 150, bytes: 140 << 10, age: Duration::MAX, largest: usize::MAX }
    }

    fn send(&self, messages: &[Message]) -> Result<Vec<Refusal>, Fault> {
        if self.rng.lock().u8(..8) == 0 {
            return Err(busy());
        }
        let (lines, mut refusals) =
            (messages.iter().map(|message| String::from_utf8_lossy(message.body)), Vec::new());
        for (index, line) in lines.enumerate() {
            match line.starts_with('7') {
                true => refusals.push(Refusal { index, fault: Fault::Reject("no".into()) }),
                false => self.accepted.lock().push(line.into()),
            }
        }
        Ok(refusals)
    }
}

#[test]
fn large_batches_arrive_in_order_and_each_event_is_counted_once() {
    for mut rng in seeds(12) {
        let lines = Vec::from_iter(
            (0..rng.usize(900..1500)).map(|n| format!("{n}{}", "x".repeat(rng.usize(..2000)))),
        );
        let (accepted, rejects) = (Arc::<Mutex<_>>::default(), tempfile::NamedTempFile::new().unwrap());
        let target = Target::Messages(Box::new(Moody { rng: rng.fork().into(), accepted: accepted.clone() }));
        let settings = weir_engine::Settings {
            chunk: rng.usize(5000..400_000),
            rejects: Some(rejects.path().into()),
            ..brisk()
        };
        let source = poured(lines.join("\n") + "\n");
        let report = run_between(source, "from mock read lines | to mock write lines", target, settings);
        assert_complete(&report);
        let (bad, good): (Vec<_>, Vec<_>) = lines.into_iter().partition(|line| line.starts_with('7'));
        assert!(*accepted.lock() == good && report.stages[1].passed == good.len() as u64);
        let letters = parse_lines(&std::fs::read_to_string(rejects).unwrap());
        assert!(letters.iter().map(|letter| letter["data"].as_str().unwrap().trim_end()).eq(&bad));
    }
}
