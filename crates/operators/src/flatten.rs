use weir_api::{
    Arena, ArenaString, ArenaVec, Context, Events, Field, Key, OperatorDef, Options, Record, Transform,
    unique_names,
};

pub fn definition() -> OperatorDef {
    OperatorDef::transform::<Flatten>("flatten").example(
        "flatten",
        r#"{"a":{"b":1,"c":[2]}}"#,
        r#"{"a.b":1,"a.c":[2]}"#,
    )
}

/// Turns nested records into fields with joined names. Lists and empty records stay as they are.
///
/// Where two names turn out the same, the later one gets a number, as in `a.b_2`.
#[derive(Options)]
struct Flatten {
    /// What joins the names.
    #[option(default = ".")]
    separator: String,
}

impl Flatten {
    /// Returns whether a name holds the separator, which is how two can turn out the same.
    fn add<'a>(
        &self,
        record: Record<'a>,
        prefix: Option<&str>,
        out: &mut ArenaVec<'a, Field<'a>>,
        arena: &'a Arena,
    ) -> bool {
        let mut may_collide = false;
        for field in record.fields() {
            may_collide |= field.key.name().contains(&self.separator);
            let joined = prefix.map(|prefix| {
                let parts = [prefix, &self.separator, field.key.name()];
                let mut name =
                    ArenaString::with_capacity_in(parts.iter().map(|part| part.len()).sum(), arena);
                name.extend(parts);
                name.into_bump_str()
            });
            match field.value.to_record(arena) {
                Some(inner) if !inner.is_empty() => {
                    may_collide |= self.add(inner, joined.or(Some(field.key.name())), out, arena)
                }
                _ => out.push(joined.map_or(field, |name| Field::named(name, field.value, arena))),
            }
        }
        may_collide
    }
}

impl Transform for Flatten {
    fn apply<'a>(&'a self, events: &mut Events<'a>, cx: &'a Context) {
        let arena = &cx.arena;
        for event in events
            .iter_mut()
            .filter(|event| event.record.fields().any(|field| field.value.to_record(arena).is_some()))
        {
            let mut fields = ArenaVec::with_capacity_in(2 * event.record.len(), arena);
            let may_collide = self.add(event.record, None, &mut fields, arena);
            let flat = Record::new(fields.into_bump_slice());
            event.record = flat;
            if may_collide && flat.without_repeats(arena).len() < flat.len() {
                let names = unique_names(flat.fields().map(|field| field.key.name().to_owned()));
                let renamed = flat
                    .fields()
                    .zip(&names)
                    .map(|(field, name)| Field { key: Key::in_arena(arena.alloc_str(name), arena), ..field });
                event.record = Record::collect(renamed, arena);
            }
        }
    }
}
