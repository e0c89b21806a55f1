//! The messages of the batch protocol. `docs/modules.md` describes it.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use weir_api::metrics::Measure;

use super::child::{Broken, Child};
use crate::runner::InstanceId;

pub const VERSION: u32 = 1;

#[derive(Default, Serialize)]
pub struct Request<'r> {
    pub op: &'static str,
    /// How many events follow.
    pub count: usize,
    /// How many bytes they take.
    pub bytes: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<&'r str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<&'r Map<String, Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance: Option<InstanceId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<&'r Value>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub release: &'r [InstanceId],
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Reply {
    pub protocol: Option<u32>,
    pub exports: Vec<String>,
    pub unordered: bool,
    /// From weir's own Python side: all that the handler can see of an event.
    pub fields: Option<Vec<String>>,
    /// How many lines follow.
    count: usize,
    /// How many bytes follow, in place of lines.
    bytes: Option<usize>,
    pub state: Option<Value>,
    pub metrics: Vec<Measure>,
    pub error: Option<String>,
    pub retry: bool,
    #[serde(skip)]
    pub body: Vec<u8>,
}

impl Child {
    pub fn ask(&mut self, request: Request, body: &[u8], gives_up: &dyn Fn() -> bool) -> Result<(), Broken> {
        let mut message =
            serde_json::to_vec(&Request { bytes: body.len(), ..request }).expect("it is plain data");
        message.push(b'\n');
        message.extend_from_slice(body);
        self.send(&message, gives_up)
    }

    pub fn reply(&mut self, gives_up: &dyn Fn() -> bool) -> Result<Reply, Broken> {
        let start = self.line_end(0, gives_up)?;
        let mut reply: Reply = serde_json::from_slice(&self.inbox[..start])
            .map_err(|error| Broken::Garbled(format!("its reply is not one of the protocol: {error}")))?;
        let end = match reply.bytes {
            Some(bytes) => start.saturating_add(bytes),
            None => (0..reply.count).try_fold(start, |end, _| self.line_end(end, gives_up))?,
        };
        while self.inbox.len() < end {
            self.receive(gives_up)?;
        }
        if self.inbox.len() > end {
            return Err(Broken::Garbled("it has sent more than its reply says".into()));
        }
        reply.body = self.inbox[start..].to_vec();
        self.inbox.clear();
        Ok(reply)
    }

    fn line_end(&mut self, mut from: usize, gives_up: &dyn Fn() -> bool) -> Result<usize, Broken> {
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.inbox[from..]) {
                return Ok(from + end + 1);
            }
            from = self.inbox.len();
            self.receive(gives_up)?;
        }
    }
}
