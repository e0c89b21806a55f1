use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use weir_api::{
    Destination, Diagnostic, Fault, KeyPart, Mode, OperatorDef, Options, Output, Result, Rotation, Saver,
    Size, Step, Supervisor, Target, Template, TopicKey, TopicPattern,
};

use crate::{Publisher, Retention, broker, lines};

const LONGEST_NAME: usize = 200;
const SMALLEST_TOPIC: u64 = 64 << 10;
/// Fewer bytes than this wait for more, or for the next sync.
const GATHERED: usize = 64 << 10;
/// How long a publisher waits for room before the user is told, and how long until the user is told again.
const PATIENCE: Duration = Duration::from_secs(1);
const REMINDER: Duration = Duration::from_secs(60);

/// Adds events to a durable topic in the state folder, for `subscribe` to read.
///
/// They come back exactly as they went in, with their `#schema`. An event counts as delivered once it is synced to
/// disk. What is unread is kept: when the topic or the disk is full, the pipeline waits, and says for whom.
#[derive(Options)]
struct Publish {
    /// The topic, such as `auth.failed`. Events may fill it in, as in `order.${state}`.
    #[option(positional)]
    topic: Name,
    /// Where a stack's topics are divided among machines, events with the same values of these stay together.
    key: Option<Vec<KeyPart>>,
    /// The most that each topic holds, from 64Ki up. What every subscriber has read makes room.
    #[option(default = "1Gi")]
    max_size: Size,
    /// How long events that every subscriber has read are kept, for subscribers that are yet to come.
    #[option(default = "1d")]
    max_age: Duration,
    /// Deletes the oldest events at these limits even if they are unread, with a warning, rather than wait.
    drop_unread: bool,
}

struct Name(Template);

impl weir_api::FromArg for Name {
    const TAKES: weir_api::Takes = weir_api::Takes::Word("TOPIC");

    fn from_arg(arg: &weir_api::ast::Arg, scope: &weir_api::Scope) -> Result<Self> {
        let template = Template::from_arg(arg, scope)?;
        let (name, is_odd) =
            (template.outline(), |letter: char| letter.is_control() || "/\\".contains(letter));
        if name.is_empty() || name.len() > LONGEST_NAME || name.starts_with('.') || name.contains(is_odd) {
            return Err(Diagnostic::error(format!("`{name}` cannot be the name of a topic")).help(format!(
                "use 1 to {LONGEST_NAME} bytes, with no slash, backslash or control character, and no dot first"
            )));
        }
        if template.as_fixed().is_some_and(|name| TopicPattern::new(name).is_wildcard()) {
            return Err(Diagnostic::error(format!("`{name}` is a pattern")).help("name one topic"));
        }
        Ok(Self(template))
    }
}

pub fn definition() -> OperatorDef {
    OperatorDef::new("publish", |Publish { topic, key, max_size, max_age, drop_unread }| {
        if max_size.0 < SMALLEST_TOPIC {
            return Err(Diagnostic::error("`--max-size` is below the least of 64Ki"));
        }
        let saver = Box::new(Topics(
            Retention { size: max_size.0, age: max_age, drops_unread: drop_unread },
            key.map(Into::into),
        ));
        let destination = Destination { saver, name: topic.0, rotation: Rotation::default() };
        Ok(vec![Step::Write(Box::new(lines::Printer)), Step::Save(Target::Objects(destination))])
    })
    .example("publish order.${state} --max-size 10Gi", r#"{"id":7,"state":"paid"}"#, "")
}

struct Topics(Retention, Option<TopicKey>);

impl Saver for Topics {
    fn open(&self, name: &str, mode: Mode) -> Result<Box<dyn Output>, Fault> {
        if name.len() > LONGEST_NAME {
            return Err(Fault::Reject(format!(
                "the topic's name is longer than the limit of {LONGEST_NAME} bytes"
            )));
        }
        let publisher = broker::of(mode.state)?.publisher(name, self.0)?;
        Ok(Box::new(Topic { publisher, gathered: Vec::new(), run: mode.run.clone(), told: None }))
    }

    fn is_topic(&self) -> bool {
        true
    }

    fn topic_key(&self) -> Option<TopicKey> {
        self.1.clone()
    }
}

struct Topic {
    publisher: Box<dyn Publisher>,
    gathered: Vec<u8>,
    run: Arc<dyn Supervisor>,
    /// When the user was last told that there is no room.
    told: Option<Instant>,
}

impl Topic {
    /// Waits for room for as long as the run goes on.
    fn append(&mut self, mut lines: &[u8]) -> io::Result<()> {
        let mut since = None;
        loop {
            let outcome = self.publisher.append(&mut lines);
            self.publisher.warnings().into_iter().for_each(|warning| self.run.warn(warning));
            let Err(Fault::Waiting(cause)) = outcome else { return outcome.map_err(io::Error::other) };
            let has_waited = since.get_or_insert_with(Instant::now).elapsed() >= PATIENCE;
            if has_waited && self.told.is_none_or(|told| told.elapsed() >= REMINDER) {
                self.told = Some(Instant::now());
                self.run.warn(Diagnostic::warning(format!("{cause}; waiting")).help(
                    "run its subscribers, or remove one with `weir topics forget`; see also `weir help publish`",
                ));
            }
            self.run.back_off(0, Fault::Waiting(cause)).map_err(io::Error::other)?;
            // Its subscribers may be stopping too, and the source may have no other copy.
            if self.run.is_stopping() {
                self.publisher.overflow();
            }
        }
    }
}

impl Write for Topic {
    /// `lines` are whole.
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        if self.gathered.len() + lines.len() >= GATHERED {
            self.flush()?;
        }
        if lines.len() >= GATHERED {
            self.append(lines)?;
        } else {
            self.gathered.extend_from_slice(lines);
        }
        Ok(lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let gathered = std::mem::take(&mut self.gathered);
        self.append(&gathered)
    }
}

impl Output for Topic {
    fn publish(&mut self) -> io::Result<Option<String>> {
        self.sync().map(|()| None)
    }

    fn sync(&mut self) -> io::Result<()> {
        self.flush()?;
        self.publisher.sync().map_err(io::Error::other)
    }

    fn rest(&mut self) -> io::Result<()> {
        self.sync()
    }

    fn commit(mut self: Box<Self>) -> io::Result<()> {
        self.sync()
    }
}
