//! Lists. The aggregates, such as `sum`, `distinct` and `any`, work on them too.

use weir_api::{Arena, ArenaVec, Field, FunctionDef, Lambda, Record, Stop, Value, function};

use super::sequences::is_empty;
use crate::support::arguments::{Many, Unopened, choice};
use crate::support::limits::{Allowance, MAX_ITEMS, too_many};
use crate::support::scratch::sort_key;

pub static ALL: &[&FunctionDef] =
    &[&MAP, &FILTER, &FIND, &REDUCE, &SORT, &SORT_BY, &FLATTEN, &APPEND, &CONCAT, &ZIP, &RANGE, &COMPACT];

type Items<'a> = ArenaVec<'a, Value<'a>>;

/// Replaces each item of a list with what a lambda makes of it.
///
/// The result is limited to 64 MiB.
#[function(example("map([1, 2], x => x * 10)", "[10,20]"))]
fn map<'a>(list: &'a [Value<'a>], change: Lambda<'a>, arena: &'a Arena) -> Result<&'a [Value<'a>], Stop> {
    let mut allowance = Allowance::new(arena);
    Ok(arena.alloc_slice_try_fill_iter(list.iter().map(|&item| allowance.admit(change.call([item]), 1)))?)
}

/// Keeps the items of a list, or the values of a record, for which a lambda is true.
#[function(
    example("filter([22, 8080], port => port < 1024)", "[22]"),
    example("filter({a: 0, b: 2}, n => n > 0)", r#"{"b":2}"#)
)]
fn filter<'a>(members: Value<'a>, keep: Lambda<'a>, arena: &'a Arena) -> Result<Value<'a>, Stop> {
    let kept = filter_map(members, arena, |member| keep.test([member]).then_some(member));
    kept.ok_or_else(|| Stop::not("a list or a record", members))
}

/// `None` if the value has no members.
fn filter_map<'a>(
    value: Value<'a>,
    arena: &'a Arena,
    change: impl Fn(Value<'a>) -> Option<Value<'a>>,
) -> Option<Value<'a>> {
    match value {
        Value::List(items) => Some(Value::List(
            Items::from_iter_in(items.iter().copied().filter_map(change), arena).into_bump_slice(),
        )),
        Value::Record(record) => {
            let fields = record.without_repeats(arena).fields();
            let kept = fields.filter_map(|field| Some(Field { value: change(field.value)?, ..field }));
            Some(Value::Record(Record::collect(kept, arena)))
        }
        _ => None,
    }
}

/// Gives the first item of a list for which a lambda is true, or null.
#[function(example(r#"find(["a.txt", "b.exe"], name => name.ends_with(".exe"))"#, r#""b.exe""#))]
fn find<'a>(list: &'a [Value<'a>], is_wanted: Lambda<'a>) -> Option<Value<'a>> {
    list.iter().copied().find(|&item| is_wanted.test([item]))
}

/// Folds a list into one value: the lambda gets the result so far, which begins as `start`, and the next item.
///
/// The results of all steps together are limited to 64 MiB.
#[function(example("reduce([2, 3, 4], 1, (product, x) => product * x)", "24"))]
fn reduce<'a>(
    list: &'a [Value<'a>],
    start: Unopened<'a>,
    step: Lambda<'a, 2>,
    arena: &'a Arena,
) -> Result<Value<'a>, Stop> {
    let mut allowance = Allowance::new(arena);
    list.iter().try_fold(start.0, |so_far, &item| allowance.admit(step.call([so_far, item]), 0))
}

/// Sorts a list as the `sort` operator would. Nulls come last, and equal items keep their order.
#[function(
    example(r#"sort(["10", "9", null, 2])"#, r#"[2,"9","10",null]"#),
    example(r#"sort([1, 3, 2], "desc")"#, "[3,2,1]")
)]
fn sort<'a>(list: &'a [Value<'a>], order: Option<&Order>, arena: &'a Arena) -> Result<&'a [Value<'a>], Stop> {
    sorted(list, order, arena, Ok)
}

/// Sorts a list by what a lambda makes of each item.
///
/// The keys together are limited to 64 MiB.
#[function(example(r#"sort_by(["ccc", "a", "bb"], x => length(x))"#, r#"["a","bb","ccc"]"#))]
fn sort_by<'a>(
    list: &'a [Value<'a>],
    key: Lambda<'a>,
    order: Option<&Order>,
    arena: &'a Arena,
) -> Result<&'a [Value<'a>], Stop> {
    let mut allowance = Allowance::new(arena);
    sorted(list, order, arena, |item| allowance.admit(key.call([item]), 0))
}

choice!(Order { Ascending = "asc", Descending = "desc" });

