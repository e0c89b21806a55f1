//! Searching the index.

use hyper::{StatusCode, Uri};
use weir_api::{Context, Diagnostic, Value, json};

use super::Api;
use super::answer::{Answer, Failure, JSON, answer};
use super::routes::parameter;
use super::tap::compile;
use crate::node::Refusal;
use crate::stack::with_deep_stack;

const MOST_EVENTS: usize = 100_000;
const MOST_BYTES: usize = 8 << 20;

impl Api {
    pub(super) fn search(&self, uri: &Uri) -> Result<Answer, Failure> {
        let limit = parameter(uri, "limit").map_or(Some(1000), |word| word.parse().ok());
        let limit = limit
            .filter(|limit| *limit <= MOST_EVENTS)
            .ok_or_else(|| Failure::bad(format!("`limit` must be a number up to {MOST_EVENTS}")))?;
        let filter = parameter(uri, "where").map(|text| compile(&text, &self.node.folder.registry));
        let filter =
            filter.transpose().map_err(|problems| Failure::bad("`where` is not valid").because(problems))?;
        let (mut listed, mut total) = (Vec::new(), 0);
        let search = || {
            weir_index::read(&self.node.state.folder, |page| {
                let (cx, mut events) = (Context::new(usize::MAX), Vec::new());
                page.unpack(&mut events, &cx);
                filter.iter().for_each(|filter| filter.apply(&mut events, &cx));
                for event in events {
                    if total < limit && listed.len() < MOST_BYTES {
                        listed.extend((total > 0).then_some(b','));
                        json::write(Value::Record(event.record), &mut listed);
                    }
                    total += 1;
                }
                Ok::<_, Diagnostic>(())
            })
        };
        with_deep_stack(search).flatten().map_err(Refusal::Failed)?;
        let start = format!("{{\"total\":{total},\"events\":[");
        Ok(answer(StatusCode::OK, JSON, [start.as_bytes(), &listed, b"]}\n"].concat()))
    }
}
