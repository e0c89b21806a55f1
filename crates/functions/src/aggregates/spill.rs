//! Where a state puts its keys each time it outgrows the budget.

use serde::{Deserialize, Serialize};
use weir_api::state::Sorter;
use weir_api::{Result, Room};

/// It takes one word until it is needed.
#[derive(Default, Serialize, Deserialize)]
pub struct Spill(Option<Box<Sorter>>);

impl Spill {
    fn size(&self) -> usize {
        self.0.as_ref().map_or(0, |sorter| sorter.size())
    }

    /// Whether a state that holds `held` bytes besides this must hand them over.
    #[inline]
    pub fn is_due(&self, held: usize, room: &Room) -> bool {
        held + self.size() > room.budget
    }

    /// Takes over keys that had `held` bytes of the room. Most of the budget is then free again.
    pub fn absorb(
        &mut self,
        mut keys: impl Iterator<Item: AsRef<[u8]>>,
        held: usize,
        room: &mut Room,
    ) -> Result<()> {
        room.used = room.used.saturating_sub(held + self.size());
        let sorter = self.0.get_or_insert_default();
        keys.try_for_each(|key| sorter.push(key.as_ref(), &[], room.budget / 4))?;
        room.used += sorter.size();
        Ok(())
    }

    /// All keys, with those that the state still holds, or `None` if it never spilled.
    pub fn finish(self, mut held: impl Iterator<Item: AsRef<[u8]>>) -> Result<Option<Box<Sorter>>> {
        let Some(mut sorter) = self.0 else { return Ok(None) };
        let budget = sorter.size().max(1 << 20);
        held.try_for_each(|key| sorter.push(key.as_ref(), &[], budget))?;
        Ok(Some(sorter))
    }
}
