//! Operator states and lane positions from one moment of an endless run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_api::{Diagnostic, Result};

const MAGIC: &[u8] = b"weir checkpoint ";
const VERSION: u8 = 1;

/// Every sink had accepted all that came of the bytes before `positions`, and no more was in `states`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// Each ordered operator's name and state, in the order of the pipeline's text.
    pub states: Vec<(String, Vec<u8>)>,
    /// How many bytes of each lane that is still open are done with.
    pub positions: BTreeMap<String, u64>,
}

impl Checkpoint {
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok([MAGIC, &[VERSION], &weir_api::state::save(self)?].concat())
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        match bytes.strip_prefix(MAGIC) {
            Some([VERSION, body @ ..]) => weir_api::state::restore(body),
            Some([version, ..]) => Err(Diagnostic::error(format!(
                "the checkpoint has version {version}, which needs a newer weir"
            ))),
            _ => Err(Diagnostic::error("this is not a checkpoint")),
        }
    }
}
