//! A pipeline that a client has sent, which is no part of the stack but may use its variables and operators.

use std::sync::Arc;

use hyper::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use weir_api::{Diagnostic, Secrets, Span};
use weir_engine::Plan;

use super::Api;
use super::answer::{Answer, Failure, json};
use super::body::parse;
use crate::Problem;
use crate::node::Refusal;
use crate::stack::{Program, reads_stdin, with_deep_stack};

pub struct Draft {
    program: Program,
    secrets: Arc<Secrets>,
    /// Of the client's text, whose first line the program may lack.
    length: usize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Check {
    pipeline: String,
}

impl Draft {
    /// Needs a deep stack.
    pub fn plan(api: &Api, text: &str) -> (Self, Result<Plan, Diagnostic>) {
        let program = api.node.prelude.lock().before("the pipeline".to_owned(), text);
        let draft = Self { program, secrets: Arc::default(), length: text.len() };
        let plan = Plan::new(&draft.program.text, api.node.folder.registry.clone(), draft.secrets.clone());
        (draft, plan)
    }

    pub fn problem(&self, diagnostic: &Diagnostic) -> Problem {
        self.program.problem(diagnostic, &self.secrets)
    }

    pub fn refusal(&self, error: &Diagnostic) -> Failure {
        Failure::new(StatusCode::UNPROCESSABLE_ENTITY, "the pipeline cannot run")
            .because(vec![self.problem(error)])
    }

    /// In bytes of the client's text, if it is there.
    fn extent(&self, span: Span) -> Option<[usize; 2]> {
        let (own, span) = (self.program.own().1, span.range());
        let place = |at: usize| self.length - own.end.saturating_sub(at);
        (span.start >= own.start).then(|| [place(span.start), place(span.end)])
    }

    /// A problem, with the bytes that it points at.
    pub fn describe(&self, diagnostic: &Diagnostic) -> Value {
        let mut problem = json!(self.problem(diagnostic));
        problem["extent"] = json!(diagnostic.span().and_then(|span| self.extent(span)));
        problem
    }

    pub fn stages(&self, plan: &Plan) -> Vec<Value> {
        let steps = plan.steps();
        let stages = plan.stages().iter().enumerate().map(|(index, stage)| {
            json!({
                "operator": stage.name,
                "text": self.secrets.mask(&stage.text),
                "extent": self.extent(stage.span),
                "is_sink": stage.is_sink(),
                "is_step": steps.contains(&index),
            })
        });
        stages.collect()
    }
}

impl Api {
    pub(super) fn check(&self, body: &[u8]) -> Result<Answer, Failure> {
        let Check { pipeline } = parse(body)?;
        let verdict = with_deep_stack(|| match Draft::plan(self, &pipeline) {
            (draft, Err(error)) => json!({"problems": [draft.describe(&error)], "stages": []}),
            (draft, Ok(plan)) => json!({
                "problems": [],
                "stages": draft.stages(&plan),
                "has_source": !reads_stdin(&plan),
                "has_sink": !plan.lacks_sink(),
                "is_endless": plan.is_endless(),
            }),
        });
        Ok(json(StatusCode::OK, &verdict.map_err(Refusal::Failed)?))
    }
}
