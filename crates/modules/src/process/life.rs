//! The start and the end of a module's process. None outlives weir.

use std::io;
use std::net::Shutdown;
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, LazyLock, Weak, mpsc};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{
    Pid, Resource, Rlimit, Signal, WaitId, WaitIdOptions, kill_process_group, setrlimit, waitid,
};

/// The file descriptor that the module finds the socket under.
const SOCKET: i32 = 3;
/// What a language's runtime may map beside the module's own memory: threads' stacks, compiled code and the like.
const RUNTIME_MEMORY: u64 = 256 << 20;
/// How long a process gets to end by itself.
const GRACE: Duration = Duration::from_secs(1);

static ALL: Mutex<Vec<Weak<Life>>> = Mutex::new(Vec::new());

pub struct Life {
    pub id: Pid,
    pub socket: UnixStream,
    /// `None` once it is reaped.
    process: Mutex<Option<Child>>,
}

/// Lets the modules' processes end in good order, so that they write out what they have buffered.
pub fn end_processes() {
    let all: Vec<_> = ALL.lock().iter().filter_map(Weak::upgrade).collect();
    let until = Instant::now() + GRACE;
    all.iter().for_each(|life| life.dismiss());
    all.iter().for_each(|life| _ = life.end_by(until, || {}));
}

impl Life {
    pub fn begin(mut command: Command, memory: usize) -> io::Result<Arc<Self>> {
        let (socket, theirs) = UnixStream::pair()?;
        let theirs = rustix::io::fcntl_dupfd_cloexec(theirs, SOCKET + 1)?;
        let most = Some(memory as u64 + RUNTIME_MEMORY);
        socket.set_nonblocking(true)?;
        // SAFETY: it makes only system calls. The descriptor that it overwrites is never closed by it.
        unsafe {
            command.process_group(0).pre_exec(move || {
                // A lower limit that is already there stays.
                _ = setrlimit(Resource::Data, Rlimit { current: most, maximum: most });
                _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
                #[cfg(target_os = "linux")]
                rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
                let mut target = std::mem::ManuallyDrop::new(OwnedFd::from_raw_fd(SOCKET));
                Ok(rustix::io::dup2(&theirs, &mut target)?)
            })
        };
        let process = spawn_for_good(command)?;
        let life = Arc::new(Self { id: Pid::from_child(&process), socket, process: Some(process).into() });
        let mut all = ALL.lock();
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&life));
        Ok(life)
    }

    /// It leaves the process unreaped, so that its number stays taken until its group is killed.
    pub fn has_ended(&self) -> bool {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        !matches!(waitid(WaitId::Pid(self.id), options), Ok(None))
    }

    /// Tells it that no more requests will come.
    pub fn dismiss(&self) {
        _ = self.socket.shutdown(Shutdown::Both);
    }

    pub fn interrupt(&self) {
        self.process.lock().iter().for_each(|_| _ = rustix::process::kill_process(self.id, Signal::INT));
    }

    /// Gives it a moment to end, and then kills it with all that it has started.
    pub fn end(&self, meanwhile: impl FnMut()) -> Option<ExitStatus> {
        self.end_by(Instant::now() + GRACE, meanwhile)
    }

    fn end_by(&self, until: Instant, mut meanwhile: impl FnMut()) -> Option<ExitStatus> {
        let mut held = self.process.lock();
        let mut process = held.take()?;
        while !self.has_ended() && Instant::now() < until {
            meanwhile();
            std::thread::sleep(GRACE / 1000);
        }
        _ = kill_process_group(self.id, Signal::KILL);
        process.wait().ok()
    }
}

/// A module that hangs must not outlive weir. Linux kills it when the thread that has started it ends, so that is
/// one which never does.
fn spawn_for_good(command: Command) -> io::Result<Child> {
    type Order = (Command, mpsc::Sender<io::Result<Child>>);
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
