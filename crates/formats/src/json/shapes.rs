//! Reading objects whose shape has come before.
//!
//! A shape is the text between an object's values: keys, punctuation and white space, nested objects
//! included. Shapes share their beginnings in a trie. Matching one takes a vector comparison for each
//! value, and checks the whole object, because the text it is compared with is known to be valid.

use std::hash::BuildHasher;

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, u8x32};
use foldhash::fast::FixedState;
use weir_api::Layout;

use super::learn::Outline;
use super::scan::{Scanner, WINDOW};
use crate::blocks::LEVEL;

/// A shape has fewer values than this.
pub const MAX_MARKS: usize = 512;
/// The most ways in which shapes may go on from one place. Each costs a comparison.
const MAX_BRANCHES: usize = 48;
const MAX_BYTES: usize = 12 << 20;
/// Outlining an object costs this much credit. A miss earns one, and a hit `HIT_CREDIT`, so input
/// whose shapes never repeat spends almost nothing on them.
const OUTLINE_COST: usize = 256;
const HIT_CREDIT: usize = 64;
const MAX_CREDIT: usize = 256 * OUTLINE_COST;
const NONE: u32 = u32::MAX;

/// The text before one value, or after the last. The first node that may follow the value is the next in the list.
#[repr(align(64))]
struct Node {
    head: [u8; 32],
    /// A bit for each byte of `head` that counts.
    mask: u32,
    length: u32,
    /// The length if `head` holds all of the text and a value follows; otherwise too large to be one.
    quick: u8,
    /// Where the whole text is in `Shapes::texts`.
    text: u32,
    /// The node to try if this one does not match.
    other: u32,
    /// Set if the object ends here.
    shape: u32,
}

enum Step {
    Value(usize),
    End(usize),
    Mismatch,
}

pub struct Shape {
    pub layout: Layout,
    pub spaced: bool,
}

/// An object of a known shape.
#[derive(Clone, Copy)]
pub struct Hit {
    pub shape: u32,
    pub end: usize,
    pub marks: usize,
    /// Whether there is white space inside one of its arrays.
    pub spaced: bool,
}

#[derive(Default)]
pub struct Shapes {
    nodes: Vec<Node>,
    texts: Vec<u8>,
    shapes: Vec<Shape>,
    bytes: usize,
    /// How much credit is used up.
    spent: usize,
    /// Hashes of shapes that have come once. Only one that comes again is learnt.
    met: Vec<u64>,
    /// Since the last review: objects that matched and that did not, and shapes that found no room.
    hits: usize,
    misses: usize,
    refused: usize,
}

impl Shapes {
    pub fn get(&self, shape: u32) -> &Shape {
        &self.shapes[shape as usize]
    }

    /// Matches the object at `start`, noting in `marks` where it starts and where each value ends.
    #[inline]
    pub fn scan(&mut self, scanner: &Scanner, start: usize, marks: &mut [u32; MAX_MARKS]) -> Option<Hit> {
        let hit = dispatch!(*LEVEL, simd => self.follow(simd, scanner, start, marks))?;
        self.hits += 1;
        self.spent = self.spent.saturating_sub(HIT_CREDIT);
        Some(hit)
    }

    /// The loop that most of a run's time is spent in. All but the commonest cases are kept out of it, so
    /// that its state stays in registers, and the window's fixed size spares it most bounds checks.
    #[inline(always)]
    fn follow<S: Simd>(
        &self,
        simd: S,
        scanner: &Scanner,
        start: usize,
        marks: &mut [u32; MAX_MARKS],
    ) -> Option<Hit> {
        let (last_window, quick) = (scanner.bytes.len().checked_sub(WINDOW)?, *scanner);
        let (mut nodes, mut at, mut count, mut spaced) = (self.nodes.iter(), start, 0, false);
        while at <= last_window {
            marks[count % MAX_MARKS] = at as u32;
            count += 1;
            let window: &[u8; WINDOW] = quick.bytes[at..].first_chunk()?;
            at = loop {
                let node = nodes.next()?;
                let same = u8x32::load_array_ref(simd, window.first_chunk()?)
                    .simd_eq(u8x32::load_array_ref(simd, &node.head));
                if !same.to_bitmask() as u32 & node.mask == 0 {
                    if let Some(end) = quick.short_value(window, at, node.quick.into()) {
                        break end;
                    }
                    match self.step(node, scanner, at, &mut spaced)? {
                        Step::Value(end) => break end,
                        Step::End(end) => return Some(Hit { shape: node.shape, end, marks: count, spaced }),
                        Step::Mismatch => {}
                    }
                }
                nodes = self.nodes.get(node.other as usize..)?.iter();
            };
        }
        None
    }

