use weir_api::{
    Arena, ArenaVec, Context, Events, Field, OperatorDef, Options, Path, Record, Transform, Value,
};

pub fn definition() -> OperatorDef {
    OperatorDef::transform::<Unflatten>("unflatten").example(
        "unflatten",
        r#"{"id.host":"a","n":1,"id.port":22}"#,
        r#"{"id":{"host":"a","port":22},"n":1}"#,
    )
}

/// Turns fields with joined names into nested records.
///
/// A name stays as it is where nesting it would replace another value.
#[derive(Options)]
struct Unflatten {
    /// What joins the names.
    #[option(default = ".")]
    separator: String,
}

impl Unflatten {
    fn split<'n>(&self, name: &'n str) -> Option<(&'n str, &'n str)> {
        let parts = match self.separator.as_bytes() {
            &[byte] => name.bytes().position(|found| found == byte).map(|at| (&name[..at], &name[at + 1..])),
            _ => name.split_once(&self.separator),
        };
        parts.filter(|(head, rest)| !head.is_empty() && !rest.is_empty())
    }

    fn nest<'a>(&self, record: Record<'a>, depth: usize, arena: &'a Arena) -> Record<'a> {
        if depth == Path::MAX_SEGMENTS {
            return record;
        }
        let mut fields = ArenaVec::from_iter_in(record.fields().map(Some), arena);
        let split = |index: usize| self.split(record.field(index).key.name());
        let mut joined = ArenaVec::from_iter_in(
            (0..record.len()).filter_map(|index| split(index).map(|(head, rest)| (head, index, rest))),
            arena,
        );
        joined.sort_unstable();
        let mut plain = ArenaVec::new_in(arena);
        if !joined.is_empty() {
            plain.extend(
                (0..record.len())
                    .filter(|&index| split(index).is_none())
                    .map(|index| (record.field(index).key.name(), index)),
            );
            plain.sort_unstable();
        }
        for group in joined.chunk_by(|left, right| left.0 == right.0) {
            let (head, first, _) = group[0];
            let existing = plain[..plain.partition_point(|(name, _)| *name <= head)]
                .last()
                .filter(|(name, _)| *name == head);
            let Some(base) = existing
                .map_or(Some(Record::EMPTY), |&(_, index)| record.field(index).value.to_record(arena))
            else {
                continue;
            };
            let added =
                group.iter().map(|&(_, index, rest)| Field::named(rest, record.field(index).value, arena));
            let inner = Record::collect(base.fields().chain(added), arena);
            if base.is_empty() || inner.without_repeats(arena).len() == inner.len() {
                group.iter().for_each(|&(_, index, _)| fields[index] = None);
                fields[existing.map_or(first, |&(_, index)| index)] =
                    Some(Field::named(head, Value::Record(inner), arena));
            }
        }
        let nested = fields.into_iter().flatten().map(|field| match field.value.to_record(arena) {
            Some(inner) => Field { value: Value::Record(self.nest(inner, depth + 1, arena)), ..field },
            None => field,
        });
        Record::collect(nested, arena)
    }
}

impl Transform for Unflatten {
    fn apply<'a>(&'a self, events: &mut Events<'a>, cx: &'a Context) {
        events.iter_mut().for_each(|event| event.record = self.nest(event.record, 0, &cx.arena));
    }
}
