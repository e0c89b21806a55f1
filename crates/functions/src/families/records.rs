//! Records. Where a key repeats, its last value counts, as it does when a field is read.

use weir_api::{Arena, ArenaVec, Field, FunctionDef, Lambda, Path, Record, Stop, Value, function};

use crate::support::arguments::{Many, Unopened};
use crate::support::limits::Allowance;

pub static ALL: &[&FunctionDef] = &[
    &KEYS,
    &VALUES,
    &ENTRIES,
    &FROM_ENTRIES,
    &HAS,
    &GET,
    &MERGE,
    &PICK,
    &OMIT,
    &MAP_KEYS,
    &MAP_VALUES,
    &FILTER_FIELDS,
];

fn fields<'a>(record: Record<'a>, arena: &'a Arena) -> impl ExactSizeIterator<Item = Field<'a>> {
    record.without_repeats(arena).fields()
}

/// Lists the keys of a record.
#[function(example("keys({host: 1, port: 2})", r#"["host","port"]"#))]
fn keys<'a>(record: Record<'a>, arena: &'a Arena) -> &'a [Value<'a>] {
    arena.alloc_slice_fill_iter(fields(record, arena).map(|field| Value::Text(field.key.name())))
}

/// Lists the values of a record.
#[function(example("values({host: 1, port: 2})", "[1,2]"))]
fn values<'a>(record: Record<'a>, arena: &'a Arena) -> &'a [Value<'a>] {
    arena.alloc_slice_fill_iter(fields(record, arena).map(|field| field.value))
}

/// Lists the fields of a record, each as a record of `key` and `value`.
#[function(example("entries({port: 22})", r#"[{"key":"port","value":22}]"#))]
fn entries<'a>(record: Record<'a>, arena: &'a Arena) -> Result<&'a [Value<'a>], Stop> {
    let [key, value] = ["key", "value"].map(|name| Field::named(name, Value::Null, arena));
    let mut allowance = Allowance::new(arena);
    Ok(arena.alloc_slice_try_fill_iter(fields(record, arena).map(|field| {
        let entry =
            [Field { value: Value::Text(field.key.name()), ..key }, Field { value: field.value, ..value }];
        allowance.admit(Value::Record(Record::new(arena.alloc(entry))), 1)
    }))?)
}

/// Builds a record from a list of pairs, or of records of `key` and `value`.
///
/// The key may also be called `Key`, `name` or `Name`, and the value `Value`. If a key repeats, the last value wins.
#[function(example(r#"from_entries([["a", 1], {Name: "b", Value: 2}])"#, r#"{"a":1,"b":2}"#))]
fn from_entries<'a>(list: &'a [Value<'a>], arena: &'a Arena) -> Result<Record<'a>, Stop> {
    let field = |entry: &Value<'a>| {
        let pair = match entry.open(arena) {
            Value::List(&[key, value]) => Some((key, value)),
            Value::Record(entry) => {
                let first_of = |names: &[&str]| names.iter().find_map(|name| entry.get_named(name));
                first_of(&["key", "Key", "name", "Name"])
                    .map(|key| (key, first_of(&["value", "Value"]).unwrap_or_default()))
            }
            _ => None,
        };
        let (key, value) =
            pair.ok_or_else(|| Stop::unusable(format!("{} is not a key and a value", entry.excerpt())))?;
        Ok(Field::named(key_text(key, arena)?, value, arena))
    };
    Ok(Record::new(arena.alloc_slice_try_fill_iter(list.iter().map(field))?).without_repeats(arena))
}

/// A null earns a warning too, since the whole record is lost with it.
fn key_text<'a>(key: Value<'a>, arena: &'a Arena) -> Result<&'a str, Stop> {
    key.open(arena).to_text(arena).ok_or_else(|| Stop::unusable(format!("{} cannot be a key", key.excerpt())))
}

/// Tells whether a record has a key or dotted path, even if its value is null.
#[function(example(r#"has({user: {id: null}}, "user.id")"#, "true"), example(r#"has({}, "user")"#, "false"))]
fn has<'a>(record: Value<'a>, path: &str, arena: &'a Arena) -> Result<bool, Stop> {
    Ok(look_up(record_or_none(record)?, path, arena).is_some())
}

