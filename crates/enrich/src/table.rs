//! Rows by key, packed closely. A row keeps its values as JSON, and shares its field names with those like it.

use std::hash::BuildHasher;
use std::net::IpAddr;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use weir_api::state::{Strings, over_budget};
use weir_api::{Arena, ArenaVec, FieldRef, IpNet, Record, Result, Value, group_key, json};

/// Begins the key of a subnet. UTF-8 has no such byte.
const SUBNET: u8 = 0xfb;
/// Ends each name of a shape and each value of a row. JSON has no such byte.
const END: u8 = 0;
/// Entries begin at multiples of this, so that 32 bits can point to any.
const ALIGNMENT: usize = 4;

pub struct Shaping {
    pub is_by_suffix: bool,
    pub select: Option<Vec<FieldRef>>,
}

/// Rows that are ready to be added: the key, the names and the values of each.
#[derive(Default)]
pub struct Rows(Strings);

impl Shaping {
    /// Returns whether the row has a key.
    pub fn pack<'a>(&'a self, key: Value<'a>, row: Record<'a>, rows: &mut Rows, arena: &'a Arena) -> bool {
        let key = match key.open(arena) {
            Value::Text(text) if text.trim().is_empty() => return false,
            Value::Text(text) if self.is_by_suffix => Value::Text(text.trim().trim_start_matches(['*', '.'])),
            Value::Text(text) => Value::Text(text.trim()),
            Value::Null => return false,
            other => other,
        };
        let row = self.select.as_ref().map_or(row, |fields| crate::enrich::pick(row, fields, arena));
        rows.0.push_with(|out| write_key(key, self.is_by_suffix, out, arena));
        rows.0.push_with(|out| {
            row.fields().for_each(|field| out.extend(field.key.quoted().bytes().chain([END])))
        });
        rows.0.push_with(|out| row.for_each_field(|field| (json::write(field.value, out), out.push(END)).1));
        true
    }
}

/// Keys are equal as they are for `by`, but an address or subnet also equals its other spellings.
fn write_key<'a>(key: Value<'a>, is_by_suffix: bool, out: &mut Vec<u8>, arena: &'a Arena) {
    let spelled = |mark| matches!(key, Value::Text(text) if text.as_bytes().contains(&mark));
    if let Some(subnet) =
        (spelled(b'/') || matches!(key, Value::Subnet(_))).then(|| key.to_subnet()).flatten()
    {
        return write_subnet(subnet, out);
    }
    match (spelled(b':').then(|| key.to_ip()).flatten(), key) {
        (Some(address), _) => group_key(Value::Ip(address), out, arena),
        (_, Value::Text(name)) if is_by_suffix && !name.is_ascii() => {
            group_key(Value::Text(arena.alloc_str(&name.trim_end_matches('.').to_lowercase())), out, arena);
        }
        (_, Value::Text(name)) if is_by_suffix => {
            let start = out.len();
            group_key(Value::Text(name.trim_end_matches('.')), out, arena);
            out[start..].make_ascii_lowercase();
        }
        _ => group_key(key, out, arena),
    }
}

fn write_subnet(subnet: IpNet, out: &mut Vec<u8>) {
    out.extend([SUBNET, subnet.prefix_len()]);
    match subnet.network() {
        IpAddr::V4(address) => out.extend(address.octets()),
        IpAddr::V6(address) => out.extend(address.octets()),
    }
}

#[derive(Default)]
pub struct Table {
    /// For each row: the length of its key, its shape, the key, when it expires if any does, and its values.
    entries: Vec<u8>,
    /// A part of each key's hash, and its entry.
    index: HashTable<(u32, u32)>,
    hasher: RandomState,
    shapes: Vec<Vec<Box<[u8]>>>,
    shape_numbers: HashMap<Box<[u8]>, u32>,
    shapes_size: usize,
    /// The prefix lengths of the IPv4 and IPv6 subnets, longest first.
    prefixes: [Vec<u8>; 2],
    is_by_suffix: bool,
    expires: bool,
}

fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

/// An entry's key, its shape, and all that follows.
#[inline]
fn entry(entries: &[u8], place: u32) -> (&[u8], usize, &[u8]) {
    let (head, rest) = entries[place as usize * ALIGNMENT..].split_at(8);
    let [length, shape] = [0, 1].map(|word| u32::from_le_bytes(head.as_chunks().0[word]) as usize);
    (&rest[..length], shape, &rest[length..])
}

