//! Stopping an endless run and taking it up again.

use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;
use weir_api::{Ack, Outcome};
use weir_engine::{Checkpoint, Settings};

use crate::support::generate::events;
use crate::support::mocks::{Answers, Memory, assert_complete, brisk, run, run_between, script};
use crate::support::numbered;

/// Feeds an endless run from where `restore` stands, and returns its output and its checkpoints. If it is
/// `paced`, each batch waits for the answer to the one before.
fn run_from(
    restore: Option<Checkpoint>,
    stages: &str,
    batches: &[String],
    paced: bool,
) -> (String, Vec<Checkpoint>) {
    let (memory, stored, answers) = (Memory::default(), Arc::new(Mutex::new(Vec::new())), Answers::default());
    let (batches, store) = (batches.to_vec(), stored.clone());
    let source = script(true, move |inlet| {
        let (mut lane, mut skip) = (inlet.open("log")?, inlet.position("log") as usize);
        let unread = batches
            .iter()
            .skip_while(|batch| skip.checked_sub(batch.len()).map(|left| skip = left).is_some());
        for (n, batch) in unread.enumerate() {
            lane.send(batch.as_bytes(), answers.ack(n))?;
            assert!(!paced || answers.settled(n + 1)[n] == Outcome::Delivered);
        }
        Ok(())
    });
    let settings = Settings {
        restore,
        checkpoints: Some(Arc::new(move |checkpoint| {
            store.lock().push(Checkpoint::from_bytes(&checkpoint.to_bytes().unwrap()).unwrap());
            Ok(())
        })),
        ..if paced { brisk() } else { Settings::default() }
    };
    assert_complete(&run_between(
        source,
        &format!("from mock read json | {stages} | to mock"),
        memory.target(),
        settings,
    ));
    (memory.text(), stored.lock().clone())
}

#[test]
fn a_run_restored_between_any_two_batches_gives_the_same() {
    let input = events(&mut Rng::with_seed(3), 30);
    let batches: Vec<String> =
        input.split_inclusive('\n').collect::<Vec<_>>().chunks(6).map(<[_]>::concat).collect();
    for stages in [
        "deduplicate key | enumerate | sample 2",
        "if host == 12 { enumerate } else { deduplicate key --keep 2 }",
        "fork { discard } | head 28 | sort size",
        "if true { head 20 } | measure --interval 1h | drop time",
    ] {
        let finite = |count: usize| {
            run(&format!("read json | {stages} | write json"), batches[..count].concat(), brisk()).output
        };
        let stages = format!("fork {{ to /dev/null }} | {stages}");
        let (whole, checkpoints) = run_from(None, &stages, &batches, true);
        assert_eq!(whole, finite(batches.len()), "{stages}");
        for count in 1..batches.len() {
            let position = batches[..count].concat().len() as u64;
            let checkpoint =
                checkpoints.iter().find(|checkpoint| checkpoint.positions["log"] == position).unwrap();
            let holds = stages.contains("sort") || stages.contains("measure");
            let before = if holds { String::new() } else { finite(count) };
            assert_eq!(
                before + &run_from(Some(checkpoint.clone()), &stages, &batches, true).0,
                whole,
                "{stages}"
            );
        }
    }
}

#[test]
fn groups_and_last_events_survive_a_checkpoint() {
    let batches = [numbered(0..4), numbered(4..9)];
    let stages = "fork { to /dev/null } | head 100 | tail 7 | summarize sum(n) by odd = n % 2";
    let early =
        "fork { to /dev/null } | head 100 | summarize sum(n), distinct(n), quantile(n, 0.5) by odd = n % 2";
    for stages in [stages, early] {
        let (whole, checkpoints) = run_from(None, stages, &batches, true);
        assert_eq!(whole.lines().count(), 2);
        assert_eq!(run_from(Some(checkpoints[0].clone()), stages, &batches, true).0, whole);
    }
}

#[test]
fn a_run_that_ends_in_good_order_stores_the_state_of_all_it_acknowledges() {
    let batches = [numbered(0..2), numbered(2..3)];
    let (_, checkpoints) = run_from(None, "enumerate i", &batches[..1], false);
    assert_eq!(
        run_from(checkpoints.last().cloned(), "enumerate i", &batches, false).0,
        "{\"i\":2,\"n\":2}\n"
    );
}

#[test]
fn a_checkpoint_that_cannot_be_stored_acknowledges_nothing() {
    let answers = Answers::default();
    let told = answers.clone();
    let source = script(true, move |inlet| inlet.open("log")?.send(b"{}\n", told.ack(0)));
    let settings =
        Settings { checkpoints: Some(Arc::new(|_| Err(std::io::Error::other("no room")))), ..brisk() };
    let report = run_between(
        source,
        "from mock read json | enumerate | to mock",
        Memory::default().target(),
        settings,
    );
    assert_eq!(report.ending.unwrap_err().message(), "cannot store a checkpoint: no room");
    assert_eq!(answers.settled(1), [Outcome::SendAgain]);
}

#[test]
fn a_checkpoint_of_another_pipeline_is_refused() {
    let restore = run_from(None, "enumerate", &[numbered(0..1)], true).1.pop();
    for stages in ["sample 2", "where true", "enumerate | enumerate"] {
        let source = script(true, |inlet| inlet.open("log")?.send(b"{}\n", Ack::default()));
        let (pipeline, settings) =
            (format!("from mock | {stages} | to mock"), Settings { restore: restore.clone(), ..brisk() });
        let report = run_between(source, &pipeline, Memory::default().target(), settings);
        assert_eq!(report.ending.unwrap_err().message(), "the checkpoint is of another pipeline");
    }
}

#[test]
fn the_format_has_a_version() {
    let checkpoint =
        Checkpoint { states: vec![("head".into(), vec![7])], positions: [("log".into(), 9)].into() };
    let bytes = checkpoint.to_bytes().unwrap();
    assert_eq!(bytes, b"weir checkpoint \x01\x01\x04head\x01\x07\x01\x03log\x09");
    assert!((0..bytes.len()).all(|length| Checkpoint::from_bytes(&bytes[..length]).is_err()));
    assert!(Checkpoint::from_bytes(b"weir checkpoint \x02").unwrap_err().message().contains("newer weir"));
}
