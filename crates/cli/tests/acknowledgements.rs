//! A source hears that its bytes are delivered only once they are safe.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use weir_api::Outcome::{Delivered, SendAgain};
use weir_api::{Ack, Fault, Source};
use weir_engine::Settings;

use crate::support::binary::Folder;
use crate::support::mocks::{Answers, Memory, assert_complete, brisk, run_between, script};
use crate::support::{numbered, parse_lines, wait_until};

const COPY: &str = "from mock read json | to mock";

/// Sends each message with an acknowledgement, even to a run that has stopped.
fn sending(endless: bool, messages: &'static [&str], answers: &Answers) -> impl Source + 'static {
    let answers = answers.clone();
    script(endless, move |inlet| {
        let mut lane = inlet.open("queue")?;
        messages.iter().enumerate().for_each(|(n, text)| _ = lane.send(text.as_bytes(), answers.ack(n)));
        lane.finish()
    })
}

#[test]
fn an_answer_waits_until_the_sink_has_synced_and_the_rejects_are_stored() {
    let (memory, folder, answers) = (Memory::default(), Arc::new(Folder::new()), Answers::default());
    let settings = Settings { state: Some(folder.path("state")), ..brisk() };
    let (watched, told) = (memory.clone(), answers.clone());
    let source = script(true, move |inlet| {
        let mut lane = inlet.open("queue")?;
        for n in 0..3 {
            let (memory, folder, ack) = (watched.clone(), folder.clone(), told.ack(n));
            let is_safe = move || {
                let letters =
                    folder.files().iter().map(|name| folder.read(name).lines().count()).sum::<usize>();
                memory.0.lock().synced == numbered(0..=n).len() && letters == n + 1
            };
            let checked = Ack::new(move |outcome| {
                if outcome == Delivered && is_safe() {
                    ack.deliver();
                }
            });
            lane.send(format!("bad\n{}", numbered([n])).as_bytes(), checked)?;
            told.settled(n + 1);
        }
        Ok(())
    });
    assert_complete(&run_between(source, COPY, memory.target(), settings));
    assert_eq!(answers.settled(3), [Delivered; 3]);
}

#[test]
fn a_sink_that_cannot_sync_gives_everything_back() {
    for endless in [false, true] {
        let (memory, answers) = (Memory::default(), Answers::default());
        memory.0.lock().fails_to_sync = true;
        let report =
            run_between(sending(endless, &["{}\n", "{}\n"], &answers), COPY, memory.target(), brisk());
        assert!(report.ending.unwrap_err().message().contains("the disk is gone"));
        assert_eq!(answers.settled(2), [SendAgain; 2]);
    }
}

#[test]
fn rejects_that_cannot_be_stored_are_given_back() {
    let (folder, answers) = (Folder::new(), Answers::default());
    folder.write("state", "a file is in the way");
    let settings = Settings { state: Some(folder.path("state")), ..brisk() };
    let report =
        run_between(sending(true, &["{}\nbad\n"], &answers), COPY, Memory::default().target(), settings);
    assert!(report.ending.unwrap_err().message().contains("cannot store rejects"));
    assert_eq!(answers.settled(1), [SendAgain]);
}

#[test]
fn head_gives_back_the_chunk_that_it_cuts() {
    let (memory, answers) = (Memory::default(), Answers::default());
    let source = sending(true, &["{\"n\":0}\n", "{\"n\":1}\n{\"n\":2}\n", "{\"n\":3}\n"], &answers);
    assert_complete(&run_between(source, "from mock read json | head 2 | to mock", memory.target(), brisk()));
    assert_eq!((memory.text(), answers.settled(3)), (numbered(0..2), vec![Delivered, SendAgain, SendAgain]));
}

#[test]
fn a_connection_that_breaks_is_made_again_and_its_half_record_is_given_back() {
    let (memory, answers, attempts) = (Memory::default(), Answers::default(), AtomicUsize::new(0));
    let told = answers.clone();
    let source = script(true, move |inlet| {
        let (mut lane, attempt) = (inlet.open("connection")?, attempts.fetch_add(1, SeqCst));
        lane.send(numbered([attempt]).as_bytes(), told.ack(2 * attempt))?;
        lane.send(b"{\"n\":", told.ack(2 * attempt + 1))?;
        if attempt == 0 {
            return Err(Fault::Retry { cause: "reset".into(), after: None });
        }
        lane.send(b"2}", Ack::default()).and_then(|()| lane.finish())
    });
    assert_complete(&run_between(source, COPY, memory.target(), brisk()));
    assert_eq!(memory.text(), numbered(0..3));
    assert_eq!(answers.settled(4), [Delivered, SendAgain, Delivered, Delivered]);
}

#[test]
fn a_finite_run_gives_up_on_a_source_that_keeps_failing() {
    let source = script(false, |_| Err(Fault::Retry { cause: "refused".into(), after: None }));
    let report = run_between(source, COPY, Memory::default().target(), brisk());
    assert_eq!(report.ending.unwrap_err().message(), "gave up after 8 attempts: refused");
}

#[test]
fn a_stalled_sink_holds_the_source_back() {
    const MESSAGES: usize = 300;
    let (memory, sent) = (Memory::default(), Arc::new(AtomicUsize::new(0)));
    let (watched, counted) = (memory.clone(), sent.clone());
    let source = script(false, move |inlet| {
        let mut lane = inlet.open("queue")?;
        for n in 0..MESSAGES {
            lane.send(numbered([n]).as_bytes(), Ack::default())?;
            counted.fetch_add(1, SeqCst);
            if n > 20 {
                let written = watched.0.try_lock().map(|stored| stored.bytes.len());
                assert!(written.is_none_or(|written| written >= numbered(0..n - 20).len()));
            }
        }
        Ok(())
    });
    let stall = memory.0.lock();
    std::thread::scope(|scope| {
        let running = scope.spawn(|| {
            run_between(source, COPY, memory.target(), Settings { threads: 2, ..Settings::default() })
        });
        wait_until(|| sent.load(SeqCst) >= 8);
        (0..50).for_each(|_| std::thread::yield_now());
        assert!(sent.load(SeqCst) <= 20);
        drop(stall);
        assert_complete(&running.join().unwrap());
    });
    assert_eq!(memory.text(), numbered(0..MESSAGES));
}

#[test]
fn a_dead_letter_has_a_version_a_place_and_the_original_bytes() {
    let (folder, input) = (Folder::new(), b"{}\n{bad}\n\xff\n");
    folder.feed(&["where true"], input).ends(3, "2 records rejected");
    let stored = folder.state.path().join("rejects").read_dir().unwrap().next().unwrap().unwrap().path();
    let mut letters = parse_lines(&std::fs::read_to_string(stored).unwrap());
    assert!(letters[0].as_object_mut().unwrap().remove("time").unwrap().is_string());
    let expected = serde_json::json!({
        "version": 1, "source": "standard input", "line": 2, "offset": 3, "stage": "from stdin",
        "reason": "invalid JSON: key must be a string at byte 2 of the record", "data": "{bad}",
    });
    assert_eq!((&letters[0], letters[1]["data_base64"].as_str()), (&expected, Some("/w==")));
}