impl Table {
    pub fn new(is_by_suffix: bool, expires: bool) -> Self {
        Self { is_by_suffix, expires, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.index.len()
    }

    /// `until` is in microseconds since 1970, and counts only in a table that expires.
    pub fn add(&mut self, Rows(rows): &Rows, until: i64, budget: usize) -> Result<()> {
        for first in (0..rows.len()).step_by(3) {
            let (key, shape) = (rows.get(first), self.shape_number(rows.get(first + 1)));
            let size = self.entries.len() + self.index.allocation_size() + self.shapes_size;
            let place = u32::try_from(self.entries.len() / ALIGNMENT).ok().filter(|_| size <= budget);
            let place = place.ok_or_else(|| {
                over_budget("the table's rows", budget, "take fewer fields with `--select`")
            })?;
            let until = &until.to_le_bytes()[..8 * usize::from(self.expires)];
            for part in [
                [key.len() as u32, shape].map(u32::to_le_bytes).as_flattened(),
                key,
                until,
                rows.get(first + 2),
            ] {
                self.entries.extend_from_slice(part);
            }
            self.entries.resize(self.entries.len().next_multiple_of(ALIGNMENT), END);
            let hash = self.hasher.hash_one(key) as u32;
            let is_same =
                |&(other, place): &(u32, u32)| other == hash && entry(&self.entries, place).0 == key;
            self.index.entry(spread(hash), is_same, |(hash, _)| spread(*hash)).insert((hash, place));
            if let [SUBNET, prefix, address @ ..] = key {
                let prefixes = &mut self.prefixes[usize::from(address.len() > 4)];
                prefixes
                    .binary_search_by(|known| prefix.cmp(known))
                    .err()
                    .into_iter()
                    .for_each(|at| prefixes.insert(at, *prefix));
            }
        }
        Ok(())
    }

    fn shape_number(&mut self, names: &[u8]) -> u32 {
        if let Some(number) = self.shape_numbers.get(names) {
            return *number;
        }
        let before_value = |name: &[u8]| [b",", &name[..name.len() - 1], b":"].concat().into();
        let shape = Vec::from_iter(names.split_inclusive(|&byte| byte == END).map(before_value));
        self.shapes_size += 2 * names.len() + 32 * shape.len() + 64;
        self.shapes.push(shape);
        *self.shape_numbers.entry(names.into()).or_insert(self.shapes.len() as u32 - 1)
    }

    /// The row as JSON. `scratch` may hold anything.
    pub fn find<'a>(
        &self,
        key: Value<'a>,
        now: i64,
        scratch: &mut Vec<u8>,
        arena: &'a Arena,
    ) -> Option<&'a str> {
        scratch.clear();
        write_key(key, self.is_by_suffix, scratch, arena);
        let mut found = self.get(scratch, now);
        if found.is_none() && (self.is_by_suffix || self.prefixes.iter().any(|prefixes| !prefixes.is_empty()))
        {
            found = match key.to_ip() {
                Some(address) => self.prefixes[usize::from(address.is_ipv6())].iter().find_map(|&prefix| {
                    scratch.clear();
                    write_subnet(IpNet::new(address, prefix).ok()?, scratch);
                    self.get(scratch, now)
                }),
                None if self.is_by_suffix => {
                    memchr::memchr_iter(b'.', scratch).find_map(|dot| self.get(&scratch[dot + 1..], now))
                }
                None => None,
            };
        }
        let (shape, values) = found?;
        let mut row = ArenaVec::with_capacity_in(128, arena);
        for (name, value) in self.shapes[shape].iter().zip(values.split(|&byte| byte == END)) {
            row.extend_from_slices_copy(&[name, value]);
        }
        match row.first_mut() {
            Some(comma) => *comma = b'{',
            None => row.push(b'{'),
        }
        row.push(b'}');
        std::str::from_utf8(row.into_bump_slice()).ok()
    }

    /// The shape, and the bytes from the values on.
    #[inline]
    fn get(&self, key: &[u8], now: i64) -> Option<(usize, &[u8])> {
        let hash = self.hasher.hash_one(key) as u32;
        let is_same = |&(other, place): &(u32, u32)| other == hash && entry(&self.entries, place).0 == key;
        let (_, shape, rest) = entry(&self.entries, self.index.find(spread(hash), is_same)?.1);
        if !self.expires {
            return Some((shape, rest));
        }
        let (until, values) = rest.split_first_chunk()?;
        (now < i64::from_le_bytes(*until)).then_some((shape, values))
    }
}
