//! The state of `summarize`.
//!
//! Once the groups outgrow their share of the budget, all further rows are sorted by key on disk and
//! added at the end, one group at a time. Each group still sees its rows in input order, so the
//! results are the same as in memory.

use serde::{Deserialize, Serialize, Serializer};
use weir_api::state::{KeySet, Sorter, Strings, damaged, hash};
use weir_api::{AnyAggregate, Arena, Column, Context, Event, Record, Result, Room, Value, decode, encode};

use super::Grouping;

/// One batch, evaluated.
pub struct Rows<'a> {
    pub keys: Strings,
    pub hashes: Vec<u32>,
    /// Row by row.
    pub key_values: Vec<Value<'a>>,
    /// Aggregation by aggregation.
    pub arguments: Vec<Value<'a>>,
}

impl Rows<'_> {
    pub fn with_capacity(rows: usize, plan: &Grouping) -> Self {
        Self {
            keys: Strings::with_capacity(rows),
            hashes: Vec::with_capacity(rows),
            key_values: Vec::with_capacity(rows * plan.keys.len()),
            arguments: Vec::with_capacity(rows * plan.aggregations.len()),
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Groups {
    keys: KeySet,
    /// Each group's keys as they were first spelled, packed.
    key_values: Strings,
    columns: Columns,
    /// What the aggregates hold beyond their fixed size.
    used: usize,
    /// The rows that came after memory was full, and how many they are.
    #[serde(serialize_with = "refuse_late_rows")]
    late: Option<(Sorter, u64)>,
    /// With late rows: all finished groups, in the order in which they were first seen.
    finished: Option<Sorter>,
    given: usize,
}

/// Prepared values mean something only to the process that prepared them.
fn refuse_late_rows<S: Serializer>(late: &Option<(Sorter, u64)>, out: S) -> Result<S::Ok, S::Error> {
    if late.is_none() {
        out.serialize_none()
    } else {
        Err(serde::ser::Error::custom("it has outgrown memory"))
    }
}

impl Groups {
    pub fn add<'a>(&mut self, plan: &Grouping, rows: &Rows<'a>, cx: &'a Context) -> Result<()> {
        let (count, width) = (rows.hashes.len(), plan.keys.len());
        let pack_keys = |row: usize, out: &mut Vec<u8>| {
            rows.key_values[row * width..][..width].iter().for_each(|value| encode(*value, out))
        };
        if let Some((sorter, arrived)) = &mut self.late {
            let mut payload = Vec::new();
            for (row, key) in rows.keys.iter().enumerate() {
                payload.clear();
                payload.extend((self.keys.keys().len() as u64 + *arrived).to_be_bytes());
                rows.arguments[row..].iter().step_by(count).for_each(|value| encode(*value, &mut payload));
                pack_keys(row, &mut payload);
                sorter.push(key, &payload, cx.budget / 4)?;
                *arrived += 1;
            }
            return Ok(());
        }
        let groups = self.keys.insert_all(&rows.keys, &rows.hashes);
        for (row, &group) in groups.iter().enumerate() {
            if group as usize == self.key_values.len() {
                self.key_values.push_with(|out| pack_keys(row, out));
            }
        }
        let mut room = Room { used: self.used, budget: cx.budget };
        for (index, (aggregate, column)) in self.columns.live(plan)?.iter_mut().enumerate() {
            aggregate.add(
                &mut **column,
                &groups,
                &rows.arguments[index * count..][..count],
                &mut room,
                &cx.arena,
            )?;
        }
        self.used = room.used;
        if self.keys.keys().len() > 1 && self.size(plan) > cx.budget / 2 {
            self.late = Some(Default::default());
        }
        Ok(())
    }

    pub fn size(&self, plan: &Grouping) -> usize {
        let fixed: usize =
            plan.aggregations.iter().map(|aggregation| aggregation.aggregate.state_size()).sum();
        self.keys.size() + self.key_values.size() + self.keys.keys().len() * fixed + self.used
    }

    /// Appends the next group's keys and the results of its aggregations. False if there is none.
    pub fn next<'a>(
        &mut self,
        plan: &Grouping,
        values: &mut Vec<Value<'a>>,
        cx: &'a Context,
    ) -> Result<bool> {
        if let Some((late, _)) = self.late.take() {
            self.finished = Some(self.finish_with(late, plan, cx)?);
        }
        if let Some(finished) = &mut self.finished {
            return finished
                .pop()?
                .map_or(Ok(false), |(_, packed)| unpack(packed, values, &cx.arena).map(|()| true));
        }
        if self.given == self.key_values.len().max(plan.keys.is_empty().into()) {
            return Ok(false);
        }
        if !plan.keys.is_empty() {
            unpack(self.key_values.get(self.given), values, &cx.arena)?;
        }
        self.columns.take(plan, self.given as u32, values, &cx.arena, cx)?;
        self.given += 1;
        Ok(true)
    }

    fn finish_with(&mut self, mut late: Sorter, plan: &Grouping, cx: &Context) -> Result<Sorter> {
        let (mut finished, mut arena) = (Sorter::default(), Arena::new());
        let (spare, mut is_finished) = (self.key_values.len() as u32, vec![false; self.key_values.len()]);
        let mut finish = |columns: &mut Columns, group: &Open, arena: &Arena| {
            let (mut results, mut packed) = (Vec::new(), group.key_values.clone());
            columns.take(plan, group.number, &mut results, arena, cx)?;
            results.iter().for_each(|value| encode(*value, &mut packed));
            finished.push(&group.order, &packed, cx.budget / 4)
        };
        let in_memory = |number: u32| Open {
            number,
            order: u64::from(number).to_be_bytes(),
            key_values: self.key_values.get(number as usize).to_vec(),
        };
        let (mut open, mut open_key): (Option<Open>, _) = (None, Vec::new());
        while let Some((key, payload)) = late.pop()? {
            arena.reset();
            let (order, mut rest) = payload.split_first_chunk().ok_or_else(damaged)?;
            let arguments = plan
                .aggregations
                .iter()
                .map(|_| decode(&mut rest, &arena))
                .collect::<Option<Vec<_>>>()
                .ok_or_else(damaged)?;
            if let Some(group) = open.take_if(|_| open_key != key) {
                finish(&mut self.columns, &group, &arena)?;
            }
            let group = open.get_or_insert_with(|| {
                key.clone_into(&mut open_key);
                let known =
                    self.keys.find(key, hash(key)).inspect(|&number| is_finished[number as usize] = true);
                known.map_or_else(
                    || Open { number: spare, order: *order, key_values: rest.to_vec() },
                    in_memory,
                )
            });
            let mut room = Room { used: self.used, budget: cx.budget };
            for ((aggregate, column), value) in self.columns.live(plan)?.iter_mut().zip(arguments) {
                aggregate.add(&mut **column, &[group.number], &[value], &mut room, &arena)?;
            }
            self.used = room.used;
        }
        for group in
            open.into_iter().chain((0..spare).filter(|&number| !is_finished[number as usize]).map(in_memory))
        {
            arena.reset();
            finish(&mut self.columns, &group, &arena)?;
        }
        Ok(finished)
    }
}

