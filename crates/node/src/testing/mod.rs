//! A stack's tests. Each runs one pipeline on given input, with stubs for its source and sinks.

mod case;
mod difference;
mod module;
mod stubs;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use case::Case;
use case::Step;
pub use module::ModuleTests;
use parking_lot::Mutex;
use stubs::{Course, Feed, Recorder};
use weir_api::Diagnostic;
use weir_engine::{Clock, Plan, Settings};

use crate::stack::failed;
use crate::{Folder, Problem, Stack};

/// Every case in `tests/`, in the order of the files' names.
pub fn cases(folder: &Folder) -> Result<Vec<Case>, Box<Problem>> {
    cases_in(case::FOLDER.as_ref(), folder)
}

fn cases_in(tests: &Path, folder: &Folder) -> Result<Vec<Case>, Box<Problem>> {
    let unreadable = |error: Diagnostic| Box::new(error.into());
    let mut cases = Vec::new();
    for path in folder.list(tests, "test").map_err(unreadable)? {
        cases.extend(case::parse(&folder.text(&path).map_err(unreadable)?, &path, folder)?);
    }
    Ok(cases)
}

/// The end of a pipeline that is under test itself, and so gets no stub.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Real {
    Neither,
    Source,
    Sink,
}

impl Case {
    /// The error says what went wrong, for the user. Cases set the process's clock, so they run one at a time.
    pub fn run(&self, stack: &Stack, settings: &Settings) -> Result<(), String> {
        if !self.settings.is_empty() || !self.files.is_empty() {
            return Err("`--- settings` and `--- file` are for the tests of a module".into());
        }
        self.run_with(Real::Neither, stack, settings)
    }

    fn run_with(&self, real: Real, stack: &Stack, settings: &Settings) -> Result<(), String> {
        weir_api::time::set_clock(self.now);
        let outcome = self.run_on_clock(real, stack, settings);
        weir_api::time::set_clock(None);
        outcome
    }

    fn run_on_clock(&self, real: Real, stack: &Stack, settings: &Settings) -> Result<(), String> {
        let plain = |error: Diagnostic| Problem::from(error).rendered;
        let pipeline = stack.pipelines.get(&self.pipeline).ok_or_else(|| {
            let error = Diagnostic::error(format!("there is no pipeline named `{}`", self.pipeline));
            let error =
                error.help("name the file after its pipeline, or add `--- pipeline NAME` to the case");
            plain(error.suggest(&self.pipeline, stack.pipelines.keys().map(String::as_str)))
        })?;
        let (mut plan, locator) = pipeline.plan().map_err(|problem| problem.rendered)?;
        let clock = Arc::<Clock>::default();
        if real != Real::Source {
            self.stub_source(&mut plan, clock.clone()).map_err(plain)?;
        }
        let mut sinks = Vec::new();
        if real != Real::Sink {
            plan.replace_sinks(|stage| {
                sinks.push_mut((locator.mask(&stage.text), Recorder::default())).1.target()
            })
            .map_err(plain)?;
        }
        let warnings = Arc::<Mutex<Vec<Diagnostic>>>::default();
        let heard = warnings.clone();
        let settings = Settings {
            state: None,
            rejects: None,
            // The only ticks are those of the case's own clock.
            clock: Some(clock),
            tick: Duration::from_secs(24 * 3600),
            retry_delay: Some(Duration::from_millis(10)),
            reporter: Arc::new(move |warning| heard.lock().push(warning)),
            ..settings.clone()
        };
        let report = weir_engine::run(plan, settings, drop);
        // Its threads must not see the next case's clock.
        report.remains.wait(Duration::from_secs(10));
        let mut faults = self.compare(&sinks).map_err(plain)?;
        if report.rejected != self.rejects {
            faults.push(format!("rejects: expected {}, but got {}", self.rejects, report.rejected));
        }
        // A case may well hold nothing but bad records, which would fail a run.
        let error = report.ending.err().filter(|error| error.message() != weir_engine::ALL_REJECTED);
        faults.extend(error.map(|error| locator.problem(&error).rendered));
        if faults.is_empty() {
            return Ok(());
        }
        faults.extend(warnings.lock().iter().map(|warning| locator.problem(warning).rendered));
        Err(faults.join("\n"))
    }

    /// The input is read as the real source's would be. A topic or the store gives events, which are written as JSON.
    fn stub_source(&self, plan: &mut Plan, clock: Arc<Clock>) -> Result<(), Diagnostic> {
        let courses = self.steps.iter().map(|step| match step {
            Step::Text(text) => Ok(Course::Input(text.clone().into_bytes())),
            Step::File(path) => {
                std::fs::read(path).map(Course::Input).map_err(|error| failed("read", path, error))
            }
            Step::Until(time) => Ok(Course::Until(*time)),
        });
        let courses = courses.collect::<Result<_, _>>()?;
        let source = &plan.stages()[0];
        let gives_bytes = matches!(source.name.as_str(), "from" | "load");
        let name = plan.source_name().filter(|_| gives_bytes);
        plan.replace_source(Box::new(Feed { name, courses, clock }), gives_bytes);
        Ok(())
    }

    /// A sink for which the case expects nothing must get nothing.
    fn compare(&self, sinks: &[(String, Recorder)]) -> Result<Vec<String>, Diagnostic> {
        let mut expected = vec![String::new(); sinks.len()];
        for (wanted, lines) in &self.outputs {
            expected[find_sink(wanted, sinks)?].push_str(lines);
        }
        let differences = sinks.iter().zip(expected).filter_map(|((text, recorder), expected)| {
            Some(format!(
                "`{text}` (- expected, + got):\n{}",
                difference::between(&expected, &recorder.text())?
            ))
        });
        Ok(differences.collect())
    }
}

/// By its whole text, or else by a part that no other sink's has.
fn find_sink(wanted: &str, sinks: &[(String, Recorder)]) -> Result<usize, Diagnostic> {
    let only = |fits: &dyn Fn(&str) -> bool| {
        let mut found = (0..sinks.len()).filter(|&index| fits(&sinks[index].0));
        found.next().filter(|_| found.next().is_none())
    };
    only(&|text| text == wanted).or_else(|| only(&|text| text.contains(wanted))).ok_or_else(|| {
        let texts: Vec<_> = sinks.iter().map(|(text, _)| format!("`{text}`")).collect();
        Diagnostic::error(format!("`{}` does not name one sink", format!("--- output {wanted}").trim_end()))
            .help(match texts.is_empty() {
                true => "the pipeline has none".to_owned(),
                false => format!("follow `--- output` with a part of one of these: {}", texts.join(", ")),
            })
    })
}
