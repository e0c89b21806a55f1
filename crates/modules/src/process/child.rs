//! A module's process: the socket that it is spoken to on, and what it prints.

use std::io::{self, ErrorKind, PipeReader, Read, Write};
use std::os::fd::AsFd;
use std::process::{Command, Stdio};
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::life::Life;
use crate::module::Module;

/// How much of the end of the output is kept, for when the process dies.
const TAIL: usize = 64 << 10;
/// How often a wait asks whether to go on.
const LOOK: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
const CLOSE_LOOK: Timespec = Timespec { tv_sec: 0, tv_nsec: 2_000_000 };

/// Why a process is of no more use.
pub enum Broken {
    Died,
    /// The wait for it was given up.
    Late,
    /// It has grown by more than its limit during one request.
    Bloated,
    /// It does not keep to the protocol.
    Garbled(String),
}

pub struct Child {
    module: Arc<Module>,
    life: Arc<Life>,
    /// Its standard output and error, until they are closed.
    output: Option<PipeReader>,
    /// What it has printed during this request, and how much of that is in the log.
    printed: Vec<u8>,
    logged: usize,
    pub inbox: Vec<u8>,
    /// How many bytes it may have in memory, while that is watched.
    ceiling: Option<usize>,
}

impl Child {
    pub fn spawn(mut command: Command, module: Arc<Module>) -> io::Result<Self> {
        let (output, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&output, true)?;
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        // Node maps 512 MiB for compiled code as it starts.
        let reserved =
            if matches!(module.manifest.runtime, crate::manifest::Runtime::Node) { 512 << 20 } else { 0 };
        let (life, output) = (Life::begin(command, module.manifest.memory + reserved)?, Some(output));
        Ok(Self { module, life, output, printed: Vec::new(), logged: 0, inbox: Vec::new(), ceiling: None })
    }

    pub fn send(&mut self, mut bytes: &[u8], gives_up: &dyn Fn() -> bool) -> Result<(), Broken> {
        self.printed.drain(..std::mem::take(&mut self.logged));
        while !bytes.is_empty() {
            match (&self.life.socket).write(bytes) {
                Ok(count) => bytes = &bytes[count..],
                // A module may answer the first events before it has read the last.
                Err(error) if is_passing(&error) => self.wait(PollFlags::IN | PollFlags::OUT, gives_up)?,
                Err(_) => return Err(Broken::Died),
            }
        }
        Ok(())
    }

    /// Waits a moment for more to come into the inbox.
    pub fn receive(&mut self, gives_up: &dyn Fn() -> bool) -> Result<(), Broken> {
        self.wait(PollFlags::IN, gives_up)
    }

    fn wait(&mut self, wanted: PollFlags, gives_up: &dyn Fn() -> bool) -> Result<(), Broken> {
        let output = self.output.as_ref().map_or(self.life.socket.as_fd(), AsFd::as_fd);
        let mut watched = [PollFd::new(&self.life.socket, wanted), PollFd::new(&output, PollFlags::IN)];
        _ = poll(&mut watched, Some(if self.ceiling.is_some() { &CLOSE_LOOK } else { &LOOK }));
        if self.ceiling.is_some_and(|ceiling| self.resident() > Some(ceiling)) {
            return Err(Broken::Bloated);
        }
        if !watched[1].revents().is_empty() {
            self.listen();
            self.log(false);
        }
        let (before, most) = (self.inbox.len(), self.module.manifest.memory);
        match (&self.life.socket).take(most as u64).read_to_end(&mut self.inbox) {
            _ if self.inbox.len() >= most => Err(Broken::Garbled(self.module.out_of_memory())),
            _ if self.inbox.len() > before => Ok(()),
            // What it has started may hold the socket open.
            Err(error) if is_passing(&error) && !self.life.has_ended() => {
                if gives_up() {
                    Err(Broken::Late)
                } else {
                    Ok(())
                }
            }
            _ => Err(Broken::Died),
        }
    }

    /// Node dies of a full heap with no trace. If it is stopped just before, it says where it is.
    pub fn watch_growth(&mut self, is_watched: bool) {
        self.ceiling =
            is_watched.then(|| self.resident()).flatten().map(|now| now + self.module.manifest.memory);
    }

    fn resident(&self) -> Option<usize> {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.life.id.as_raw_nonzero())).ok()?;
        let kibibytes = status.split_once("VmRSS:")?.1.split_whitespace().next()?;
        Some(kibibytes.parse::<usize>().ok()? << 10)
    }

    fn listen(&mut self) {
        let Some(output) = &self.output else { return };
        if output.take(TAIL as u64).read_to_end(&mut self.printed).is_ok_and(|count| count < TAIL) {
            self.output = None;
        }
    }

    /// Writes the lines that are whole, or else all.
    pub fn log(&mut self, all: bool) {
        let fresh = &self.printed[self.logged..];
        let whole = memchr::memrchr(b'\n', fresh).map_or(0, |end| end + 1);
        let count = if all || fresh.len() - whole > TAIL { fresh.len() } else { whole };
        if count > 0 {
            self.module.log(&String::from_utf8_lossy(&fresh[..count]));
        }
        let old = (self.logged + count).saturating_sub(TAIL);
        self.printed.drain(..old);
        self.logged = self.logged + count - old;
    }

    /// Ends the process, and returns a report for [`Module::explain`].
    pub fn bury(mut self, broken: &Broken) -> String {
        let is_interrupted = matches!(broken, Broken::Late | Broken::Bloated);
        // The shims answer this signal with a trace.
        if is_interrupted {
            self.printed.drain(..std::mem::take(&mut self.logged));
            self.life.interrupt();
        } else {
            self.life.dismiss();
        }
        let status = self.end();
        let said = String::from_utf8_lossy(&self.printed).into_owned();
        if is_interrupted {
            self.logged = self.printed.len();
        }
        let is_memory = ["MemoryError", "out of memory", "cannot allocate memory", "bad_alloc"]
            .iter()
            .any(|sign| said.contains(sign));
        let message = match (broken, status) {
            (Broken::Garbled(reason), _) => reason.clone(),
            (Broken::Late, _) => self.module.timed_out(),
            (Broken::Bloated, _) => self.module.out_of_memory(),
            _ if is_memory => self.module.out_of_memory(),
            (_, Some(status)) => format!("its process ended with {status}"),
            (_, None) => "its process has ended".into(),
        };
        format!("{message}\n{said}")
    }

    fn end(&mut self) -> Option<std::process::ExitStatus> {
        let status = self.life.clone().end(|| self.listen());
        self.listen();
        status
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.life.dismiss();
        self.end();
        self.log(true);
    }
}

fn is_passing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}
