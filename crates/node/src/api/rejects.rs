//! Dead letters: listing them, in groups too, and discarding them.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use hyper::{StatusCode, Uri};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use weir_api::{Fault, Time};

use super::Api;
use super::answer::{Answer, Failure, json};
use super::routes::parameter;
use crate::Level;
use crate::letters::{Letter, Letters};
use crate::node::Refusal;

const MOST_LETTERS: usize = 1000;
const MOST_LETTER_BYTES: usize = 8 << 20;
const MOST_GROUPS: usize = 1000;

/// The letters of a group, up to a time. A client that gives the last time which it has seen touches no later one.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Selection {
    group: String,
    until: Option<String>,
}

#[derive(Serialize)]
struct Group {
    id: String,
    pipeline: Value,
    stage: Value,
    /// That of the last letter.
    reason: Value,
    count: u64,
    first: Value,
    last: Value,
}

/// Reasons that differ only in their numbers, such as a column's, are one.
fn group_of(letter: &Value) -> String {
    let key = [letter["pipeline"].to_string(), letter["stage"].to_string()].concat();
    let reason = letter["reason"].as_str().unwrap_or_default().bytes().filter(|byte| !byte.is_ascii_digit());
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(&key.bytes().chain(reason).collect::<Vec<_>>()))
}

fn time_of(time: &Value) -> Option<Time> {
    time.as_str()?.parse().ok()
}

fn each(letters: &Letters, mut visit: impl FnMut(Letter)) -> Result<(), Refusal> {
    let mut visit = |letter: Letter| {
        visit(letter);
        Ok(())
    };
    letters.each(&mut visit).map_err(Fault::into_error).map_err(Refusal::Failed)
}

impl Api {
    fn letters(&self) -> Result<Letters, Refusal> {
        let log = self.node.log;
        // A letter that is being written looks like a damaged one, and the page asks again and again.
        let warn =
            Arc::new(move |warning: weir_api::Diagnostic| log.report(Level::Debug, None, &warning.into()));
        Letters::new(Vec::new(), &self.node.state.folder, warn).map_err(Refusal::Failed)
    }

    pub(super) fn select(&self, Selection { group, until }: Selection) -> Result<Letters, Failure> {
        let until = until.map_or(Ok(Time::MAX), |time| time.parse());
        let until =
            until.map_err(|_| Failure::bad("`until` must be a time, such as 2026-01-31T12:00:00Z"))?;
        let is_chosen =
            move |letter: &Value| group_of(letter) == group && time_of(&letter["time"]) <= Some(until);
        Ok(self.letters()?.only(is_chosen))
    }

    /// Keeps the last letters that fit the limits.
    pub(super) fn rejects(&self, uri: &Uri) -> Result<Answer, Failure> {
        let limit = parameter(uri, "limit").map_or(Some(100), |word| word.parse().ok());
        let limit = limit
            .filter(|limit| *limit <= MOST_LETTERS)
            .ok_or_else(|| Failure::bad(format!("`limit` must be a number up to {MOST_LETTERS}")))?;
        let (pipeline, group) = (parameter(uri, "pipeline"), parameter(uri, "group"));
        let letters = self.letters()?.only(move |letter| {
            pipeline.as_ref().is_none_or(|name| letter["pipeline"] == *name)
                && group.as_ref().is_none_or(|id| group_of(letter) == *id)
        });
        let (mut kept, mut size, mut total) = (VecDeque::new(), 0, 0_u64);
        each(&letters, |letter| {
            (size, total) = (size + letter.line.len(), total + 1);
            kept.push_back((letter.fields, letter.line.len()));
            while kept.len() > limit || (size > MOST_LETTER_BYTES && kept.len() > 1) {
                size -= kept.pop_front().map_or(0, |(_, length)| length);
            }
        })?;
        let letters: Vec<_> = kept.into_iter().map(|(letter, _)| letter).collect();
        Ok(json(StatusCode::OK, &json!({"total": total, "rejects": letters})))
    }

    pub(super) fn reject_groups(&self) -> Result<Answer, Failure> {
        let (mut groups, mut total) = (HashMap::<String, Group>::new(), 0_u64);
        each(&self.letters()?, |Letter { mut fields, .. }| {
            total += 1;
            let (id, time) = (group_of(&fields), fields["time"].take());
            if groups.len() == MOST_GROUPS && !groups.contains_key(&id) {
                return;
            }
            let group = groups.entry(id.clone()).or_insert_with(|| {
                let [pipeline, stage, reason] =
                    ["pipeline", "stage", "reason"].map(|key| fields[key].clone());
                Group { id, pipeline, stage, reason, count: 0, first: time.clone(), last: time.clone() }
            });
            group.count += 1;
            if time_of(&time) > time_of(&group.last) {
                (group.last, group.reason) = (time, fields["reason"].take());
            } else if time_of(&time) < time_of(&group.first) {
                group.first = time;
            }
        })?;
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by(|left, right| (right.count, &left.id).cmp(&(left.count, &right.id)));
        Ok(json(StatusCode::OK, &json!({"total": total, "groups": groups})))
    }

    pub(super) fn discard(&self, body: &[u8]) -> Result<Answer, Failure> {
        let count = self.select(super::body::parse(body)?)?.discard().map_err(Refusal::Failed)?;
        self.node.log.say(Level::Info, None, &format!("dead letters discarded through the API: {count}"));
        Ok(json(StatusCode::OK, &json!({"discarded": count})))
    }
}
