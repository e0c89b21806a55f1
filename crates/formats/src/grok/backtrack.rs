//! A matcher for the lines that logs mostly hold: ASCII, and matched with little going back.
//!
//! The library finds groups by noting every state at every byte, which bounds its time. This one takes a run
//! of a class in one loop and notes nothing, so it has a budget instead, and leaves to the library whatever
//! would go beyond it.

use regex_automata::util::primitives::NonMaxUsize;
use regex_syntax::hir::{Class, Hir, HirKind, Look, Repetition};

const MAX_STEPS: usize = 20_000;
/// A longer line goes to the library, as what there is to undo grows with the line.
const MAX_LINE: usize = 16 << 10;
/// How much work a line may take for each of its bytes, and besides.
const WORK_PER_BYTE: usize = 16;
const WORK_ALLOWANCE: usize = 256;

/// Where a group starts or ends, as the library has it.
pub type Slot = Option<NonMaxUsize>;

pub struct Backtracker(Vec<Step>);

#[repr(u8)]
enum Step {
    Byte(u8),
    One(Members),
    Run(Run),
    /// Goes on at `first`, and failing that at `second`.
    Fork {
        first: usize,
        second: usize,
    },
    Jump(usize),
    Save(usize),
    Start,
    End,
    /// Whether a word must start or end here, or must not.
    Boundary(bool),
}

type Members = Box<[bool; 256]>;

struct Run {
    /// `None` stands for every byte.
    members: Option<Members>,
    least: usize,
    most: usize,
    greedy: bool,
}

/// What to do after a mismatch.
#[derive(Clone, Copy)]
enum Undo {
    /// Goes on with `step` at each offset from `at` to `last` in turn, upwards or downwards.
    Retry {
        step: usize,
        at: usize,
        last: usize,
    },
    Restore(usize, Slot),
}

fn members(class: &Class) -> Members {
    let has = |byte: u8| match class {
        Class::Unicode(class) => {
            class.iter().any(|range| (range.start()..=range.end()).contains(&byte.into()))
        }
        Class::Bytes(class) => class.iter().any(|range| (range.start()..=range.end()).contains(&byte)),
    };
    Box::new(std::array::from_fn(|byte| byte < 0x80 && has(byte as u8)))
}

impl Backtracker {
    /// `None` if the expression is very large, or has something that only the library knows.
    pub fn new(expression: &Hir) -> Option<Self> {
        let mut program = Self(Vec::new());
        program.add(expression).map(|()| program)
    }

    fn add(&mut self, expression: &Hir) -> Option<()> {
        match expression.kind() {
            _ if self.0.len() > MAX_STEPS => return None,
            HirKind::Empty => {}
            HirKind::Literal(literal) => self.0.extend(literal.0.iter().copied().map(Step::Byte)),
            HirKind::Class(class) => self.0.push(Step::One(members(class))),
            HirKind::Look(look) => self.0.push(match look {
                Look::Start => Step::Start,
                Look::End => Step::End,
                Look::WordAscii | Look::WordUnicode => Step::Boundary(true),
                Look::WordAsciiNegate | Look::WordUnicodeNegate => Step::Boundary(false),
                _ => return None,
            }),
            HirKind::Repetition(repetition) => self.add_repetition(repetition)?,
            HirKind::Capture(group) => {
                self.0.push(Step::Save(2 * group.index as usize));
                self.add(&group.sub)?;
                self.0.push(Step::Save(2 * group.index as usize + 1));
            }
            HirKind::Concat(parts) => parts.iter().try_for_each(|part| self.add(part))?,
            HirKind::Alternation(choices) => {
                let ((last, others), mut exits) = (choices.split_last()?, Vec::new());
                for choice in others {
                    let fork = self.reserve();
                    self.add(choice)?;
                    exits.push(self.reserve());
                    self.0[fork] = Step::Fork { first: fork + 1, second: self.0.len() };
                }
                self.add(last)?;
                exits.into_iter().for_each(|exit| self.0[exit] = Step::Jump(self.0.len()));
            }
        }
        Some(())
    }

    fn add_repetition(&mut self, &Repetition { min, max, greedy, ref sub }: &Repetition) -> Option<()> {
        if let HirKind::Class(class) = sub.kind() {
            let members = Some(members(class)).filter(|members| members[..0x80].contains(&false));
            let (least, most) = (min as usize, max.map_or(usize::MAX, |max| max as usize));
            self.0.push(Step::Run(Run { members, least, most, greedy }));
            return Some(());
        }
        // The library has rules of its own for going round without moving on.
        if max != Some(1) && sub.properties().minimum_len()? == 0 {
            return None;
        }
        (0..min).try_for_each(|_| self.add(sub))?;
        let mut forks = Vec::new();
        for _ in 0..max.map_or(1, |max| max - min) {
            forks.push(self.reserve());
            self.add(sub)?;
        }
        self.0.extend(max.is_none().then(|| Step::Jump(forks[0])));
        for fork in forks {
            let (first, second) = if greedy { (fork + 1, self.0.len()) } else { (self.0.len(), fork + 1) };
            self.0[fork] = Step::Fork { first, second };
        }
        Some(())
    }

    /// Adds a step that is filled in once its targets are known.
    fn reserve(&mut self) -> usize {
        self.0.push(Step::Jump(0));
        self.0.len() - 1
    }

