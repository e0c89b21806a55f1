//! Putting values into records, for the operators that take assignments.

use weir_api::{Arena, Assignment, Diagnostic, Env, Field, Path, Record, Result, Span, Stop, Value};

/// Evaluates an assignment in `env` and applies it to `record`.
#[inline]
pub fn assign<'a>(assignment: &'a Assignment, record: Record<'a>, env: &Env<'a>) -> Record<'a> {
    if let Some(target) = &assignment.target {
        return target.set(record, assignment.value.eval(env), env.arena());
    }
    match assignment.value.open(env) {
        Value::Record(whole) => whole,
        other => {
            let reason = format!("{} is not a record, so it cannot become the event", other.excerpt());
            assignment.value.give_up(Stop::unusable(reason), env);
            record
        }
    }
}

/// Builds records that all have the same fields.
#[derive(Default)]
pub struct Builder {
    targets: Vec<Path>,
    is_nested: bool,
}

impl Builder {
    /// Adds a field. `None` stands for `this`.
    pub fn add(&mut self, target: Option<Path>, span: Span) -> Result<()> {
        let Some(target) = target else {
            return Err(Diagnostic::error("this needs a name").at(span).help("write `NAME = this`"));
        };
        if self.targets.iter().any(|known| known.segments().eq(target.segments())) {
            return Err(Diagnostic::error(format!("there already is a field named `{target}`"))
                .at(span)
                .help("give one of them another name, as in `other = …`"));
        }
        self.is_nested |= target.segments().len() > 1;
        self.targets.push(target);
        Ok(())
    }

    pub fn followed_by(mut self, other: &Self) -> Result<Self> {
        other
            .targets
            .iter()
            .try_for_each(|target| self.add(Some(target.clone()), Span::default()))
            .map(|()| self)
    }

    /// `value` gives the value of the field with an index, and is called in order.
    #[inline]
    pub fn build<'a>(&'a self, mut value: impl FnMut(usize) -> Value<'a>, arena: &'a Arena) -> Record<'a> {
        let targets = self.targets.iter().enumerate();
        if self.is_nested {
            return targets
                .fold(Record::EMPTY, |record, (index, target)| target.set(record, value(index), arena));
        }
        Record::new(arena.alloc_slice_fill_iter(
            targets.map(|(index, target)| Field { key: target.dotted(), value: value(index) }),
        ))
    }
}
