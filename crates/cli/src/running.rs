//! Running one pipeline from the command line.

use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::flag;
use weir_api::{Diagnostic, Time};
use weir_engine::{Ending, Plan, Report, Settings};

use crate::arguments::Options;
use crate::console::{Console, allows_colour};
use crate::{FAILED, SOME_REJECTED};

/// A shorter run shows no progress bar.
const LONG_WORK: Duration = Duration::from_millis(400);

/// What the options say about any run.
pub fn settings(options: &Options) -> Settings {
    let defaults = Settings::default();
    Settings {
        threads: options.threads.map_or(defaults.threads, usize::from),
        budget: usize::try_from(options.memory.0).unwrap_or(usize::MAX),
        retry_delay: options.retry_delay,
        ..defaults
    }
}

/// Returns the exit status.
pub fn run(plan: Plan, console: Console, options: &Options) -> u8 {
    let (console, started) = (Arc::new(console), Instant::now());
    let (reporting, yielding, logging) = (console.clone(), console.clone(), console.clone());
    let settings = Settings {
        colour: allows_colour(),
        rejects: options.rejects.clone(),
        state: Some(options.state_folder()),
        reporter: Arc::new(move |warning| reporting.report(&warning)),
        logger: Arc::new(move |level, entry| {
            logging.say(&format!("{:.3} {:5} {entry}", Time::now(), level.label()))
        }),
        yield_terminal: Arc::new(move || yielding.end_progress()),
        ..settings(options)
    };
    let signal = Arc::new(AtomicUsize::new(0));
    for number in [SIGINT, SIGTERM, SIGHUP]
        .into_iter()
        .filter(|&number| number != SIGHUP || std::io::IsTerminal::is_terminal(&std::io::stderr()))
    {
        // The first signal asks the run to stop, and a second does not wait for it.
        let registered =
            flag::register_conditional_shutdown(number, 128 + number, settings.interrupt.clone())
                .and_then(|_| flag::register_usize(number, signal.clone(), number as usize))
                .and_then(|_| flag::register(number, settings.interrupt.clone()));
        registered.expect("these signals can be handled");
    }
    let report = weir_engine::run(plan, settings, |progress| {
        if started.elapsed() > LONG_WORK {
            console.show_progress(progress);
        }
    });
    console.end_progress();
    if options.stats && !report.stages.is_empty() {
        console.say(&statistics(&report, started.elapsed()));
    }
    if report.rejected > 0 {
        let warning = Diagnostic::warning(format!("{} rejected", count(report.rejected, "record")));
        console.report(&warning.help(match &report.rejects {
            Some(path) => format!("see {}", path.display()),
            None => "keep them, with their places and reasons, with `--rejects FILE`".to_owned(),
        }));
    }
    match report.ending {
        Ok(Ending::Complete) if report.rejected > 0 && options.rejects.is_none() => SOME_REJECTED,
        Ok(Ending::Complete) => 0,
        Ok(Ending::Interrupted) => 128 + signal.load(Ordering::Relaxed) as u8,
        Err(error) => {
            console.report(&error);
            FAILED
        }
    }
}

pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn statistics(report: &Report, elapsed: Duration) -> String {
    let mut table = format!("{:40}", "stage");
    let mut add = |text: std::fmt::Arguments| table.write_fmt(text).expect("writing to memory cannot fail");
    ["in", "passed", "filtered", "absorbed", "rejected", "pending", "out"]
        .iter()
        .for_each(|heading| add(format_args!(" {heading:>10}")));
    for stage in &report.stages {
        add(format_args!("\n{:40.40}", stage.stage));
        let counts = [
            stage.received,
            stage.passed,
            stage.filtered,
            stage.absorbed,
            stage.rejected,
            stage.pending,
            stage.sent,
        ];
        counts.iter().for_each(|count| add(format_args!(" {count:>10}")));
    }
    let seconds = elapsed.as_secs_f64();
    add(format_args!(
        "\n{} in {seconds:.3} s, {:.0} MB/s",
        count(report.bytes, "byte"),
        report.bytes as f64 / 1e6 / seconds
    ));
    table
}
