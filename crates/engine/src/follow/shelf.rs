//! Positions and states that are kept in memory, for a caller that stores them where other machines find them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_api::{Following, Time};

use super::{Changes, Position, Stored};
use crate::Checkpoint;

/// A run takes over what is here, and puts each checkpoint here in place of its state folder. It suits only a
/// source that needs no acknowledgement, since nothing says when the caller has stored it.
#[derive(Default, Serialize, Deserialize)]
pub struct Shelf {
    /// When the first run began, in microseconds.
    began: Option<i64>,
    objects: BTreeMap<Arc<str>, Position>,
    pub checkpoint: Option<Checkpoint>,
    /// Grows with every change.
    #[serde(skip)]
    pub revision: u64,
}

impl Shelf {
    pub(crate) fn open(&mut self, following: Option<&Following>) -> Stored {
        let began = self.began.and_then(|began| Time::from_microsecond(began).ok());
        match began {
            Some(_) => following.into_iter().for_each(Following::resume),
            None => (self.began, self.revision) = (Some(Time::now().as_microsecond()), self.revision + 1),
        }
        let positions = self.objects.clone().into_iter().collect();
        Stored { began, positions, checkpoint: self.checkpoint.clone(), was_killed: false }
    }

    pub(crate) fn store(&mut self, checkpoint: &Checkpoint, changes: &Changes) {
        for (key, position) in changes {
            match position {
                Some(position) => self.objects.insert(key.clone(), position.clone()),
                None => self.objects.remove(key),
            };
        }
        (self.checkpoint, self.revision) = (Some(checkpoint.clone()), self.revision + 1);
    }
}