/// Reads a key or dotted path that may differ for each event.
///
/// `default` is the result if the field is missing or the key is null, but not if the field is there and null.
#[function(
    example(r#"get({user: {id: 7}}, "user.id")"#, "7"),
    example(r#"get({"6": "tcp"}, 17, "other")"#, r#""other""#)
)]
fn get<'a>(
    record: Value<'a>,
    path: Value<'a>,
    default: Option<Unopened<'a>>,
    arena: &'a Arena,
) -> Result<Option<Value<'a>>, Stop> {
    let record = record_or_none(record)?;
    let found = if path.is_null() { None } else { look_up(record, key_text(path, arena)?, arena) };
    Ok(found.or(default.map(|default| default.0)))
}

fn record_or_none(record: Value) -> Result<Record, Stop> {
    match record {
        Value::Record(record) => Ok(record),
        Value::Null => Ok(Record::EMPTY),
        other => Err(Stop::not("a record", other)),
    }
}

/// Finds what a [`Path`] would: the nested field first, then a key with dots in it.
fn look_up<'a>(record: Record<'a>, path: &str, arena: &'a Arena) -> Option<Value<'a>> {
    let mut dots = memchr::memchr_iter(b'.', path.as_bytes()).take(Path::MAX_SEGMENTS);
    let nested = dots.find_map(|dot| match record.get_named(&path[..dot])?.open(arena) {
        Value::Record(inner) => look_up(inner, &path[dot + 1..], arena),
        _ => None,
    });
    nested.or_else(|| record.get_named(path))
}

/// Combines records, and the records inside them. For any other value the later one wins.
///
/// A null in place of a whole record counts as empty. To combine only the top level, write `{...a, ...b}`.
#[function(example(
    "merge({user: {id: 7}, n: 1}, {user: {admin: true}, n: 2})",
    r#"{"user":{"id":7,"admin":true},"n":2}"#
))]
fn merge<'a>(records: Many<'a, Unopened<'a>>, arena: &'a Arena) -> Result<Record<'a>, Stop> {
    records
        .values()
        .try_fold(Record::EMPTY, |all, next| Ok(merged(all, record_or_none(next.open(arena))?, arena)))
}

fn merged<'a>(earlier: Record<'a>, later: Record<'a>, arena: &'a Arena) -> Record<'a> {
    if earlier.is_empty() {
        return later;
    }
    let mut all = earlier.without_repeats(arena).to_vec(later.len(), arena);
    let by_name = arena.alloc_slice_fill_iter(0..all.len());
    by_name.sort_unstable_by_key(|&index| all[index].key.name());
    for field in fields(later, arena) {
        let Ok(found) = by_name.binary_search_by_key(&field.key.name(), |&index| all[index].key.name())
        else {
            all.push(field);
            continue;
        };
        let value = &mut all[by_name[found]].value;
        *value = match (value.open(arena), field.value.open(arena)) {
            (Value::Record(earlier), Value::Record(later)) => Value::Record(merged(earlier, later, arena)),
            _ => field.value,
        };
    }
    Record::new(all.into_bump_slice())
}

/// Keeps only some fields of a record, in the order that they have there.
///
/// Each argument is a key, a dotted path, or a list of those.
#[function(example(r#"pick({a: 1, b: {c: 2, d: 3}, e: 4}, "a", "b.c")"#, r#"{"a":1,"b":{"c":2}}"#))]
fn pick<'a>(record: Record<'a>, paths: Many<'a, Unopened<'a>>, arena: &'a Arena) -> Result<Record<'a>, Stop> {
    Ok(sift(record, &sorted_paths(&paths, arena)?, 0, true, arena))
}

