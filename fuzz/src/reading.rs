//! What must hold for every reader, whatever its input.

use std::sync::Arc;

use weir_api::{Context, Fields, Reader, Registry, Result, Secrets, Step, Transform, Value, json};

use crate::feed::feed;

/// How many times its own size an input may grow to as JSON, and by how many bytes besides.
const GROWTH: usize = 2000;
const ALLOWANCE: usize = 8 << 20;

/// A reader, and the operators after it.
pub struct Reading {
    reader: Arc<dyn Reader>,
    transforms: Vec<Box<dyn Transform>>,
}

#[derive(Debug, PartialEq)]
struct Outcome {
    /// Each event's schema and JSON.
    events: Vec<(String, String)>,
    rejects: Vec<(String, String)>,
}

impl Reading {
    pub fn new(pipeline: &str, registry: &Registry) -> Result<Self> {
        let compiled = weir_api::compile(pipeline, registry, &Secrets::default())?;
        let mut steps = compiled.block.0.into_iter().map(|stage| stage.step);
        let Some(Step::Read(Some(reader))) = steps.next() else { panic!("`{pipeline}` has no reader") };
        let transforms = steps.map(|step| match step {
            Step::Transform(transform) => transform,
            _ => panic!("`{pipeline}` keeps state"),
        });
        Ok(Self { reader, transforms: transforms.collect() })
    }

    pub fn check(&self, input: &[u8]) {
        let whole = self.read(input, &Fields::All, usize::MAX);
        let block = 1 + input.len() / (2 + usize::from(input.last().copied().unwrap_or_default() % 16));
        assert_eq!(self.read(input, &Fields::All, block), whole, "blocks of {block} change the result");
        if let Some(Outcome { events, rejects }) = whole {
            let size: usize = events.iter().map(|(_, text)| text.len()).sum();
            assert!(size <= ALLOWANCE + GROWTH * input.len(), "the input grows to {size} bytes");
            if self.transforms.is_empty() {
                let bare = self.read(input, &Fields::NONE, usize::MAX).expect("it was read before");
                assert_eq!(
                    (bare.events.len(), bare.rejects),
                    (events.len(), rejects),
                    "needing no field matters"
                );
            }
        }
        if !self.reader.is_binary() {
            self.reader.parse(&String::from_utf8_lossy(input), &Context::new(usize::MAX));
        }
    }

    /// `None` if the reader gives up.
    fn read(&self, input: &[u8], needed: &Fields, block: usize) -> Option<Outcome> {
        let mut events = Vec::new();
        let rejects = feed(
            &*self.reader,
            input,
            needed,
            || block,
            |batch, _| {
                let (cx, mut batch) = (Context::new(usize::MAX), batch.to_vec());
                self.transforms.iter().for_each(|transform| transform.apply(&mut batch, &cx));
                for event in batch {
                    let text = json::to_string(Value::Record(event.record));
                    assert!(block < usize::MAX || json::parse(&text).is_ok(), "this is not JSON: {text}");
                    events.push((event.schema.to_owned(), text));
                }
            },
        );
        Some(Outcome { events, rejects: rejects.ok()? })
    }
}
