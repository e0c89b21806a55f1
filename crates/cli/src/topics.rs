//! `weir topics`: what the topics hold, and for whom.

use clap::Subcommand;
use weir_api::{Diagnostic, Result};
use weir_topic::Disk;

use crate::arguments::Options;
use crate::console::Console;
use crate::{FAILED, print};

#[derive(Subcommand)]
pub enum Action {
    /// Prints each topic's size and how far behind its subscribers are, as JSON lines
    List,
    /// Stops keeping events for a subscriber that will not come back
    Forget {
        /// Its name or id
        subscriber: String,
    },
}

/// Returns the exit status.
pub fn run(action: &Action, options: &Options) -> u8 {
    let act = || -> Result<u8> {
        let disk = Disk::open(&options.state_folder())?;
        match action {
            Action::List => {
                let lines = disk.status()?.into_iter().map(|topic| format!("{}\n", serde_json::json!(topic)));
                Ok(print(lines.collect::<String>().as_bytes()))
            }
            Action::Forget { subscriber } if disk.forget(subscriber)? => Ok(0),
            Action::Forget { subscriber } => {
                Err(Diagnostic::error(format!("there is no subscriber `{subscriber}`"))
                    .help("`weir topics list` has their names and ids"))
            }
        }
    };
    act().unwrap_or_else(|error| {
        Console::default().report(&error);
        FAILED
    })
}
