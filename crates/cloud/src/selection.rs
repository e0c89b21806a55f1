//! Choosing among listed objects by more than a pattern can say.

use object_store::ObjectMeta;
use regex::Regex;
use weir_api::{Options, Time};

use crate::odd_names::true_name;

#[derive(Options)]
pub struct Selection {
    /// Of a prefix or pattern, reads only the objects whose name in the bucket matches this. All must match.
    #[option(name = "match")]
    wanted: Option<Vec<Regex>>,
    /// Leaves out the objects whose name matches this.
    skip: Option<Vec<Regex>>,
    /// Leaves out the objects that were last changed before this time.
    since: Option<Time>,
}

impl Selection {
    pub fn admits(&self, object: &ObjectMeta) -> bool {
        let matches = |regex: &Regex| regex.is_match(&true_name(&object.location));
        self.wanted.iter().flatten().all(matches)
            && !self.skip.iter().flatten().any(matches)
            && self.since.is_none_or(|since| object.last_modified.timestamp() >= since.as_second())
    }
}
