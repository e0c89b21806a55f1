//! The life of a node: starting, watching its files, and stopping.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use weir_api::{Diagnostic, Result};
use weir_engine::Settings;

use crate::node::{Node, Refusal};
use crate::state::State;
use crate::{Folder, Level, Log, Stack, api};

const DEFAULT_ADDRESS: &str = "127.0.0.1:5160";
/// How often the files are looked at. A change must last for two looks, as editors save in several steps.
const LOOK: Duration = Duration::from_millis(250);
/// A large stack is looked at less often, by this much for each file.
const LOOK_PER_FILE: Duration = Duration::from_millis(3);
/// What a pipeline that has missed the deadline gets for closing what it can.
const CLOSING: Duration = Duration::from_secs(3);

pub struct Serving {
    /// Overrules the stack's own address.
    pub listen: Option<String>,
    pub state: PathBuf,
    pub stop_within: Duration,
    pub log: Log,
    /// If not, only a signal reloads it.
    pub reloads_on_save: bool,
    /// What every pipeline's settings begin as.
    pub settings: Settings,
}

#[derive(Default)]
pub struct Signals {
    pub stop: Arc<AtomicBool>,
    pub reload: Arc<AtomicBool>,
}

/// Runs a stack until it is told to stop. Returns whether every pipeline then ended in good order.
pub fn serve(folder: Folder, stack: Stack, serving: Serving, signals: &Signals) -> Result<bool> {
    let Serving { listen, state, stop_within, log, reloads_on_save, settings } = serving;
    let state = State::lock(&state)?;
    let (token, kept_in) = match &stack.config.token {
        Some((token, _)) => (token.expose().to_owned(), "the secret that weir.yaml names".to_owned()),
        None => (state.token()?, state.token_path().display().to_string()),
    };
    let configured = stack.config.listen.clone();
    let listener = api::bind(listen.as_deref().or(configured.as_deref()).unwrap_or(DEFAULT_ADDRESS))?;
    let address = listener.local_addr()?;
    // Many pipelines need more files than the usual soft limit. If it stays, they say so themselves.
    let most = getrlimit(Resource::Nofile).maximum;
    _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });

    let settings = Settings { state: Some(state.folder.clone()), stop_within: Some(stop_within), ..settings };
    let node = Arc::new(Node::new(folder, state, settings, log));
    if let Err(Refusal::Failed(error)) = node.start(stack) {
        node.stop(Instant::now() + stop_within + CLOSING);
        return Err(error);
    }
    api::start(listener, node.clone(), &token)?;

    log.say(Level::Info, None, &format!("listening on http://{address}; the token is in {kept_in}"));
    if node.folder.is_bare {
        log.say(Level::Info, None, "there is no stack here, so no pipeline runs; the page can still explore");
    }
    if !address.ip().is_loopback() {
        log.say(
            Level::Warning,
            None,
            "the API is open to other machines without TLS; put a proxy with TLS before it",
        );
    }
    // Anything but a terminal may keep what is written to it.
    if std::io::stderr().is_terminal() {
        _ = writeln!(std::io::stderr(), "\n    {}\n", api::link(address, &token));
    }

    watch(&node, signals, reloads_on_save, |asked| {
        if listen.is_none() && asked != configured {
            node.log.report(
                Level::Warning,
                None,
                &Diagnostic::warning("a new `listen` needs a restart").into(),
            );
        }
    });
    log.say(Level::Info, None, "stopping");
    let is_clean = node.stop(Instant::now() + stop_within + CLOSING);
    log.say(Level::Info, None, "the node has stopped");
    Ok(is_clean)
}

/// Reloads on a signal or a saved file, and tells `reloaded` the address that the new stack asks for.
fn watch(node: &Node, signals: &Signals, on_save: bool, reloaded: impl Fn(Option<String>)) {
    // A file may have been saved since the stack was read, so the first look that is steady always reloads.
    let (mut loaded, mut last) = (None, node.folder.stamp());
    let (mut looked, mut is_loaded) = (Instant::now(), false);
    while !signals.stop.load(Relaxed) {
        std::thread::sleep(LOOK / 5);
        let is_asked = signals.reload.swap(false, Relaxed);
        let files = if is_loaded { last.path_count as u32 } else { 0 };
        if !is_asked && (!on_save || looked.elapsed() < LOOK + LOOK_PER_FILE * files) {
            continue;
        }
        let before = std::mem::replace(&mut last, node.folder.stamp());
        if is_asked || (before == last && loaded.as_ref() != Some(&last)) {
            loaded = Some(last.clone());
            // What has gone wrong is in the log.
            _ = node.reload().map(&reloaded);
        }
        (looked, is_loaded) = (Instant::now(), loaded.as_ref() == Some(&last));
    }
}
