//! Windows against a model, and every operator of streams under any batching and a restart.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;
use weir_api::{Ack, Fault};
use weir_engine::{Checkpoint, Settings};

use crate::support::generate::seeds;
use crate::support::mocks::{Memory, assert_complete, brisk, chunked, run, run_between, script};
use crate::support::parse_lines;

/// Each event's time in seconds, and its key. Its number is its place.
type Input = Vec<(i64, u8)>;

fn disordered(rng: &mut Rng) -> Input {
    let (mut now, disorder) = (rng.i64(-30..1000), rng.i64(0..25));
    let mut event = || {
        now += [0, 0, 1, 1, 2, 3, 30][rng.usize(..7)];
        (now - rng.i64(0..=disorder), rng.u8(..3))
    };
    (0..80).map(|_| event()).collect()
}

fn lines(input: &Input) -> Vec<String> {
    let line =
        |(n, (time, key)): (usize, &(i64, u8))| format!("{{\"time\":{time},\"key\":{key},\"n\":{n}}}\n");
    input.iter().enumerate().map(line).collect()
}

/// The numbers in each window, by its key and bounds; and the numbers that are late.
type Outcome = (BTreeMap<(u8, i64, i64), Vec<usize>>, Vec<usize>);

/// Looks at every window that there could be.
fn model(input: &Input, size: i64, step: i64, lateness: i64) -> Outcome {
    let (mut windows, mut late) = Outcome::default();
    for (n, &(time, key)) in input.iter().enumerate() {
        let mark = input[..=n].iter().map(|(time, _)| *time).max().unwrap();
        let own: Vec<_> =
            (-200..5000).map(|k| k * step).filter(|start| (*start..start + size).contains(&time)).collect();
        match own.iter().any(|start| start + size + lateness <= mark) {
            true => late.push(n),
            false => {
                own.iter().for_each(|&start| windows.entry((key, start, start + size)).or_default().push(n))
            }
        }
    }
    (windows, late)
}

fn session_model(input: &Input, gap: i64, lateness: i64) -> Outcome {
    let is_late = |n: &usize| input[..*n].iter().any(|(earlier, _)| earlier - lateness > input[*n].0);
    let (late, mut kept): (Vec<_>, Vec<_>) = (0..input.len()).partition(is_late);
    kept.sort_by_key(|&n| (input[n].1, input[n].0));
    let sessions =
        kept.chunk_by(|&one, &next| input[one].1 == input[next].1 && input[next].0 - input[one].0 < gap);
    let bounded =
        |all: &[usize]| ((input[all[0]].1, input[all[0]].0, input[all[all.len() - 1]].0 + gap), all.to_vec());
    (sessions.map(bounded).collect(), late)
}

fn outcome(stages: &str, input: &Input, rng: &mut Rng) -> Outcome {
    let stages = format!(
        "read json | {stages} | select it = [[key, to_epoch(window_start), to_epoch(window_end)], all] | write json"
    );
    let seen = run(&stages, lines(input).concat(), chunked(rng.usize(1..900), rng.usize(1..4)));
    let windows: Vec<_> = parse_lines(&seen.output)
        .iter()
        .map(|row| serde_json::from_value(row["it"].clone()).unwrap())
        .collect();
    let count = windows.len();
    let late = seen.rejects.iter().map(|letter| letter["line"].as_u64().unwrap() as usize - 1).collect();
    let windows = BTreeMap::from_iter(windows);
    assert_eq!((windows.len(), seen.error), (count, None), "a window was given twice");
    (windows, late)
}

