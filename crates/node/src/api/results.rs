//! The answer to a run, which is sent while the run goes on. A slow client holds the run back, and one that
//! leaves stops it.

use std::io::{self, ErrorKind, Write};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, StreamBody};
use hyper::StatusCode;
use hyper::body::Frame;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};
use weir_api::{Destination, Fault, Mode, Output, Rotation, Saver, Target, Template};
use weir_engine::Probe;

use super::answer::{Answer, answer};

/// How often the client hears the counts. Writing is also what shows that it has left.
const BEAT: Duration = Duration::from_millis(250);
const QUEUED_BATCHES: usize = 4;

enum Piece {
    Bytes(Bytes),
    /// With whether the answer is complete.
    End(bool),
}

#[derive(Default)]
struct Control {
    interrupt: Arc<AtomicBool>,
    probe: OnceLock<Arc<Probe>>,
}

/// The run's end of the answer.
#[derive(Clone)]
pub struct Results {
    queue: mpsc::Sender<Piece>,
    control: Arc<Control>,
    /// The answer is messages, one on each line. If not, it is only what the sink writes.
    has_messages: bool,
}

struct Listener {
    queued: mpsc::Receiver<Piece>,
    control: Arc<Control>,
    next_beat: Option<Instant>,
}

pub fn open(has_messages: bool) -> (Results, Answer) {
    let ((queue, queued), control) = (mpsc::channel(QUEUED_BATCHES), Arc::<Control>::default());
    let next_beat = has_messages.then(|| Instant::now() + BEAT);
    let listener = Listener { queued, control: control.clone(), next_beat };
    let frames = futures_util::stream::unfold(listener, |mut listener| async {
        let next = listener.next().await?;
        Some((next.map(Frame::data), listener))
    });
    let media_type = if has_messages { "application/x-ndjson" } else { "application/octet-stream" };
    let answer = answer(StatusCode::OK, media_type, "").map(|_| StreamBody::new(frames).boxed_unsync());
    (Results { queue, control, has_messages }, answer)
}

impl Listener {
    async fn next(&mut self) -> Option<io::Result<Bytes>> {
        let piece = match self.next_beat {
            None => self.queued.recv().await,
            Some(beat) if beat <= Instant::now() => return Some(Ok(self.progress())),
            Some(beat) => match timeout_at(beat, self.queued.recv()).await {
                Ok(piece) => piece,
                Err(_) => return Some(Ok(self.progress())),
            },
        };
        match piece {
            Some(Piece::Bytes(bytes)) => Some(Ok(bytes)),
            Some(Piece::End(true)) => None,
            // The connection is broken off, so that no client takes a part for the whole.
            Some(Piece::End(false)) | None => Some(Err(ErrorKind::Other.into())),
        }
    }

    fn progress(&mut self) -> Bytes {
        self.next_beat = Some(Instant::now() + BEAT);
        let tallies = self.control.probe.get().map(|probe| probe.tallies()).unwrap_or_default();
        let sent: Vec<_> = tallies.iter().map(|tally| tally.sent).collect();
        let rejected: u64 = tallies.iter().map(|tally| tally.rejected).sum();
        format!("{}\n", json!({"progress": {"sent": sent, "rejected": rejected}})).into()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.control.interrupt.store(true, SeqCst);
        self.control.probe.get().iter().for_each(|probe| probe.wake());
    }
}

impl Results {
    pub fn target(&self) -> Target {
        let (saver, name) = (Box::new(self.clone()), Template::fixed("the results"));
        Target::Objects(Destination { saver, name, rotation: Rotation::default() })
    }

    /// Returns what is set when the client leaves.
    pub fn attach(&self, probe: &Arc<Probe>) -> Arc<AtomicBool> {
        self.control.probe.get_or_init(|| probe.clone());
        self.control.interrupt.clone()
    }

    /// A client that has left needs to be told nothing.
    pub fn tell(&self, message: &Value) {
        if self.has_messages {
            _ = self.send(Piece::Bytes(format!("{message}\n").into()));
        }
    }

    /// Where no message can say that the output is not `is_whole`, the answer is broken off.
    pub fn end(&self, message: &Value, is_whole: bool) {
        self.tell(message);
        _ = self.send(Piece::End(is_whole || self.has_messages));
    }

    /// Connectors warn from inside the async runtime too, where a thread must say that it is about to wait.
    fn send(&self, piece: Piece) -> io::Result<()> {
        let sent = tokio::task::block_in_place(|| self.queue.blocking_send(piece));
        sent.map_err(|_| ErrorKind::BrokenPipe.into())
    }
}

impl Saver for Results {
    fn open(&self, _: &str, _: Mode) -> Result<Box<dyn Output>, Fault> {
        Ok(Box::new(self.clone()))
    }
}

impl Write for Results {
    /// The engine writes whole records.
    fn write(&mut self, records: &[u8]) -> io::Result<usize> {
        let mut bytes = Vec::with_capacity(records.len() + records.len() / 8);
        if self.has_messages {
            for event in records.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
                [b"{\"event\":", event, b"}\n"].iter().for_each(|part| bytes.extend_from_slice(part));
            }
        } else {
            bytes.extend_from_slice(records);
        }
        self.send(Piece::Bytes(bytes.into())).map(|()| records.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Output for Results {
    fn commit(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}
