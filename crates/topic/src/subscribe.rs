use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use weir_api::{
    Batch, Context, Decoder, Diagnostic, Events, Fault, Following, Inlet, OperatorDef, Options, Reader,
    Registry, Rejection, Result, Source, SourceFacts, Start, Step, TopicPattern,
};

use crate::{Content, Delivery, Request, broker, lines};

/// Events and the end of the run both cut this wait short.
const IDLE: Duration = Duration::from_secs(3600);

/// Reads the events of the topics that match a pattern, for ever.
///
/// Every subscriber gets every event at least once, in the order of its topic. A new one begins with the oldest
/// event that is kept. The same pipeline, run again, goes on where it stopped, with its operators' state, and
/// the topics keep what it has not read in the meantime.
#[derive(Options)]
struct Subscribe {
    /// `a.b` is that topic, `a.*` is `a` and every topic below it, and `*` or `_` is all of them.
    #[option(positional)]
    pattern: TopicPattern,
    /// Where it begins: at the `stored` cursor (the default), at the `beginning` of what is kept, or at the `end`.
    start: Option<Start>,
    /// Reads what the topics hold now, and ends. It has no cursor, and nothing is kept for it.
    once: bool,
    #[option(flatten)]
    json: Decoders,
}

/// Turns what topics hold into events, with the registry's JSON reader.
#[derive(Clone)]
pub struct Decoders {
    json: Arc<dyn Reader>,
    spare: Spare,
}

impl Options for Decoders {
    const DOC: &'static str = "";

    fn params() -> Vec<weir_api::Param> {
        Vec::new()
    }

    fn bind(args: &weir_api::Args) -> Result<Self> {
        Self::new(args.scope.registry())
    }
}

impl Decoders {
    pub fn new(registry: &Registry) -> Result<Self> {
        let part = registry.format("json").and_then(|format| format.reader.as_ref());
        let json = part
            .ok_or_else(|| Diagnostic::error("topics need the format `json`"))?
            .with_defaults(registry)?;
        Ok(Self { json, spare: Spare::default() })
    }

    pub fn batch(&self, content: Content) -> Box<dyn Batch> {
        Box::new(Stretch { content, json: self.json.clone(), decoder: None, spare: self.spare.clone() })
    }
}

pub fn definition() -> OperatorDef {
    OperatorDef::new("subscribe", |Subscribe { pattern, start, once, json }| {
        if once && start.is_some() {
            return Err(Diagnostic::error("give `--once` or `--start`, not both"));
        }
        let (location, start) = (format!("subscribe {}", pattern.as_str()), start.unwrap_or(Start::Stored));
        let following = (!once).then(|| Following::new(location, Duration::ZERO, start));
        let source = Subscriber { pattern, following, decoders: json.clone() };
        Ok(vec![Step::Load(Box::new(source)), Step::Read(Some(json.json))])
    })
    .example("subscribe order.* --once | summarize n = count()", "", r#"{"n":0}"#)
}

struct Subscriber {
    pattern: TopicPattern,
    following: Option<Following>,
    decoders: Decoders,
}

impl Source for Subscriber {
    fn facts(&self) -> SourceFacts {
        match self.following {
            Some(_) => Following::FACTS,
            None => SourceFacts { replayable: true, ..SourceFacts::default() },
        }
    }

    fn following(&self) -> Option<&Following> {
        self.following.as_ref()
    }

    fn subscribes(&self) -> Option<&TopicPattern> {
        Some(&self.pattern)
    }

    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault> {
        let request = Request {
            pattern: self.pattern.clone(),
            subscriber: inlet.identity(),
            start: self.following.as_ref().map_or(Start::Beginning, Following::start),
            is_finite: self.following.is_none(),
        };
        let (run, cursor) = (inlet.supervisor(), |topic: &str| inlet.position(topic));
        let mut subscription = broker::of(inlet.state())?.subscribe(request, &cursor)?;
        subscription.sleeper().into_iter().for_each(|sleeper| run.wake_at_stop(sleeper));
        while !run.is_stopping() {
            let Some(Delivery { topic, content, position, ack }) = subscription.next(IDLE)? else { continue };
            inlet.give_until(self.decoders.batch(content), &topic, position, ack)?;
        }
        Ok(())
    }
}

/// Decoders that no worker is using. They are worth keeping for the shapes that they have learnt.
type Spare = Arc<Mutex<Vec<Box<dyn Decoder>>>>;

struct Stretch {
    content: Content,
    json: Arc<dyn Reader>,
    decoder: Option<Box<dyn Decoder>>,
    spare: Spare,
}

impl Batch for Stretch {
    fn size(&self) -> u64 {
        let (Content::Lines(bytes) | Content::Lost { bytes, .. }) = &self.content;
        bytes.len() as u64
    }

    fn events<'a>(&'a mut self, out: &mut Events<'a>, cx: &'a Context) {
        let (reason, bytes) = match &self.content {
            Content::Lost { reason, bytes } => (&**reason, bytes),
            Content::Lines(bytes) => match simdutf8::basic::from_utf8(bytes) {
                Err(_) => ("a topic holds lines that are not UTF-8", bytes),
                Ok(text) => {
                    let decoder = self.spare.lock().pop().unwrap_or_else(|| self.json.decoder());
                    return lines::read(text, &mut **self.decoder.insert(decoder), out, cx);
                }
            },
        };
        let rejection =
            Rejection { origin: Default::default(), data: Some(bytes.clone()), reason: reason.into() };
        cx.notes.borrow_mut().rejections.push(rejection);
    }
}

impl Drop for Stretch {
    fn drop(&mut self) {
        self.spare.lock().extend(self.decoder.take());
    }
}
