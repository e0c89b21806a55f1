//! The operator.

use std::sync::Arc;
use std::time::Duration;

use weir_api::{
    Arena, Context, Demand, Diagnostic, Events, Expr, FieldRef, Fields, OperatorDef, Options, Path, Reader,
    Record, Reference, References, Result, Source, Step, Transform, Value,
};

use crate::fed::Mirror;
use crate::loaded::Loaded;
use crate::maxmind::MaxMind;
use crate::table::Shaping;

pub fn definition() -> OperatorDef {
    OperatorDef::new("enrich", Enrich::steps).example(
        "enrich examples/detection/tables/networks.csv --key src --into site",
        "{\"src\":\"10.20.0.7\"}\n{\"src\":\"192.0.2.1\"}",
        "{\"src\":\"10.20.0.7\",\"site\":{\"network\":\"10.20.0.0/16\",\"zone\":\"servers\"}}\n{\"src\":\"192.0.2.1\"}",
    )
}

/// Looks a key up in a table or a MaxMind database, and adds the row. A miss leaves the event as it was.
///
/// A row's key is matched exactly. One that is a subnet also matches its addresses, and the longest wins. Of rows with
/// the same key, the last counts. A key that is a list gets the row of its first item that has one.
///
/// The table is read before the first event. On a live input it is read again when its files change, and takes over
/// only once it is whole. `enrich table NAME` uses a table that another pipeline feeds with `to table`.
#[derive(Options)]
struct Enrich {
    /// Where the table comes from. A file that ends in `.mmdb` is a MaxMind database.
    #[option(positional)]
    source: Box<dyn Source>,
    /// How to read it, if its name does not say.
    #[option(keyword)]
    read: Option<Arc<dyn Reader>>,
    /// What is looked up.
    key: Expr,
    /// The field that gets the row.
    into: Path,
    /// The table's field with the keys. By default, the one that is named as `--key` is, or else the first.
    column: Option<Path>,
    /// The keys are domains, which also match their subdomains in any letter case. The longest wins.
    suffix: bool,
    /// Takes only these fields of a row.
    select: Option<Vec<FieldRef>>,
    /// How often a table that is no file is read again.
    #[option(default = "5min")]
    refresh: Duration,
    #[option(flatten)]
    references: References,
}

/// Gives a key's row as JSON. The error is why its event is rejected.
pub type Find<'f, 'a> = &'f mut dyn FnMut(Value<'a>) -> Result<Option<&'a str>, String>;

pub trait Lookup: Reference {
    /// All lookups of one call see the same rows.
    fn with<'a>(&self, cx: &'a Context, work: &mut dyn FnMut(Find<'_, 'a>)) -> Result<()>;

    /// Nothing but these fields of a row will be looked at.
    fn narrow(&self, _fields: Vec<Path>) {}
}

impl Enrich {
    fn steps(self) -> Result<Vec<Step>> {
        let Self { source, read, key, into, column, suffix, select, refresh, references } = self;
        if source.facts().endless {
            return Err(Diagnostic::error("a table needs an input that ends").help(
                "feed it from another pipeline with `to table NAME --key EXPR`, and use `enrich table NAME`",
            ));
        }
        let (source, shaping) = (Arc::<dyn Source>::from(source), Shaping { is_by_suffix: suffix, select });
        let is_database = |path: &std::path::PathBuf| {
            path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("mmdb"))
        };
        let files = source.files().transpose()?.map(|files| files.paths).unwrap_or_default();
        let lookup: Arc<dyn Lookup> = if let Some(table) = source.table() {
            if column.is_some() || read.is_some() {
                return Err(Diagnostic::error("this table has the keys that `to table` has given it")
                    .help("leave out `--column` and `read`"));
            }
            Arc::new(Mirror::new(table.to_owned(), shaping))
        } else if files.iter().any(is_database) {
            if files.len() > 1 || column.is_some() || read.is_some() || suffix {
                return Err(Diagnostic::error("a MaxMind database is one file, whose keys are networks")
                    .help("write an `enrich` for each, without `--column`, `--suffix` and `read`"));
            }
            Arc::new(MaxMind::new(source, shaping))
        } else {
            let namesake = match &key.reads {
                Fields::Only(paths) => {
                    paths.first().and_then(|path| Some(Path::new(&[path.segments().next_back()?.name()])))
                }
                Fields::All => None,
            };
            Arc::new(Loaded::new(source, read, (column, namesake), shaping, refresh))
        };
        references.add(lookup.clone());
        Ok(vec![Step::transform(Enriching { lookup, key, into })])
    }
}

struct Enriching {
    lookup: Arc<dyn Lookup>,
    key: Expr,
    into: Path,
}

impl Transform for Enriching {
    fn apply<'a>(&'a self, events: &mut Events<'a>, cx: &'a Context) {
        if events.is_empty() {
            return;
        }
        let outcome = self.lookup.with(cx, &mut |find| {
            events.retain_mut(|event| {
                let row = match self.key.open(&cx.env(event)) {
                    Value::Null => Ok(None),
                    Value::List(items) => {
                        items.iter().find_map(|item| find(item.open(&cx.arena)).transpose()).transpose()
                    }
                    key => find(key),
                };
                if let Ok(Some(row)) = row {
                    event.record = self.into.set(event.record, Value::Json(row), &cx.arena);
                }
                row.map_err(|reason| cx.reject_event(event, reason)).is_ok()
            });
        });
        if let Err(error) = outcome {
            events.drain(..).for_each(|event| cx.reject_event(&event, error.message()));
        }
    }

    fn needs(&self, mut downstream: Demand) -> Demand {
        // A name with a dot in it may stand for several.
        let is_plain = |path: &Path| path.segments().all(|key| !key.name().contains('.'));
        if let Fields::Only(paths) = &downstream.fields
            && paths.iter().chain([&self.into]).all(is_plain)
        {
            let meets =
                |path: &&Path| path.segments().zip(self.into.segments()).all(|(one, other)| one == other);
            let inside = |path: &Path| {
                let rest =
                    Vec::from_iter(path.segments().skip(self.into.segments().len()).map(|key| key.name()));
                (!rest.is_empty()).then(|| Path::new(&rest))
            };
            let fields: Option<Vec<_>> = paths.iter().filter(meets).map(inside).collect();
            fields.into_iter().for_each(|fields| self.lookup.narrow(fields));
        }
        downstream.fields.add(&self.into);
        downstream.reading([&self.key.reads])
    }
}

/// The record with only these fields.
pub fn pick<'a>(record: Record<'a>, fields: &'a [FieldRef], arena: &'a Arena) -> Record<'a> {
    let add = |picked, field: &'a FieldRef| {
        field.get(record, arena).map_or(picked, |value| field.path.set(picked, value, arena))
    };
    fields.iter().fold(Record::EMPTY, add)
}
