//! Keeping a followed pipeline from reading what it writes, which would never end.

use weir_api::{Diagnostic, Object, Result, Target, split_endings};

use crate::plan::{Action, SinkPlan};
use crate::run::Shared;

/// The names of a run's outputs.
pub struct OwnOutputs(Vec<Name>);

struct Name {
    /// Anything may stand between two of these.
    stretches: Vec<String>,
    /// Events fill it in, so it may also match what is meant as input.
    is_filled: bool,
}

impl OwnOutputs {
    pub fn of(shared: &Shared) -> Self {
        let mut names = Vec::new();
        for node in shared.plan.nodes() {
            let Action::Sink(SinkPlan { target: Target::Objects(destination), .. }) = &node.action else {
                continue;
            };
            // No name has a line break.
            let name = destination.name.stretches().collect::<Vec<_>>().join("\n");
            let (stem, ending) = split_endings(&name);
            let name = if destination.rotation.is_set() { format!("{stem}-\n{ending}") } else { name };
            let is_filled = destination.name.as_fixed().is_none();
            names.extend([Name::new(&format!("{name}.\n.cut"), false), Name::new(&name, is_filled)]);
        }
        let shared = &shared.settings;
        names.extend(shared.rejects.iter().map(|path| Name::new(&path.to_string_lossy(), false)));
        let stored =
            shared.state.iter().flat_map(|state| ["rejects", "follow"].map(|folder| state.join(folder)));
        names.extend(stored.map(|folder| Name::new(&format!("{}/\n", folder.display()), false)));
        Self(names)
    }

    /// Fails if there is no telling.
    pub fn include(&self, object: &Object) -> Result<bool> {
        match self.0.iter().find(|name| name.matches(&object.name)) {
            Some(name) if name.is_filled && !object.is_extra => Err(Diagnostic::error(format!(
                "{} is followed, but has a name that this pipeline writes",
                object.name
            ))
            .help("write to another folder, so that events do not go round for ever")),
            found => Ok(found.is_some()),
        }
    }
}

impl Name {
    fn new(name: &str, is_filled: bool) -> Self {
        let whole = std::path::absolute(name).ok().filter(|_| !name.contains("://"));
        let whole = whole.as_ref().map_or(name.into(), |path| path.to_string_lossy());
        Self { stretches: whole.split('\n').map(str::to_owned).collect(), is_filled }
    }

    /// What stands between two stretches has no slash.
    fn matches(&self, name: &str) -> bool {
        let slashes = |text: &str| text.matches('/').count();
        let Some((first, [middle @ .., last])) = self.stretches.split_first() else {
            return self.stretches == [name];
        };
        let between = name.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
        let rest = between.and_then(|between| {
            middle.iter().try_fold(between, |rest, stretch| Some(rest.split_once(stretch)?.1))
        });
        rest.is_some()
            && slashes(name) == self.stretches.iter().map(|stretch| slashes(stretch)).sum::<usize>()
    }
}
