//! A program that runs while a test talks to it.

use std::io::Read;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::Arc;
use std::thread::JoinHandle;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};

use super::binary::{Exit, Folder};
use super::services::is_bound;
use super::wait_until;

/// It is killed if the test ends first.
pub struct Running {
    child: Child,
    /// Standard output and standard error.
    outputs: [Arc<Mutex<Vec<u8>>>; 2],
    readers: Vec<JoinHandle<()>>,
}

impl Folder {
    pub fn launch(&self, pipeline: &str) -> Running {
        Running::new(self.start(&[pipeline]))
    }

    /// Returns once the pipeline listens on the port. `protocol` is `tcp` or `udp`.
    #[track_caller]
    pub fn listen(&self, protocol: &str, port: u16, pipeline: &str) -> Running {
        let mut running = self.launch(pipeline);
        wait_until(|| {
            assert!(running.child.try_wait().unwrap().is_none(), "{}", running.text(1));
            is_bound(protocol, port)
        });
        running
    }
}

impl Running {
    pub fn spawn(command: &mut Command) -> Self {
        Self::new(
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap(),
        )
    }

    pub fn new(mut child: Child) -> Self {
        let pipes: [Box<dyn Read + Send>; 2] =
            [Box::new(child.stdout.take().unwrap()), Box::new(child.stderr.take().unwrap())];
        let outputs: [Arc<Mutex<Vec<u8>>>; 2] = Default::default();
        let readers = pipes.into_iter().zip(outputs.clone()).map(|(mut pipe, output)| {
            std::thread::spawn(move || {
                let mut buffer = vec![0; 64 << 10];
                while let Ok(count @ 1..) = pipe.read(&mut buffer) {
                    output.lock().extend_from_slice(&buffer[..count]);
                }
            })
        });
        Self { child, readers: readers.collect(), outputs }
    }

    pub fn stdin(&mut self) -> ChildStdin {
        self.child.stdin.take().unwrap()
    }

    fn text(&self, output: usize) -> String {
        String::from_utf8_lossy(&self.outputs[output].lock()).into_owned()
    }

    pub fn has_printed(&self, fragment: &str) -> bool {
        self.text(0).contains(fragment)
    }

    #[track_caller]
    pub fn prints(&self, fragment: &str) {
        wait_until(|| self.has_printed(fragment));
    }

    pub fn has_said(&self, fragment: &str) -> bool {
        self.text(1).contains(fragment)
    }

    #[track_caller]
    pub fn says(&self, fragment: &str) {
        wait_until(|| self.has_said(fragment));
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    #[track_caller]
    pub fn stop(self) -> Exit {
        self.signal(Signal::TERM);
        self.wait()
    }

    #[track_caller]
    pub fn wait(mut self) -> Exit {
        wait_until(|| self.child.try_wait().unwrap().is_some());
        self.readers.drain(..).for_each(|reader| reader.join().unwrap());
        Exit {
            status: self.child.wait().unwrap().code().unwrap_or(-1),
            stdout: self.text(0),
            stderr: self.text(1),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("printed: {:.1000}\nsaid: {}", self.text(0), self.text(1));
        }
        _ = (self.child.kill(), self.child.wait());
    }
}
