//! What sinks find in the usual places: an event's fields, and the secrets that need no option.

use weir_api::ast::{Arg, ArgKind, Piece};
use weir_api::{Args, Diagnostic, Env, FromArg, Record, Result, Secret, Value, parse_expression};

/// Opened, and not null.
pub fn field<'a>(event: &Env<'a>, name: &str) -> Option<Value<'a>> {
    member(event.record, name, event)
}

pub fn member<'a>(record: Record<'a>, name: &str, event: &Env<'a>) -> Option<Value<'a>> {
    record.get_named(name).map(|value| value.open(event.arena())).filter(|value| !value.is_null())
}

/// Not empty.
pub fn text<'a>(event: &Env<'a>, name: &str) -> Option<&'a str> {
    field(event, name).map(|value| value.display(event.arena())).filter(|text| !text.is_empty())
}

/// The members of `attributes` that are not null, as text.
pub fn attributes<'a>(event: &Env<'a>) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
    let arena = event.arena();
    let record = field(event, "attributes").and_then(|value| value.to_record(arena)).unwrap_or(Record::EMPTY);
    let given = record.without_repeats(arena).fields().filter(|field| !field.value.is_null());
    given.map(move |field| (field.key.name(), field.value.display(arena)))
}

/// An option, or else what `secret(NAME)` gives. A run needs it, but a check or a test does not.
pub fn secret(args: &Args, name: &str, option: &str) -> Result<Secret> {
    let word = ArgKind::Word(vec![Piece::Expr(parse_expression(&format!("secret(\"{name}\")"))?)]);
    Secret::from_arg(&Arg { kind: word, span: args.span }, args.scope).map_err(|error| {
        Diagnostic::error(error.message())
            .help(format!("set `{name}` or `{name}_FILE`, or give `--{option}`"))
    })
}

/// Declares a type that is the secret of this name where it is a flattened field.
macro_rules! usual_secret {
    ($type:ident, $name:literal, $option:literal) => {
        struct $type(weir_api::Result<weir_api::Secret>);

        impl weir_api::Options for $type {
            const DOC: &'static str = "";

            fn params() -> Vec<weir_api::Param> {
                Vec::new()
            }

            fn bind(args: &weir_api::Args) -> weir_api::Result<Self> {
                Ok(Self($crate::usual::secret(args, $name, $option)))
            }
        }
    };
}

pub(crate) use usual_secret;