/// A group that is being finished.
struct Open {
    number: u32,
    /// Where it comes in the output.
    order: [u8; 8],
    key_values: Vec<u8>,
}

fn unpack<'a>(packed: &[u8], values: &mut Vec<Value<'a>>, arena: &'a Arena) -> Result<()> {
    let mut rest = &*arena.alloc_slice_copy(packed);
    while !rest.is_empty() {
        values.push(decode(&mut rest, arena).ok_or_else(damaged)?);
    }
    Ok(())
}

type Live = Vec<(std::sync::Arc<dyn AnyAggregate>, Box<Column>)>;

/// Each aggregation's states. Only the aggregate can read them back, so restored ones wait as bytes.
#[derive(Default, Deserialize)]
#[serde(from = "Vec<Vec<u8>>")]
struct Columns {
    live: Live,
    saved: Vec<Vec<u8>>,
}

impl Columns {
    fn live(&mut self, plan: &Grouping) -> Result<&mut Live> {
        for (index, aggregation) in plan.aggregations.iter().enumerate().skip(self.live.len()) {
            let aggregate = aggregation.aggregate.clone();
            let column = self
                .saved
                .get(index)
                .map_or_else(|| Ok(aggregate.column()), |saved| aggregate.restore(saved))?;
            self.live.push((aggregate, column));
        }
        self.saved.clear();
        Ok(&mut self.live)
    }

    fn take<'a>(
        &mut self,
        plan: &Grouping,
        group: u32,
        values: &mut Vec<Value<'a>>,
        arena: &'a Arena,
        cx: &Context,
    ) -> Result<()> {
        for ((aggregate, column), aggregation) in self.live(plan)?.iter_mut().zip(&plan.aggregations) {
            values.push(aggregate.take(&mut **column, group, arena)?.unwrap_or_else(|stop| {
                aggregation.argument.give_up(stop, &cx.env(&Event::new(Record::EMPTY)));
                Value::Null
            }));
        }
        Ok(())
    }
}

impl From<Vec<Vec<u8>>> for Columns {
    fn from(saved: Vec<Vec<u8>>) -> Self {
        Self { live: Vec::new(), saved }
    }
}

impl Serialize for Columns {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let live = self.live.iter().map(|(aggregate, column)| aggregate.save(&**column));
        let saved = live.chain(self.saved.iter().cloned().map(Ok)).collect::<Result<Vec<_>>>();
        saved.map_err(|error| serde::ser::Error::custom(error.message()))?.serialize(out)
    }
}
