//! What became of each stage's input.

use std::ops::AddAssign;

/// What the drivers count.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub received: u64,
    pub sent: u64,
    pub rejected: u64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, more: Self) {
        self.received += more.received;
        self.sent += more.sent;
        self.rejected += more.rejected;
    }
}

/// What a stage does with the input that it neither sends on nor rejects.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Filters,
    /// It is held until the input ends.
    Holds,
    /// All of the input goes into the stage's results.
    Absorbs,
    Writes,
}

/// `received` is always `passed + filtered + absorbed + rejected + pending`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StageCounts {
    pub stage: String,
    pub received: u64,
    pub passed: u64,
    pub filtered: u64,
    pub absorbed: u64,
    pub rejected: u64,
    pub pending: u64,
    /// How many events came out, which includes those that the stage made.
    pub sent: u64,
}

impl Tally {
    pub fn explain(self, stage: &str, role: Role, is_complete: bool) -> StageCounts {
        let Self { received, sent, rejected } = self;
        // A block may reject several events that it has made of one.
        let received = received.max(rejected);
        let passed = if role == Role::Absorbs { 0 } else { sent.min(received - rejected) };
        let rest = received - rejected - passed;
        let counts = StageCounts {
            stage: stage.to_owned(),
            received,
            passed,
            rejected,
            sent,
            ..StageCounts::default()
        };
        match role {
            Role::Absorbs => StageCounts { absorbed: rest, ..counts },
            Role::Holds | Role::Writes if !is_complete => StageCounts { pending: rest, ..counts },
            _ => StageCounts { filtered: rest, ..counts },
        }
    }
}