    /// Goes on from a node whose head matches at `at`.
    #[inline(never)]
    fn step(&self, node: &Node, scanner: &Scanner, at: usize, spaced: &mut bool) -> Option<Step> {
        let value = at + node.length as usize;
        if node.length > 32 && !scanner.bytes[at..].starts_with(self.text(node)) {
            return Some(Step::Mismatch);
        }
        if node.shape != NONE {
            return Some(Step::End(value));
        }
        match scanner.byte(value)? {
            // Another node's text may go on into an object or white space.
            b'{' | ..=b' ' => Some(Step::Mismatch),
            b'[' => scanner.container(value, spaced).map(Step::Value),
            _ => scanner.scalar(value).map(Step::Value),
        }
    }

    fn text(&self, node: &Node) -> &[u8] {
        &self.texts[node.text as usize..][..node.length as usize]
    }

    /// Takes note of a valid object that did not match.
    pub fn missed(&mut self, object: &[u8]) {
        self.misses += 1;
        self.spent = self.spent.saturating_sub(1);
        if self.spent + OUTLINE_COST > MAX_CREDIT {
            return;
        }
        self.spent += OUTLINE_COST;
        let Some(outline) = std::str::from_utf8(object).ok().and_then(Outline::new) else { return };
        let hash = FixedState::default().hash_one(&outline.texts);
        self.met.resize(4096, 0);
        if std::mem::replace(&mut self.met[hash as usize % 4096], hash) == hash && !self.insert(&outline) {
            self.refused += 1;
        }
    }

    /// Returns false if there is no room.
    fn insert(&mut self, outline: &Outline) -> bool {
        let (mut first, mut known) = (if self.nodes.is_empty() { NONE } else { 0 }, 0);
        let last_branch = loop {
            let Some(text) = outline.texts.get(known) else { return true };
            let link = |index: u32| (index != NONE).then_some(index as usize);
            let branches = std::iter::successors(link(first), |&index| link(self.nodes[index].other));
            match branches.clone().find(|&index| self.text(&self.nodes[index]) == text.as_bytes()) {
                Some(index) => (first, known) = (index as u32 + 1, known + 1),
                None if branches.clone().count() >= MAX_BRANCHES || self.bytes > MAX_BYTES => return false,
                None => break branches.last(),
            }
        };
        if let Some(index) = last_branch {
            self.nodes[index].other = self.nodes.len() as u32;
        }
        for (index, text) in outline.texts.iter().enumerate().skip(known) {
            let is_last = index + 1 == outline.texts.len();
            let mut head = [0; 32];
            head.iter_mut().zip(text.bytes()).for_each(|(to, from)| *to = from);
            self.nodes.push(Node {
                head,
                mask: u32::MAX >> 32_usize.saturating_sub(text.len()),
                length: text.len() as u32,
                quick: if is_last || text.len() > 32 { u8::MAX } else { text.len() as u8 },
                text: self.texts.len() as u32,
                other: NONE,
                shape: if is_last { self.shapes.len() as u32 } else { NONE },
            });
            self.texts.extend_from_slice(text.as_bytes());
            self.bytes += size_of::<Node>() + text.len();
        }
        self.bytes += outline.layout_size();
        self.shapes.push(outline.shape());
        true
    }

    /// Starts afresh if the trie is full of shapes that no longer come. No [`Hit`] may be in use.
    pub fn review(&mut self) {
        if self.hits + self.misses < 20_000 {
            return;
        }
        if self.refused > 0 && self.misses > 4 * self.hits {
            *self = Self { spent: self.spent, ..Self::default() };
        }
        (self.hits, self.misses, self.refused) = (0, 0, 0);
    }
}