#[test]
fn windows_equal_a_model_under_disorder_and_any_batching() {
    for mut rng in seeds(60) {
        let (input, step, lateness) = (disordered(&mut rng), rng.i64(1..12), rng.i64(0..20));
        let size = if rng.bool() { step } else { step + rng.i64(0..20) };
        let window = format!("window {size}s --every {step}s --lateness {lateness}s");
        for stages in [
            format!("{window} {{ summarize all = collect(n) by key }}"),
            format!("by key {{ {window} {{ summarize all = collect(n) }} }}"),
            format!("by key {{ where true | {window} {{ summarize all = collect(n) }} }}"),
            format!("{window} {{ by key {{ enumerate | summarize all = collect(n) }} }}"),
        ] {
            assert_eq!(
                outcome(&stages, &input, &mut rng),
                model(&input, size, step, lateness),
                "{stages} on {input:?}"
            );
        }
        let stages = format!(
            "by key {{ window {step}s --session --lateness {lateness}s {{ summarize all = collect(n) }} }}"
        );
        assert_eq!(
            outcome(&stages, &input, &mut rng),
            session_model(&input, step, lateness),
            "{stages} on {input:?}"
        );
    }
}

const PIPELINES: [&str; 13] = [
    "by key { window 5s { summarize n = sum(n) } | alert n % 3 > 0 }",
    "window 10s --every 4s --lateness 3s { summarize n = count(), mid = median(n) by key }",
    "window 7s --late { set is_late = true } { head 2 }",
    "by key { window 5s --session { sort n desc } | window 30s { summarize n = count() } }",
    "by key { window 3 --every 2 { summarize n = sum(n) } | changed n % 2 }",
    "by key { alert n % 5 > 0 --for 4s --repeat 9s --calm 3s }",
    "by key { stable n % 10 > 2 --for 3s | throttle 2 --per 9s }",
    "by key { sustained n % 7 > 0 --for 2s | derivative n | ewma n --weight 0.5 }",
    "expire key --ttl 4s | by key { alert state == \"expired\" }",
    "latest key --every 10s --ttl 15s { top n }",
    "if key == 0 { expire --ttl 2s } else { by key { by n % 2 { throttle 1 --per 20s } } }",
    "by key { if n % 2 == 0 { enumerate } else { deduplicate n % 5 } | head 20 }",
    "try { by key { window 6s --lateness 0s { tail 1 } } } catch { select late = event.n }",
];

#[test]
fn results_do_not_depend_on_batches_threads_or_pushdown() {
    for (mut rng, stages) in seeds(120).zip(PIPELINES.iter().cycle()) {
        let (input, stages) =
            (lines(&disordered(&mut rng)).concat(), format!("read json | {stages} | write json"));
        let whole = run(&stages, &input, Settings { pushdown: false, ..chunked(1 << 20, 1) });
        assert!(!whole.output.is_empty() && whole.error.is_none(), "{stages}: {whole:?}");
        let cut = run(&stages, &input, chunked(rng.usize(1..400), 3));
        assert_eq!((cut.output, cut.rejects.len()), (whole.output, whole.rejects.len()), "{stages}");
    }
}

#[test]
fn a_window_that_groups_by_the_keys_equals_one_for_each_key() {
    let rests = ["where n % 2 == 0 | select n", "set seen = key | changed n % 2", "alert n % 3 > 0 --for 5s"];
    for (mut rng, rest) in seeds(30).zip(rests.iter().cycle()) {
        let input = lines(&disordered(&mut rng)).concat();
        let [grouped, copied] = ["", "where true |"].map(|first| {
            let block = format!("{first} window 10s --every 5s {{ summarize n = sum(n) }} | {rest}");
            let output =
                run(&format!("read json | by key {{ {block} }} | write json"), &input, brisk()).output;
            crate::support::sorted(&output)
        });
        assert!(!grouped.is_empty());
        assert_eq!(grouped, copied, "{rest}");
    }
}

