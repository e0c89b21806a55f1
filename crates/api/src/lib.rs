//! What functions, operators, formats and connectors implement, and what they may use.
//!
//! A part makes one attempt at one thing. Every loop, thread and retry belongs to the engine.

// The derives name this crate as others see it.
extern crate self as weir_api;

mod aggregate;
mod ahead;
mod append;
mod argument;
mod checked;
mod connector;
mod consumer;
mod context;
mod event_time;
mod expr;
mod format;
mod function;
mod level;
mod message;
pub mod metrics;
mod objects;
mod operator;
mod options;
mod reference;
mod registry;
mod scope;
mod secret;
mod sink;
mod stamp;
pub mod state;
mod step;
mod topics;
mod uses;

pub use aggregate::{Aggregate, AggregateDef, AnyAggregate, Column, Room};
pub use ahead::{Ahead, Emit, STACK};
pub use append::append_whole;
pub use argument::{Argument, Lambda, Literal, Prepare, Rest, Returned};
pub use checked::{Checked, Rule};
pub use connector::{
    Ack, Content, Destination, Fault, Identity, Inlet, Lane, Mode, Outcome, Output, Receipt, Rotation, Saver,
    Sleeper, Source, SourceFacts, Stream, Supervisor, Target,
};
pub use consumer::{AnyConsumer, AnyTicket, Consumer, Consuming, Messages, Received};
pub use context::{Context, Event, Events, Notes, Origin, Provenance, Pulse, Rejection, Warning};
pub use event_time::EventTime;
pub use expr::{Aggregation, Env, Expr, FieldRef, FieldTest, SchemaTest, Sieve, Template, Term, Watch, Word};
pub use format::{
    Batch, Chunk, Compressor, Cut, Decoder, Document, MAX_RECORD, Overflow, Piece, Printed, Reader, Refused,
    Scanner, Setting, Splitter, Supply, Unreadable, Wishes, Writer, parse_whole, read_whole,
};
pub use function::{Callable, FunctionDef, FunctionParam, Given, Stop, callable};
pub use level::Level;
pub use message::{Labels, Message, Payload, bodies};
pub use objects::{Follow, Following, Loader, Object, Start, split_endings};
pub use operator::{AnyOperator, Demand, Drain, Facts, Flow, Operator, State, Transform, Turn};
pub use options::{Args, Assignment, Codec, FromArg, FromArgs, FromWord, Options, Size, SortKey};
pub use reference::{Edition, Librarian, Listing, Reference, References};
pub use registry::{
    Aspect, CodecDef, ConnectorDef, Example, FormatDef, OperatorDef, Part, Registry, Rows, summary,
};
pub use scope::{Compiled, Routes, Scope, bind, compile, declarations};
pub use secret::{Secret, Secrets, names_secret, provide_secrets, provided_secret, redact};
pub use sink::{Batching, Framing, Jobs, Limits, Refusal, Sink};
pub use stamp::stamp;
pub use step::{Block, Stage, Step};
pub use topics::{KeyPart, Publication, TopicKey, TopicPattern, Topics};
pub use uses::{Asked, Use};
pub use weir_derive::{Options, function};
pub use weir_syntax::{
    Arity, Diagnostic, Excerpt, Grammar, Kind, Param, Place, Span, Takes, ast, nearest, parse,
    parse_expression,
};
pub use weir_value::*;

pub type Result<T, E = Diagnostic> = std::result::Result<T, E>;
