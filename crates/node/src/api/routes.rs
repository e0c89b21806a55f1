//! What each path does.

use std::sync::Arc;

use bytes::Bytes;
use hyper::body::Incoming;
use hyper::{Method, Request, StatusCode, Uri};
use serde_json::json;

use super::answer::{Answer, Failure, JSON, answer, json};
use super::body::{LARGEST_BODY, read, spool};
use super::push::LARGEST_PUSH;
use super::{Api, PATIENCE, flow, metrics, page, reference};
use crate::Level;
use crate::node::Refusal;

pub fn parameter(uri: &Uri, name: &str) -> Option<String> {
    let mut pairs = url::form_urlencoded::parse(uri.query()?.as_bytes());
    pairs.find(|(given, _)| given == name).map(|(_, value)| value.into_owned())
}

/// Routes read files and wait for locks, which the threads that move bytes must not do.
async fn aside(route: impl FnOnce() -> Result<Answer, Failure> + Send + 'static) -> Result<Answer, Failure> {
    let routed = tokio::task::spawn_blocking(route).await;
    routed.unwrap_or_else(|_| Err(Refusal::Failed(crate::runner::own_fault()).into()))
}

impl Api {
    pub(super) async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Answer {
        let (log, line) = (self.node.log, format!("{} {:.200}", request.method(), request.uri().path()));
        let answer = self.admit(request).await.unwrap_or_else(Failure::into_answer);
        log.say(Level::Debug, None, &format!("{line}: {}", answer.status().as_u16()));
        answer
    }

    async fn admit(self: Arc<Self>, request: Request<Incoming>) -> Result<Answer, Failure> {
        let file = page::file(request.uri().path())
            .filter(|_| matches!(*request.method(), Method::GET | Method::HEAD));
        let is_open = file.is_some() || matches!(request.uri().path(), "/healthz" | "/readyz" | "/metrics");
        self.guard.admit(&request, is_open, &self.node.hosts.lock())?;
        if let Some(file) = file {
            return Ok(file);
        }
        let (head, body) = request.into_parts();
        if head.method == Method::POST && head.uri.path() == "/api/v1/trials" {
            let place = self.place_for_run()?;
            let (line, rest) = spool(body, &self.node.state.folder).await?;
            return aside(move || self.trial(&line, rest, place)).await;
        }
        let (body, turn) = if is_open {
            (Bytes::new(), None)
        } else if head.method == Method::POST && head.uri.path().starts_with("/api/v1/topics/") {
            let turn =
                tokio::time::timeout(PATIENCE, self.pushes.clone().acquire_owned()).await.map_err(|_| {
                    Failure::new(
                        StatusCode::TOO_MANY_REQUESTS,
                        "other pushes are waiting; send this again later",
                    )
                })?;
            (read(body, LARGEST_PUSH).await?, Some(turn))
        } else {
            (read(body, LARGEST_BODY).await?, None)
        };
        aside(move || {
            let _turn = turn;
            self.route(Request::from_parts(head, body))
        })
        .await
    }

    fn route(&self, request: Request<Bytes>) -> Result<Answer, Failure> {
        let (node, method, uri) = (&self.node, request.method().clone(), request.uri().clone());
        let (path, ok): (Vec<_>, _) = (uri.path().split('/').skip(1).collect(), StatusCode::OK);
        let status = |name| node.status(name).ok_or(Refusal::Unknown);
        let one = |code, name| Ok(json(code, &flow::pipeline(&status(name)?)));
        match (if method == "HEAD" { "GET" } else { method.as_str() }, &path[..]) {
            ("GET", ["healthz"]) => Ok(json(ok, &json!({"alive": true}))),
            ("GET", ["readyz"]) => Ok(self.readiness()),
            ("GET", ["metrics"]) => Ok(answer(ok, metrics::MEDIA_TYPE, metrics::render(node))),
            ("GET", ["api", "v1", "openapi.json"]) => Ok(answer(ok, JSON, include_str!("openapi.json"))),
            ("GET", ["api", "v1", "pipelines"]) => Ok(self.list()),
            ("POST", ["api", "v1", "reload"]) => Ok(node.reload().map(|_| self.list())?),
            ("GET", ["api", "v1", "index"]) => self.search(&uri),
            ("GET", ["api", "v1", "rejects"]) => self.rejects(&uri),
            ("GET", ["api", "v1", "rejects", "groups"]) => self.reject_groups(),
            ("POST", ["api", "v1", "rejects", "replay"]) => self.replay(request.body()),
            ("POST", ["api", "v1", "rejects", "discard"]) => self.discard(request.body()),
            ("GET", ["api", "v1", "flow"]) => Ok(json(ok, &flow::describe(node))),
            ("GET", ["api", "v1", "reference"]) => Ok(json(ok, &reference::describe(&node.folder.registry))),
            ("POST", ["api", "v1", "check"]) => self.check(request.body()),
            ("GET", ["api", "v1", "pipelines", name]) => one(ok, name),
            ("PUT", ["api", "v1", "pipelines", name]) => {
                let text = str::from_utf8(request.body())
                    .map_err(|_| Failure::new(StatusCode::BAD_REQUEST, "the body is not UTF-8"))?;
                if parameter(&uri, "replace").is_some_and(|word| word == "false") && status(name).is_ok() {
                    return Err(Failure::new(StatusCode::CONFLICT, "there is a pipeline of this name"));
                }
                let is_new = node.edit(name, Some(text))?;
                one(if is_new { StatusCode::CREATED } else { ok }, name)
            }
            ("DELETE", ["api", "v1", "pipelines", name]) => {
                Ok(node.edit(name, None).map(|_| answer(StatusCode::NO_CONTENT, JSON, ""))?)
            }
            ("POST", ["api", "v1", "pipelines", name, action @ ("pause" | "resume")]) => {
                node.set_paused(name, *action == "pause")?;
                one(ok, name)
            }
            ("GET", ["api", "v1", "pipelines", name, "tap"]) => {
                self.tap_stage(status(name)?.pipeline, request)
            }
            ("GET", ["api", "v1", "topics", pattern, "tap"]) => self.tap_topics(pattern, request),
            ("POST", ["api", "v1", "topics", topic, "events"]) => self.push(topic, &request),
            _ => Err(Failure::new(
                StatusCode::NOT_FOUND,
                "nothing answers this method and path; /api/v1/openapi.json lists what does",
            )),
        }
    }

    fn list(&self) -> Answer {
        let pipelines: Vec<_> = self.node.statuses().iter().map(flow::pipeline).collect();
        json(StatusCode::OK, &json!({"pipelines": pipelines, "problems": *self.node.problems.lock()}))
    }

    fn readiness(&self) -> Answer {
        let statuses = self.node.statuses();
        let waiting = statuses.iter().filter(|status| !status.phase.is_ready());
        let waiting: serde_json::Map<_, _> =
            waiting.map(|status| (status.pipeline.name.clone(), status.phase.name().into())).collect();
        let is_ready = waiting.is_empty() && !self.node.is_stopping();
        let code = if is_ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        json(code, &json!({"ready": is_ready, "waiting_for": waiting}))
    }
}
