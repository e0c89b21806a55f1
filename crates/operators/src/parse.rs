use std::sync::Arc;

use weir_api::{
    Context, Demand, Events, FieldRef, OperatorDef, Options, Path, Reader, Record, Span, Transform, Value,
};

pub fn definition() -> OperatorDef {
    OperatorDef::transform::<Parse>("parse")
        .example(
            "parse body json | drop body",
            r#"{"id":1,"body":"{\"id\":2,\"ok\":true}"}"#,
            r#"{"id":1,"ok":true}"#,
        )
        .example(
            "parse line csv --header user,uid --into account",
            r#"{"line":"root,0"}"#,
            r#"{"line":"root,0","account":{"user":"root","uid":0}}"#,
        )
}

/// Reads a text field in any format, and adds the fields that the event does not have yet.
///
/// An event whose field does not hold exactly one record passes on unchanged, with a counted warning.
#[derive(Options)]
struct Parse {
    /// The text. It stays in the event.
    #[option(positional)]
    field: FieldRef,
    /// Its format.
    #[option(positional)]
    format: Arc<dyn Reader>,
    /// Puts the whole result into this field instead.
    into: Option<Path>,
    #[option(flatten)]
    span: Span,
}

impl Transform for Parse {
    fn apply<'a>(&'a self, events: &mut Events<'a>, cx: &'a Context) {
        for event in events {
            let (record, arena) = (event.record, &cx.arena);
            let value = self.field.get(record, arena).unwrap_or_default().open(arena);
            let Some(parsed) = value.to_text(arena).and_then(|text| self.format.parse(text, cx)) else {
                if !value.is_null() {
                    cx.warn(self.span, "miss", || {
                        format!("{} could not be parsed, so the event passed on unchanged", value.excerpt())
                    });
                }
                continue;
            };
            event.record = match &self.into {
                Some(target) => target.set(record, Value::Record(parsed), arena),
                None => Record::collect(
                    record
                        .fields()
                        .chain(parsed.fields().filter(|field| record.position(field.key).is_none())),
                    arena,
                ),
            };
        }
    }

    fn needs(&self, mut downstream: Demand) -> Demand {
        self.into.iter().chain([&self.field.path]).for_each(|path| downstream.fields.add(path));
        downstream
    }
}