fn sorted<'a>(
    list: &[Value<'a>],
    order: Option<&Order>,
    arena: &'a Arena,
    mut key: impl FnMut(Value<'a>) -> Result<Value<'a>, Stop>,
) -> Result<&'a [Value<'a>], Stop> {
    let descending = order == Some(&Order::Descending);
    let keyed = arena.alloc_slice_try_fill_with(list.len(), |index| {
        key(list[index]).map(|key| (sort_key(key, descending, arena), index))
    })?;
    keyed.sort_unstable();
    Ok(arena.alloc_slice_fill_iter(keyed.iter().map(|&(_, index)| list[index])))
}

/// Replaces the lists inside a list with their items, at every depth or down to `levels`.
#[function(example("flatten([1, [2, [3]]])", "[1,2,3]"), example("flatten([1, [2, [3]]], 1)", "[1,2,[3]]"))]
fn flatten<'a>(list: &'a [Value<'a>], levels: Option<usize>, arena: &'a Arena) -> Items<'a> {
    fn pour<'a>(list: &[Value<'a>], levels: usize, out: &mut Items<'a>) {
        for &item in list {
            match item.open(out.bump()) {
                Value::List(inner) if levels > 0 => pour(inner, levels - 1, out),
                _ => out.push(item),
            }
        }
    }
    let mut out = Items::with_capacity_in(list.len(), arena);
    pour(list, levels.unwrap_or(usize::MAX), &mut out);
    out
}

/// Adds an item to the end of a list. A null list counts as empty.
#[function(example(r#"append(["vpn"], "admin")"#, r#"["vpn","admin"]"#), example("append(null, 1)", "[1]"))]
fn append<'a>(list: Value<'a>, item: Unopened<'a>, arena: &'a Arena) -> Result<Items<'a>, Stop> {
    let items = items_or_none(list)?;
    let mut out = Items::with_capacity_in(items.len() + 1, arena);
    out.extend_from_slice_copy(items);
    out.push(Allowance::new(arena).admit(item.0, 1)?);
    Ok(out)
}

/// Joins lists into one. A null list counts as empty.
#[function(example("concat([1], null, [2, 3])", "[1,2,3]"))]
fn concat<'a>(lists: Many<'a, Unopened<'a>>, arena: &'a Arena) -> Result<Items<'a>, Stop> {
    let mut out = Items::new_in(arena);
    for list in lists.values() {
        out.extend_from_slice_copy(items_or_none(list.open(arena))?);
    }
    Ok(out)
}

fn items_or_none<'a>(list: Value<'a>) -> Result<&'a [Value<'a>], Stop> {
    match list {
        Value::List(items) => Ok(items),
        Value::Null => Ok(&[]),
        other => Err(Stop::not("a list", other)),
    }
}

/// Pairs the items of two lists by position. The shorter list is filled with nulls.
#[function(example(r#"zip(["a", "b"], [1])"#, r#"[["a",1],["b",null]]"#))]
fn zip<'a>(left: &'a [Value<'a>], right: &'a [Value<'a>], arena: &'a Arena) -> Result<&'a [Value<'a>], Stop> {
    let mut allowance = Allowance::new(arena);
    Ok(arena.alloc_slice_try_fill_with(left.len().max(right.len()), |index| {
        let pair = [left, right].map(|list| list.get(index).copied().unwrap_or_default());
        allowance.admit(Value::List(arena.alloc(pair)), 1)
    })?)
}

/// Lists the integers from `start` up to, but not including, `end`. A single argument is the end, from 0.
///
/// The result is limited to a million items.
#[function(example("range(3)", "[0,1,2]"), example("range(10, 0, -5)", "[10,5]"))]
fn range<'a>(
    start: i64,
    end: Option<i64>,
    step: Option<i64>,
    arena: &'a Arena,
) -> Result<&'a [Value<'a>], Stop> {
    let (start, end) = end.map_or((0, start), |end| (start, end));
    let step = step.unwrap_or(1);
    if step == 0 {
        return Err(Stop::unusable("a range cannot have a step of 0"));
    }
    let distance = if (end > start) == (step > 0) { end.abs_diff(start) } else { 0 };
    let count = distance.div_ceil(step.unsigned_abs());
    if count > MAX_ITEMS as u64 {
        return Err(too_many());
    }
    let item = |index| Value::Int((i128::from(start) + index as i128 * i128::from(step)) as i64);
    Ok(arena.alloc_slice_fill_with(count as usize, item))
}

/// Removes nulls and empty strings, lists and records from a list or record, at every depth.
#[function(example(r#"compact({a: null, b: [0, ""], c: {d: []}})"#, r#"{"b":[0]}"#))]
fn compact<'a>(members: Value<'a>, arena: &'a Arena) -> Result<Value<'a>, Stop> {
    fn compacted<'a>(value: Value<'a>, arena: &'a Arena) -> Option<Value<'a>> {
        filter_map(value, arena, |member| {
            let opened = member.open(arena);
            let inner = compacted(opened, arena);
            (!is_empty(inner.unwrap_or(opened))).then_some(inner.unwrap_or(member))
        })
    }
    compacted(members, arena).ok_or_else(|| Stop::not("a list or a record", members))
}
