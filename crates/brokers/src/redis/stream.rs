//! Reading a stream as one consumer of a group.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use redis::{Cmd, Value};
use serde_json::{Map, json};
use weir_api::{Consumer, Fault, Messages, Received};

use super::USUAL_FIELD;
use super::source::{Reader, script};
use crate::pace::MOMENT;

const FIRST: &str = "0-0";
const CLAIMING_PAUSE: Duration = Duration::from_secs(1);
/// How many ids one command names.
const MOST_IDS: usize = 5000;

/// Reading is tried first, since a server that is full or a narrow login refuses even a group that is there.
const JOIN: &str = "
local found = redis.pcall('XPENDING', KEYS[1], ARGV[1], '-', '+', 1)
if not found.err then return end
if not found.err:find('NOGROUP') then return found end
redis.call('XGROUP', 'CREATE', KEYS[1], ARGV[1], 0, 'MKSTREAM')";

/// Removes the consumers that weir has made and that hold nothing. One that is alive is made again.
const TIDY: &str = "
for _, consumer in ipairs(redis.call('XINFO', 'CONSUMERS', KEYS[1], ARGV[1])) do
  if consumer[4] == 0 and consumer[2]:find('^weir:') then
    redis.call('XGROUP', 'DELCONSUMER', KEYS[1], ARGV[1], consumer[2])
  end
end";

/// An id, and names and values in turn. One that was deleted has none.
type Entry = (String, Option<Vec<Vec<u8>>>);

pub struct StreamReader {
    reader: Arc<Reader>,
    group: String,
    field: Option<String>,
    cursors: Mutex<Cursors>,
}

/// Two kinds of entries come before new ones.
struct Cursors {
    /// Among those that this consumer was given on an earlier connection.
    own: Option<String>,
    /// Among those that other consumers have held for too long.
    stale: Option<String>,
    claimed: Instant,
}

impl StreamReader {
    pub fn join(reader: Arc<Reader>, group: String, field: Option<String>) -> Result<Self, Fault> {
        reader.read::<()>(script(JOIN, 1).arg(&reader.key).arg(&group))?;
        let cursors = Cursors { own: Some(FIRST.into()), stale: Some(FIRST.into()), claimed: Instant::now() };
        Ok(Self { reader, group, field, cursors: Mutex::new(cursors) })
    }

    fn command(&self, name: &str) -> Cmd {
        let mut command = redis::cmd(name);
        command.arg(&self.reader.key).arg(&self.group);
        command
    }

    fn read_after(&self, id: &str) -> Result<Vec<Entry>, Fault> {
        let Reader { key, name, appetite, consuming, .. } = &*self.reader;
        let mut command = redis::cmd("XREADGROUP");
        command.arg("GROUP").arg(&self.group).arg(name).arg("COUNT").arg(appetite.count());
        command
            .arg((!consuming.exit).then_some(("BLOCK", MOMENT.as_millis() as u64)))
            .arg("STREAMS")
            .arg(key)
            .arg(id);
        let streams: Option<[(Value, Vec<Value>); 1]> = self.reader.read(&command)?;
        entries(streams.map(|[(_, entries)]| entries).unwrap_or_default())
    }

    /// With the next cursor.
    fn claim_from(&self, id: &str) -> Result<(String, Vec<Entry>), Fault> {
        let Reader { name, appetite, .. } = &*self.reader;
        let mut command = self.command("XAUTOCLAIM");
        let mut answer: Vec<Value> = self
            .reader
            .read(command.arg(name).arg(self.reader.lease()).arg(id).arg("COUNT").arg(appetite.count()))?;
        answer.truncate(2);
        let (next, claimed) = parse(Value::Array(answer))?;
        Ok((next, entries(claimed)?))
    }