#[test]
fn a_by_inside_another_equals_one_with_both_keys() {
    // No two sessions end at the same time.
    let apart = "set odd = n % 2, time = time + n / 1000";
    let windows = ["10s --every 5s", "4s --session", "4s --session --lateness 40s"];
    for (mut rng, window) in seeds(30).zip(windows.iter().cycle()) {
        let input = lines(&disordered(&mut rng)).concat();
        let block = format!("window {window} {{ summarize n = sum(n) }} | alert n % 3 > 0 --for 5s");
        let [one, two] = [format!("by key, odd {{ {block} }}"), format!("by key {{ by odd {{ {block} }} }}")]
            .map(|by| {
                let pipeline = format!("read json | {apart} | {by} | select key, odd, n, alert | write json");
                crate::support::sorted(&run(&pipeline, &input, brisk()).output)
            });
        assert!(!one.is_empty());
        assert_eq!(one, two, "{window}");
    }
}

#[test]
fn a_leap_of_time_over_many_windows_sets_off_no_alert() {
    let event =
        |time: i64, key: u8| format!("{{\"time\":{time},\"key\":{key},\"all\":0,\"hot\":{}}}\n", time == 0);
    let calm = String::from_iter((0..=60).step_by(10).flat_map(|time| [event(time, 0), event(time, 1)]));
    for window in ["5s", "5s --session"] {
        let rest =
            format!("window {window} --lateness 65s {{ summarize n = sum(1 if hot else 0) }} | alert n > 0");
        for by in [
            "by key { REST }",
            "by all { by key { REST } }",
            "by key { by all { REST } }",
            "by key { throttle 9 --per 1s | REST }",
        ] {
            // Time leaps at an event of one key, or at the end of the input.
            for input in [calm.clone() + &event(1000, 0), calm.clone()] {
                let alerts = ["15s", "5s"].map(|length| {
                    let by = by.replace("REST", &format!("{rest} --for {length}"));
                    run(&format!("read json | {by} | write json"), &input, brisk()).output.lines().count()
                });
                assert_eq!(alerts, [0, 4], "{by}, {window}");
            }
        }
    }
}

/// Runs some lines from a checkpoint on. Unless they are the `last`, it is stopped as a node would be.
fn run_on(
    stages: &str,
    text: String,
    restore: Option<Checkpoint>,
    is_last: bool,
) -> (String, Option<Checkpoint>) {
    let (memory, stored) = (Memory::default(), Arc::new(Mutex::new(None)));

    let settings = Settings { restore, tick: std::time::Duration::from_millis(20), ..brisk() };
    let (store, interrupt) = (stored.clone(), settings.interrupt.clone());
    let source = script(true, move |inlet| {
        inlet.open("log")?.send(text.as_bytes(), Ack::default())?;
        interrupt.store(!is_last, std::sync::atomic::Ordering::SeqCst);
        while !is_last && !inlet.supervisor().is_stopping() {
            std::thread::yield_now();
        }
        Ok::<_, Fault>(())
    });
    let checkpoints = Some(Arc::new(move |checkpoint: &Checkpoint| {
        *store.lock() = Some(Checkpoint::from_bytes(&checkpoint.to_bytes().unwrap()).unwrap());
        Ok(())
    }) as _);
    let pipeline = format!("from mock read json | {stages} | to mock");
    let settings = Settings { checkpoints, name: Some("test".into()), ..settings };
    assert_complete(&run_between(source, &pipeline, memory.target(), settings));
    (memory.text(), stored.lock().take())
}

#[test]
fn a_restart_at_any_event_changes_nothing() {
    for (mut rng, stages) in seeds(36).zip(PIPELINES.iter().cycle()) {
        let (lines, cut) = (lines(&disordered(&mut rng)), rng.usize(2..78));
        let whole = run(&format!("read json | {stages} | write json"), lines.concat(), brisk()).output;
        let (first, checkpoint) = run_on(stages, lines[..cut].concat(), None, false);
        assert_eq!(
            first + &run_on(stages, lines[cut..].concat(), checkpoint, true).0,
            whole,
            "{stages} cut at {cut}"
        );
    }
}
