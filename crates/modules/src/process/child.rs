//! A module's process: the socket that it is spoken to on, and what it prints.

use std::io::{self, ErrorKind, PipeReader, Read, Write};
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{Arc, LazyLock, mpsc};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process_group, setrlimit};

use crate::module::Module;

/// The file descriptor that the module finds the socket under.
const SOCKET: i32 = 3;
/// What a language's runtime may map beside the module's own memory: threads' stacks, compiled code and the like.
const RUNTIME_MEMORY: u64 = 256 << 20;
/// How much of the end of the output is kept, for when the process dies.
const TAIL: usize = 64 << 10;
/// How often a wait asks whether to go on.
const LOOK: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
const CLOSE_LOOK: Timespec = Timespec { tv_sec: 0, tv_nsec: 2_000_000 };
/// How long a process gets to say where it is, or to finish dying.
const LAST_WORDS: Duration = Duration::from_millis(1000);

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
    process: std::process::Child,
    is_reaped: bool,
    socket: UnixStream,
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
        let ((socket, theirs), (output, writer)) = (UnixStream::pair()?, io::pipe()?);
        let most = Some(module.manifest.memory as u64 + RUNTIME_MEMORY);
        let theirs = rustix::io::fcntl_dupfd_cloexec(theirs, SOCKET + 1)?;
        // SAFETY: it makes only system calls. The descriptor that it overwrites is never closed by it.
        unsafe {
            command.pre_exec(move || {
                // A lower limit that is already there stays.
                _ = setrlimit(Resource::Data, Rlimit { current: most, maximum: most });
                _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
                #[cfg(target_os = "linux")]
                rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
                let mut target = std::mem::ManuallyDrop::new(OwnedFd::from_raw_fd(SOCKET));
                Ok(rustix::io::dup2(&theirs, &mut target)?)
            })
        };
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).process_group(0);
        let process = spawn_for_good(command)?;
        socket.set_nonblocking(true)?;
        rustix::io::ioctl_fionbio(&output, true)?;
        Ok(Self {
            module,
            process,
            is_reaped: false,
            socket,
            output: Some(output),
            printed: Vec::new(),
            logged: 0,
            inbox: Vec::new(),
            ceiling: None,
        })
    }

    pub fn send(&mut self, mut bytes: &[u8], gives_up: &dyn Fn() -> bool) -> Result<(), Broken> {
        self.printed.drain(..std::mem::take(&mut self.logged));
        while !bytes.is_empty() {
            match self.socket.write(bytes) {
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
        let output = self.output.as_ref().map_or(self.socket.as_fd(), AsFd::as_fd);
        let mut watched = [PollFd::new(&self.socket, wanted), PollFd::new(&output, PollFlags::IN)];
        _ = poll(&mut watched, Some(if self.ceiling.is_some() { &CLOSE_LOOK } else { &LOOK }));
        if self.ceiling.is_some_and(|ceiling| self.resident() > Some(ceiling)) {
            return Err(Broken::Bloated);
        }
        if !watched[1].revents().is_empty() {
            self.listen();
            self.log(false);
        }
        let (before, most) = (self.inbox.len(), self.module.manifest.memory);
        match (&self.socket).take(most as u64).read_to_end(&mut self.inbox) {
            _ if self.inbox.len() >= most => Err(Broken::Garbled(self.module.out_of_memory())),
            _ if self.inbox.len() > before => Ok(()),
            // What it has started may hold the socket open.
            Err(error) if is_passing(&error) && !self.has_ended() => {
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
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id())).ok()?;
        let kibibytes = status.split_once("VmRSS:")?.1.split_whitespace().next()?;
        Some(kibibytes.parse::<usize>().ok()? << 10)
    }

    /// It leaves the process unreaped, so that its number stays taken until its group is killed.
    fn has_ended(&self) -> bool {
        use rustix::process::{WaitId, WaitIdOptions as Options, waitid};
        let options = Options::EXITED | Options::NOHANG | Options::NOWAIT;
        !matches!(waitid(WaitId::Pid(Pid::from_child(&self.process)), options), Ok(None))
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
            _ = rustix::process::kill_process(Pid::from_child(&self.process), Signal::INT);
        }
        let until = Instant::now() + LAST_WORDS;
        while !matches!(broken, Broken::Garbled(_)) && !self.has_ended() && Instant::now() < until {
            self.listen();
            std::thread::sleep(LAST_WORDS / 500);
        }
        self.listen();
        let said = String::from_utf8_lossy(&self.printed).into_owned();
        if is_interrupted {
            self.logged = self.printed.len();
        }
        let is_memory = ["MemoryError", "out of memory", "cannot allocate memory", "bad_alloc"]
            .iter()
            .any(|sign| said.contains(sign));
        let message = match (broken, self.kill()) {
            (Broken::Garbled(reason), _) => reason.clone(),
            (Broken::Late, _) => self.module.timed_out(),
            (Broken::Bloated, _) => self.module.out_of_memory(),
            _ if is_memory => self.module.out_of_memory(),
            (_, Ok(status)) => format!("its process ended with {status}"),
            (_, Err(error)) => format!("its process ended: {error}"),
        };
        format!("{message}\n{said}")
    }

    /// With all that it has started.
    fn kill(&mut self) -> io::Result<std::process::ExitStatus> {
        if !self.is_reaped {
            _ = kill_process_group(Pid::from_child(&self.process), Signal::KILL);
            self.is_reaped = true;
        }
        self.process.wait()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        _ = self.kill();
        self.listen();
        self.log(true);
    }
}

/// A module that hangs must not outlive weir. Linux kills it when the thread that has started it ends, so that is
/// one which never does.
fn spawn_for_good(command: Command) -> io::Result<std::process::Child> {
    type Order = (Command, mpsc::Sender<io::Result<std::process::Child>>);
    static PARENT: LazyLock<mpsc::Sender<Order>> = LazyLock::new(|| {
        let (orders, taken) = mpsc::channel::<Order>();
        let serve =
            move || taken.into_iter().for_each(|(mut command, answer)| _ = answer.send(command.spawn()));
        // With no thread, orders fail.
        _ = std::thread::Builder::new().name("modules".into()).spawn(serve);
        orders
    });
    let (answer, spawned) = mpsc::channel();
    _ = PARENT.send((command, answer));
    spawned.recv().unwrap_or_else(|_| Err(io::Error::other("cannot start a thread")))
}

fn is_passing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}
