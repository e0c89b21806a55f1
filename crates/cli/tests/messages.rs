//! Sinks that take each event as a message.

use std::sync::Arc;

use parking_lot::Mutex;
use weir_api::{Diagnostic, Fault, Limits, Refusal, Sink, Target};
use weir_engine::Report;

use crate::support::mocks::{assert_complete, brisk, poured, run_between};

/// Gets the number of the attempt and its messages.
type Answer = fn(usize, &[&[u8]]) -> Result<Vec<Refusal>, Fault>;

struct Broker {
    answer: Answer,
    attempts: Arc<Mutex<Vec<String>>>,
}

impl Sink for Broker {
    fn limits(&self) -> Limits {
        Limits { messages: 4, bytes: 10 }
    }

    fn send(&self, messages: &[&[u8]]) -> Result<Vec<Refusal>, Fault> {
        let mut attempts = self.attempts.lock();
        attempts.push(String::from_utf8(messages.join(&b' ')).unwrap());
        (self.answer)(attempts.len() - 1, messages)
    }
}

/// Sends each word, and returns the attempts that were made.
fn send(words: &str, answer: Answer) -> (Vec<String>, Report) {
    let attempts = Arc::<Mutex<_>>::default();
    let target = Target::Messages(Box::new(Broker { answer, attempts: attempts.clone() }));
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
