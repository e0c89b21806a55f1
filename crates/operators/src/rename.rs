use weir_api::{
    Arena, Assignment, Context, Demand, Diagnostic, Events, FieldRef, OperatorDef, Options, Path, Record,
    Result, Step, Transform,
};

pub fn definition() -> OperatorDef {
    OperatorDef::new("rename", |Rename { pairs }| {
        let pairs = pairs.into_iter().map(pair).collect::<Result<Vec<_>>>()?;
        let feeds = |(index, (new, _)): (usize, &(Path, FieldRef))| {
            pairs[index + 1..]
                .iter()
                .any(|(_, old)| old.path.segments().zip(new.segments()).all(|(old, new)| old == new))
        };
        Ok(vec![Step::transform(Renaming { is_tangled: pairs.iter().enumerate().any(feeds), pairs })])
    })
    .example(
        "rename src = id.orig_h",
        r#"{"id.orig_h":"10.0.0.1","port":22}"#,
        r#"{"src":"10.0.0.1","port":22}"#,
    )
}

/// Gives fields new names. A field that stays in the same record keeps its place.
#[derive(Options)]
struct Rename {
    /// `NEW = OLD`. An event that lacks `OLD` is left as it is; otherwise it replaces any `NEW`.
    #[option(positional)]
    pairs: Vec<Assignment>,
}

fn pair(assignment: Assignment) -> Result<(Path, FieldRef)> {
    match (assignment.target, assignment.value.as_field()) {
        (Some(new), Some(old)) if assignment.is_named => Ok((new, old.clone())),
        _ => {
            Err(Diagnostic::error("expected two fields").at(assignment.span).help("write `rename NEW = OLD`"))
        }
    }
}

struct Renaming {
    pairs: Vec<(Path, FieldRef)>,
    /// One pair's new name is a later one's old name, as in a swap, so all are read before any is written.
    is_tangled: bool,
}

impl Renaming {
    fn in_turn<'a>(&'a self, record: Record<'a>, arena: &'a Arena) -> Record<'a> {
        self.pairs.iter().fold(record, |record, (new, old)| {
            let Some(value) = old.get(record, arena) else { return record };
            let in_place = old.path.rename_in_place(new.remove(record, arena).unwrap_or(record), new, arena);
            in_place
                .unwrap_or_else(|| new.set(old.path.remove(record, arena).unwrap_or(record), value, arena))
        })
    }

    fn at_once<'a>(&'a self, record: Record<'a>, arena: &'a Arena) -> Record<'a> {
        let rest =
            self.pairs.iter().fold(record, |rest, (_, old)| old.path.remove(rest, arena).unwrap_or(rest));
        self.pairs.iter().fold(rest, |rest, (new, old)| {
            old.get(record, arena).map_or(rest, |value| new.set(rest, value, arena))
        })
    }
}

impl Transform for Renaming {
    fn apply<'a>(&'a self, events: &mut Events<'a>, cx: &'a Context) {
        let rename = if self.is_tangled { Self::at_once } else { Self::in_turn };
        events.iter_mut().for_each(|event| event.record = rename(self, event.record, &cx.arena));
    }

    fn needs(&self, mut downstream: Demand) -> Demand {
        self.pairs
            .iter()
            .flat_map(|(new, old)| [new, &old.path])
            .for_each(|path| downstream.fields.add(path));
        downstream
    }
}
