//! Everything that goes to standard error.

use std::io::{IsTerminal, Write};
use std::sync::{Arc, OnceLock};

use indicatif::{ProgressBar, ProgressStyle};
use weir_api::{Diagnostic, Secrets};
use weir_engine::Progress;

#[derive(Default)]
pub struct Console {
    /// The pipeline that diagnostics point into, and the file it came from.
    pub text: String,
    pub path: Option<String>,
    pub secrets: Arc<Secrets>,
    pub bar: OnceLock<ProgressBar>,
}

pub fn allows_colour() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

impl Console {
    pub fn report(&self, diagnostic: &Diagnostic) {
        let colour = std::io::stderr().is_terminal() && allows_colour();
        self.say(&diagnostic.render(&self.secrets.blank(&self.text), self.path.as_deref(), colour));
    }

    pub fn say(&self, message: &str) {
        // There is nowhere left to report that standard error is closed.
        let write = || _ = writeln!(std::io::stderr(), "{}", self.secrets.mask(message));
        self.bar.get().map_or_else(write, |bar| bar.suspend(write));
    }

    /// Draws only on a terminal.
    pub fn show_progress(&self, progress: Progress) {
        if progress.is_live {
            return self.end_progress();
        }
        let bar = self.bar.get_or_init(|| {
            let template = match progress.total {
                0 => "{spinner} {decimal_bytes}  {decimal_bytes_per_sec}",
                _ => "{wide_bar} {decimal_bytes}/{decimal_total_bytes}  {decimal_bytes_per_sec}  {eta} left",
            };
            let style = ProgressStyle::with_template(template).expect("the templates are valid");
            let bar = ProgressBar::new(progress.total).with_style(style).with_position(progress.bytes);
            // What was read before the bar appeared must not count towards its rate.
            bar.reset_eta();
            bar
        });
        if !bar.is_finished() {
            bar.set_position(progress.bytes);
        }
    }

    /// Takes the bar away for good.
    pub fn end_progress(&self) {
        let bar = self.bar.get_or_init(ProgressBar::hidden);
        if !bar.is_finished() {
            bar.finish_and_clear();
        }
    }
}
