//! Many byte strings in a few allocations.

use std::hash::{BuildHasher, Hasher};
use std::sync::LazyLock;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use serde::{Deserialize, Deserializer, Serialize};

/// A list of byte strings.
#[derive(Default, Serialize, Deserialize)]
pub struct Strings {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Strings {
    /// Has room for this many short strings.
    pub fn with_capacity(count: usize) -> Self {
        Self { bytes: Vec::with_capacity(count * 24), ends: Vec::with_capacity(count) }
    }

    /// Adds whatever `write` appends as one string, and returns it.
    #[inline]
    pub fn push_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> &[u8] {
        let start = self.bytes.len();
        write(&mut self.bytes);
        self.ends.push(self.bytes.len());
        &self.bytes[start..]
    }

    pub fn push(&mut self, string: &[u8]) {
        self.push_with(|bytes| bytes.extend_from_slice(string));
    }

    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        &self.bytes[index.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[index]]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (0..self.len()).map(|index| self.get(index))
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The bytes in use.
    pub fn size(&self) -> usize {
        self.bytes.len() + size_of_val(self.ends.as_slice())
    }
}

/// The hash that a [`KeySet`] expects. It differs between runs, so input cannot be made to collide.
#[inline]
pub fn hash(key: &[u8]) -> u32 {
    static STATE: LazyLock<RandomState> = LazyLock::new(RandomState::default);
    let mut hasher = STATE.build_hasher();
    hasher.write(key);
    hasher.finish() as u32
}

/// Distinct keys, numbered in the order in which they first came.
#[derive(Default, Serialize)]
#[serde(transparent)]
pub struct KeySet {
    keys: Strings,
    /// Each key's hash and number.
    #[serde(skip)]
    table: HashTable<(u32, u32)>,
}

#[inline]
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

/// Most keys are so short that calling the library would cost more than comparing them.
#[inline(always)]
fn same(left: &[u8], right: &[u8]) -> bool {
    match left.len() {
        8..=16 if left.len() == right.len() => {
            (left.first_chunk::<8>() == right.first_chunk()) & (left.last_chunk::<8>() == right.last_chunk())
        }
        _ => left == right,
    }
}

impl KeySet {
    /// The key's number, and whether it is new.
    #[inline]
    pub fn insert(&mut self, key: &[u8], hash: u32) -> (u32, bool) {
        let is_same = |&(known, number): &(u32, u32)| known == hash && self.keys.get(number as usize) == key;
        match self.table.entry(spread(hash), is_same, |&(hash, _)| spread(hash)) {
            Entry::Occupied(entry) => (entry.get().1, false),
            Entry::Vacant(entry) => {
                let number = u32::try_from(self.keys.len()).expect("the memory budget allows fewer keys");
                entry.insert((hash, number));
                self.keys.push(key);
                (number, true)
            }
        }
    }

    /// The numbers of those keys that it is likely to hold. Looking many up before using any lets the
    /// memory they are in be fetched side by side.
    fn fetch(&self, hashes: &[u32]) -> Vec<u32> {
        let guess = |&hash: &u32| {
            self.table.find(spread(hash), |&(known, _)| known == hash).map_or(u32::MAX, |&(_, number)| number)
        };
        let guesses = Vec::from_iter(hashes.iter().map(guess));
        let ends =
            Vec::from_iter(guesses.iter().filter_map(|&number| self.keys.ends.get(number as usize).copied()));
        std::hint::black_box(
            ends.iter()
                .filter_map(|end| self.keys.bytes.get(end.wrapping_sub(1)))
                .fold(0, |all, byte| all ^ byte),
        );
        guesses
    }

    /// Like [`Self::insert`] for each of a batch of keys, but quicker.
    pub fn insert_all(&mut self, keys: &Strings, hashes: &[u32]) -> Vec<u32> {
        let mut numbers = self.fetch(hashes);
        for ((number, key), &hash) in numbers.iter_mut().zip(keys.iter()).zip(hashes) {
            if *number == u32::MAX || !same(self.keys.get(*number as usize), key) {
                *number = self.insert(key, hash).0;
            }
        }
        numbers
    }

    #[inline]
    pub fn find(&self, key: &[u8], hash: u32) -> Option<u32> {
        let is_same = |&(known, number): &(u32, u32)| known == hash && self.keys.get(number as usize) == key;
        self.table.find(spread(hash), is_same).map(|&(_, number)| number)
    }

    pub fn keys(&self) -> &Strings {
        &self.keys
    }

    /// About how many bytes it takes. This depends on the keys alone, so limits strike at the same key every time.
    pub fn size(&self) -> usize {
        self.keys.size() + self.keys.len() * 16
    }
}

impl<'de> Deserialize<'de> for KeySet {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let mut set = Self::default();
        Strings::deserialize(input)?.iter().for_each(|key| _ = set.insert(key, hash(key)));
        Ok(set)
    }
}