/// Removes some fields from a record.
///
/// Each argument is a key, a dotted path, or a list of those.
#[function(example(
    r#"omit({user: {id: 7, pin: 1234}, raw: ""}, ["raw", "user.pin"])"#,
    r#"{"user":{"id":7}}"#
))]
fn omit<'a>(record: Record<'a>, paths: Many<'a, Unopened<'a>>, arena: &'a Arena) -> Result<Record<'a>, Stop> {
    Ok(sift(record, &sorted_paths(&paths, arena)?, 0, false, arena))
}

fn sorted_paths<'a>(
    given: &Many<'a, Unopened<'a>>,
    arena: &'a Arena,
) -> Result<ArenaVec<'a, &'a [u8]>, Stop> {
    let mut paths = ArenaVec::new_in(arena);
    for argument in given.values().map(|argument| argument.open(arena)) {
        let listed = if let Value::List(items) = argument { items } else { std::slice::from_ref(&argument) };
        for &path in listed.iter().filter(|path| !path.is_null()) {
            paths.push(key_text(path, arena)?.as_bytes());
        }
    }
    paths.sort_unstable();
    Ok(paths)
}

/// Keeps either the fields that `paths` name, or the others. The first `depth` bytes of each path lead to `record`.
fn sift<'a>(
    record: Record<'a>,
    paths: &[&[u8]],
    depth: usize,
    keeps_named: bool,
    arena: &'a Arena,
) -> Record<'a> {
    let sifted = record.fields().filter_map(|field| {
        let name = field.key.name().as_bytes();
        if paths.binary_search_by_key(&name, |path| &path[depth..]).is_ok() {
            return keeps_named.then_some(field);
        }
        let before =
            |mark: &u8| paths.partition_point(|path| path[depth..].iter().lt(name.iter().chain([mark])));
        // The slash follows the dot in ASCII.
        let inside = &paths[before(&b'.')..before(&b'/')];
        let Some(Value::Record(inner)) = (!inside.is_empty()).then(|| field.value.open(arena)) else {
            return (!keeps_named).then_some(field);
        };
        let inner = sift(inner, inside, depth + name.len() + 1, keeps_named, arena);
        (!keeps_named || !inner.is_empty()).then_some(Field { value: Value::Record(inner), ..field })
    });
    Record::collect(sifted, arena)
}

/// Replaces each key of a record with what a lambda makes of it.
///
/// If two keys become the same, the last value wins. The keys together are limited to 64 MiB.
#[function(example("map_keys({Host: 1}, key => lower(key))", r#"{"host":1}"#))]
fn map_keys<'a>(record: Record<'a>, change: Lambda<'a>, arena: &'a Arena) -> Result<Record<'a>, Stop> {
    let mut allowance = Allowance::new(arena);
    let renamed = arena.alloc_slice_try_fill_iter(record.fields().map(|field| {
        let key = allowance.admit(change.call([Value::Text(field.key.name())]), 0)?;
        Ok(Field::named(key_text(key, arena)?, field.value, arena))
    }))?;
    Ok(Record::new(renamed).without_repeats(arena))
}

/// Replaces each value of a record with what a lambda makes of it.
///
/// The result is limited to 64 MiB.
#[function(example("map_values({a: 1, b: 2}, n => n * 8)", r#"{"a":8,"b":16}"#))]
fn map_values<'a>(record: Record<'a>, change: Lambda<'a>, arena: &'a Arena) -> Result<Record<'a>, Stop> {
    let mut allowance = Allowance::new(arena);
    let changed = fields(record, arena)
        .map(|field| Ok(Field { value: allowance.admit(change.call([field.value]), 1)?, ..field }));
    Ok(Record::new(arena.alloc_slice_try_fill_iter(changed)?))
}

/// Keeps the fields of a record for which a lambda of the key and the value is true.
#[function(example(
    r#"filter_fields({_id: 1, n: 2}, (key, value) => not key.starts_with("_"))"#,
    r#"{"n":2}"#
))]
fn filter_fields<'a>(record: Record<'a>, keep: Lambda<'a, 2>, arena: &'a Arena) -> Record<'a> {
    Record::collect(
        fields(record, arena).filter(|field| keep.test([Value::Text(field.key.name()), field.value])),
        arena,
    )
}
