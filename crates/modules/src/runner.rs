//! What every runtime does for a module.

use weir_api::{Arena, Diagnostic, Event, Result, Value};

/// What a handler has returned for one event, or why the event is rejected.
pub type Answer<'a> = Result<Value<'a>, String>;

/// Tells the handlers that a factory has made apart.
pub type InstanceId = u64;

/// Why a hook has failed.
pub struct Failure {
    pub reason: String,
    /// Something that the module talks to is down, and no event is to blame.
    pub is_outage: bool,
}

impl From<String> for Failure {
    fn from(reason: String) -> Self {
        Self { reason, is_outage: false }
    }
}

impl From<Failure> for Diagnostic {
    fn from(failure: Failure) -> Self {
        Self::error(failure.reason)
    }
}

/// One loaded copy of a module's code. It loads the code again if it must give a copy up.
pub trait Runner: Send {
    /// The names of the functions that the module has.
    fn exports(&self) -> &[String];

    /// Calls `setup`, unless this copy has had that call. It comes before each of the calls below.
    fn set_up(&mut self) -> Result<(), Failure>;

    /// Answers each event, in order.
    fn handle<'a>(
        &mut self,
        instance: Option<InstanceId>,
        events: &[Event<'a>],
        arena: &'a Arena,
        answers: &mut Vec<Answer<'a>>,
    ) -> Result<(), Failure>;

    /// Takes events as JSON.
    fn write(&mut self, events: &[&[u8]]) -> Result<(), Failure>;

    /// The next thing that a source yields, as JSON. `None` at its end, or once it is to stop.
    fn read(&mut self, is_stopping: Stopping) -> Result<Option<String>, Failure>;

    fn tear_down(&mut self) -> Result<(), Failure>;

    /// Gives an instance the state, as JSON, that it is to be made with.
    fn restore(&mut self, instance: InstanceId, state: String);

    fn save(&mut self, instance: InstanceId) -> Result<Option<String>, Failure>;

    fn release(&mut self, instance: InstanceId);
}

pub type Stopping = std::sync::Arc<dyn Fn() -> bool + Send + Sync>;

/// Adds the events that an answer stands for, which take after `cause`. The error is why it stands for none.
pub fn spread<'a>(
    answer: Value<'a>,
    cause: &Event<'a>,
    arena: &'a Arena,
    out: &mut Vec<Event<'a>>,
) -> Result<(), String> {
    let (answer, before) = (answer.open(arena), out.len());
    let items = if let Value::List(items) = answer { items } else { std::slice::from_ref(&answer) };
    for item in items {
        match item.open(arena) {
            Value::Record(record) => out.push(Event { record, ..*cause }),
            Value::Null | Value::Bool(false) => {}
            other => {
                out.truncate(before);
                return Err(format!("it gave a {} in place of an event", other.type_name()));
            }
        }
    }
    Ok(())
}

/// Text from a language whose strings may hold half of a surrogate pair, which becomes U+FFFD.
pub fn text<'a>(bytes: &[u8], arena: &'a Arena) -> &'a str {
    if let Ok(text) = std::str::from_utf8(bytes) {
        return arena.alloc_str(text);
    }
    let mended = bytes.utf8_chunks().flat_map(|chunk| {
        [chunk.valid(), if chunk.invalid().first() == Some(&0xed) { "\u{fffd}" } else { "" }]
    });
    arena.alloc_str(&mended.collect::<String>())
}
