//! The command as a process: its subcommands, pipes, signals and limits.

use std::io::{BufRead, BufReader, Write};
use std::process::Child;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::binary::{Exit, Folder, SECRET};
use crate::support::{numbered, wait_until};

/// Sends text, and waits for a line of output.
fn exchange(child: &mut Child, text: &str) -> String {
    child.stdin.as_ref().unwrap().write_all(text.as_bytes()).unwrap();
    let mut line = String::new();
    BufReader::with_capacity(1, child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    line
}

#[test]
fn a_slow_pipe_shows_each_event_at_once() {
    for (pipeline, first, second) in [
        ("where n > 0", "{\"n\":1}\n", "{\"n\":2}"),
        ("read json", "[{\"n\":1},", "{\n\"n\": 2\n}"),
        ("read csv | select n", "n,m\n1,0\n", "2,0\n"),
        ("read lines | select n = line * 1", "1\n", "2\n"),
    ] {
        let folder = Folder::new();
        let mut child = folder.start(&[pipeline]);
        assert_eq!(exchange(&mut child, first) + &exchange(&mut child, second), numbered(1..3), "{pipeline}");
        Exit::of(child);
    }
}

#[test]
fn head_ends_the_run_while_the_pipe_is_still_open() {
    for pipeline in ["head 1", "from stdin --follow | head 1 | tail"] {
        let folder = Folder::new();
        let mut child = folder.start(&[pipeline]);
        assert_eq!(exchange(&mut child, "{}\n"), "{}\n");
        wait_until(|| child.try_wait().unwrap().is_some());
        Exit::of(child).ok();
    }
}

#[test]
fn a_closed_standard_output_is_success_and_other_sinks_finish() {
    let folder = Folder::new();
    folder.write("in.json", numbered(0..50_000));
    for pipeline in ["from in.json", "from in.json | fork { to copy.json }"] {
        let mut child = folder.start(&[pipeline]);
        child.stdout.take();
        Exit::of(child).ok();
    }
    assert!(folder.read("copy.json") == folder.read("in.json"));
}

#[test]
fn a_signal_abandons_a_finite_run_and_ends_an_endless_one_in_good_order() {
    for (source, signal, status, added) in [
        ("--finite", Signal::INT, 130, ""),
        ("--finite", Signal::TERM, 143, ""),
        ("--follow", Signal::TERM, 0, "{}\n"),
    ] {
        let folder = Folder::new();
        folder.write("out.json", "old\n");
        let mut child = folder.start(&[&format!("from stdin {source} | fork {{ to out.json }}")]);
        // The signals are handled by the time that the output is opened.
        match source {
            "--follow" => _ = exchange(&mut child, "{}\n"),
            _ => wait_until(|| folder.files().len() == 2),
        }
        kill_process(Pid::from_child(&child), signal).unwrap();
        wait_until(|| child.try_wait().unwrap().is_some());
        Exit::of(child).ends(status, "");
        assert_eq!((folder.files().len(), folder.read("out.json")), (1, format!("old\n{added}")));
    }
}

#[test]
fn a_record_beyond_the_limit_is_rejected_and_the_next_is_read() {
    let (folder, input) = (Folder::new(), ["x".repeat(weir_api::MAX_RECORD + 1), "\nnext\n".into()].concat());
    let output =
        folder.feed(&["from stdin --finite read lines | write lines"], input).ends(3, "limit of 64 MiB");
    assert_eq!(output, "next\n");
}

#[test]
fn a_pipeline_that_nests_too_deeply_is_refused() {
    for (start, open) in
        [("where ", "("), ("where ", "not "), ("where a", "+ a"), ("where a", ".b"), ("", "if a {")]
    {
        Folder::new().run(&(start.to_owned() + &open.repeat(5000))).ends(2, "limit of 128 levels");
    }
}

#[test]
fn pipelines_in_files_are_run_and_checked() {
    let folder = Folder::new();
    folder.write("p/good.weir", "#!/usr/bin/env -S weir -f\nselect n\n");
    assert_eq!(folder.feed(&["-f", "p/good.weir"], "{\"m\":0,\"n\":1}").ok(), numbered([1]));
    folder.feed(&["check", "from missing.json | to out.json"], "").ok();
    assert_eq!(folder.files(), ["p/good.weir"]);
    folder.write("p/bad.weir", "head\n| sotr n");
    folder.feed(&["check", "p"], "").ends(2, "p/bad.weir:2:3");
    folder.run("p/good.weir").ends(2, "is a file, not a pipeline");
}

#[test]
fn explain_shows_the_fields_that_are_read_and_no_secret() {
    let plan = Folder::new().feed(&["explain", "from ${secret(\"TOKEN\")} | where a.b > 1 | top c"], "").ok();
    assert!(plan.contains("needs c, a.b") && !plan.contains(SECRET), "{plan}");
}

#[test]
fn help_and_completions_know_the_parts() {
    let folder = Folder::new();
    assert!(folder.feed(&["help"], "").ok().contains("deduplicate"));
    assert!(folder.feed(&["completions", "bash"], "").ok().contains("deduplicate"));
    folder.feed(&["help", "sumarize"], "").ends(2, "did you mean `summarize`?");
    folder.feed(&["--threads", "0", "head"], "").ends(2, "--threads");
}

#[test]
fn head_ends_an_endless_run_through_a_writer_and_a_reader() {
    let folder = Folder::new();
    let mut child = folder.start(&["from stdin --follow | write json | read json | head 2"]);
    let mut stdin = child.stdin.take().unwrap();
    wait_until(|| std::io::Write::write_all(&mut stdin, b"{\"n\":7}\n").is_err());
    assert_eq!(Exit::of(child).ok(), numbered([7, 7]));
}