    /// Whether the start of `line` matches, or `None` if the library must say. Fills the slots of the groups.
    pub fn matches(&self, line: &[u8], slots: &mut [Slot]) -> Option<bool> {
        let mut budget = (line.len() <= MAX_LINE && line.is_ascii())
            .then(|| WORK_ALLOWANCE + WORK_PER_BYTE * line.len())?;
        let is_word = |at: usize| line.get(at).is_some_and(|&byte| regex_syntax::is_word_byte(byte));
        let (mut undos, mut next, mut at) = (Vec::with_capacity(64), 0, 0);
        while let Some(step) = self.0.get(next) {
            budget = budget.checked_sub(1)?;
            next += 1;
            let fits = match *step {
                Step::Byte(byte) => {
                    at += 1;
                    line.get(at - 1) == Some(&byte)
                }
                Step::One(ref members) => {
                    at += 1;
                    line.get(at - 1).is_some_and(|&byte| members[usize::from(byte)])
                }
                Step::Run(Run { ref members, least, most, greedy }) => {
                    let rest = &line[at..][..most.min(line.len() - at)];
                    let mut length = rest.len();
                    if let Some(members) = members {
                        length = rest.iter().position(|&byte| !members[usize::from(byte)]).unwrap_or(length);
                        budget = budget.checked_sub(length)?;
                    }
                    let (shortest, longest) = (at + least, at + length);
                    if longest > shortest {
                        let (at, last) =
                            if greedy { (longest - 1, shortest) } else { (shortest + 1, longest) };
                        undos.push(Undo::Retry { step: next, at, last });
                    }
                    at = if greedy { longest } else { shortest };
                    length >= least
                }
                Step::Fork { first, second } => {
                    undos.push(Undo::Retry { step: second, at, last: at });
                    next = first;
                    true
                }
                Step::Jump(target) => {
                    next = target;
                    true
                }
                Step::Save(slot) => {
                    undos
                        .push(Undo::Restore(slot, std::mem::replace(&mut slots[slot], NonMaxUsize::new(at))));
                    true
                }
                Step::Start => at == 0,
                Step::End => at == line.len(),
                Step::Boundary(wanted) => (is_word(at.wrapping_sub(1)) != is_word(at)) == wanted,
            };
            if !fits {
                let Some(resumed) = go_back(&mut undos, slots) else { return Some(false) };
                (next, at) = resumed;
            }
        }
        Some(true)
    }
}

/// The step and offset to try next, if any are left.
#[inline(always)]
fn go_back(undos: &mut Vec<Undo>, slots: &mut [Slot]) -> Option<(usize, usize)> {
    loop {
        match undos.pop()? {
            Undo::Restore(slot, earlier) => slots[slot] = earlier,
            Undo::Retry { step, at, last } => {
                if at != last {
                    undos.push(Undo::Retry { step, at: if at < last { at + 1 } else { at - 1 }, last });
                }
                return Some((step, at));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use regex_automata::meta::Regex;
    use regex_automata::{Anchored, Input};

    use super::*;

    fn expression(rng: &mut Rng, depth: usize) -> String {
        const ATOMS: [&str; 12] = ["a", "b", "ab", " ", ".", "[ab]", "[^a]", r"\w", r"\b", r"\B", "^", "é"];
        const COUNTS: [&str; 9] = ["*", "+", "?", "*?", "+?", "??", "{2}", "{1,3}", "{0,2}?"];
        let kind = if depth == 0 { 0 } else { rng.u8(..7) };
        let (count, atom) = (rng.choice(COUNTS).unwrap(), rng.choice(ATOMS).unwrap());
        let mut inner = || expression(rng, depth - 1);
        match kind {
            0 => atom.to_owned(),
            1 => format!("({})", inner()),
            2 => format!("(?:{}|{})", inner(), inner()),
            3 | 4 => format!("(?:{}){count}", inner()),
            _ => inner() + &inner(),
        }
    }

    #[test]
    fn it_finds_the_groups_that_the_library_does() {
        let (mut rng, mut matched) = (Rng::with_seed(5), 0);
        for _ in 0..1500 {
            let text = format!(r"(?s:({})({}))\z", expression(&mut rng, 3), expression(&mut rng, 3));
            let Some(ours) = Backtracker::new(&regex_syntax::parse(&text).unwrap()) else { continue };
            let library = Regex::new(&text).unwrap();
            for _ in 0..40 {
                let line =
                    String::from_iter((0..rng.usize(..6)).map(|_| rng.choice(['a', 'b', ' ']).unwrap()));
                let [mut found, mut expected] = [0; 2].map(|_| vec![None; library.group_info().slot_len()]);
                let Some(matches) = ours.matches(line.as_bytes(), &mut found) else { continue };
                let input = Input::new(&line).anchored(Anchored::Yes);
                assert_eq!(
                    matches,
                    library.search_slots(&input, &mut expected).is_some(),
                    "{text} on {line:?}"
                );
                assert!(!matches || found[2..] == expected[2..], "{text} on {line:?}");
                matched += usize::from(matches);
            }
        }
        assert!(matched > 2000, "only {matched} lines matched");
    }

    #[test]
    fn it_gives_up_where_going_back_would_take_long() {
        let ours = Backtracker::new(&regex_syntax::parse(r"(?:a+)+b").unwrap()).unwrap();
        assert_eq!(ours.matches(&[b'a'; 100], &mut []), None);
    }
}