    /// `None` if there are no new entries.
    fn next(&self) -> Result<Option<Vec<Entry>>, Fault> {
        let cursors = &mut *self.cursors.lock();
        if let Some(id) = &cursors.own {
            let entries = self.read_after(id)?;
            cursors.own = entries.last().map(|(id, _)| id.clone());
            return Ok(Some(entries));
        }
        if let Some(id) =
            cursors.stale.as_deref().or((cursors.claimed.elapsed() > CLAIMING_PAUSE).then_some(FIRST))
        {
            let (next, entries) = self.claim_from(id)?;
            (cursors.stale, cursors.claimed) = ((next != FIRST).then_some(next), Instant::now());
            return Ok(Some(entries));
        }
        Ok(Some(self.read_after(">")?).filter(|entries| !entries.is_empty()))
    }

    fn add(&self, id: &str, fields: &[Vec<u8>], messages: &mut Messages) {
        let wanted = self.field.as_deref().or((fields.len() == 2).then_some(USUAL_FIELD)).map(str::as_bytes);
        let (pairs, _) = fields.as_chunks();
        let details = || json!({"key": self.reader.key, "id": id});
        if let Some([_, value]) = pairs.iter().find(|[name, _]| Some(&**name) == wanted) {
            return self.reader.consuming.add(messages, value, details);
        }
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let record: Map<_, _> = pairs.iter().map(|[name, value]| (text(name), text(value).into())).collect();
        self.reader.consuming.add(messages, serde_json::Value::from(record).to_string().as_bytes(), details);
    }

    fn settle(&self, tickets: &[&Vec<String>], command: impl Fn(&[&String]) -> Cmd) -> Result<(), Fault> {
        let ids: Vec<_> = tickets.iter().copied().flatten().collect();
        ids.chunks(MOST_IDS).try_for_each(|ids| self.reader.settle(&command(ids)))
    }

    /// Says since when this consumer has held the entries.
    fn hold(&self, tickets: &[&Vec<String>], since: (&str, u64)) -> Result<(), Fault> {
        self.settle(tickets, |ids| {
            self.command("XCLAIM").arg(&self.reader.name).arg(0).arg(ids).arg(since).arg("JUSTID").clone()
        })
    }
}

fn parse<T: redis::FromRedisValue>(value: Value) -> Result<T, Fault> {
    redis::from_redis_value(value).map_err(|_| Fault::retry("Redis gave an answer of an unknown form"))
}

fn entries(values: Vec<Value>) -> Result<Vec<Entry>, Fault> {
    values.into_iter().filter(|value| *value != Value::Nil).map(parse).collect()
}

impl Consumer for StreamReader {
    /// The entries' ids.
    type Ticket = Vec<String>;

    fn receive(&self, messages: &mut Messages) -> Result<Received<Vec<String>>, Fault> {
        let entries = match self.next()? {
            None if self.reader.consuming.exit => return Ok(Received::End),
            entries => entries.unwrap_or_default(),
        };
        if entries.is_empty() {
            return Ok(Received::Nothing);
        }
        for (id, fields) in &entries {
            fields.iter().for_each(|fields| self.add(id, fields, messages));
        }
        self.reader.appetite.learn(messages);
        Ok(Received::Messages(entries.into_iter().map(|(id, _)| id).collect()))
    }

    fn acknowledge(&self, tickets: &[&Vec<String>]) -> Result<(), Fault> {
        self.settle(tickets, |ids| self.command("XACK").arg(ids).clone())
    }

    fn renewal(&self) -> Option<Duration> {
        Some(self.reader.visibility / 3)
    }

    fn renew(&self, tickets: &[&Vec<String>]) -> Result<(), Fault> {
        self.hold(tickets, ("IDLE", 0))
    }

    fn close(&self, unsettled: &[&Vec<String>]) {
        // If this fails, they come again when their time is up.
        let released = self.hold(unsettled, ("TIME", 1));
        _ = released
            .and_then(|()| self.reader.settle(script(TIDY, 1).arg(&self.reader.key).arg(&self.group)));
    }
}
