//! Reading a list so that nothing is lost. Each take moves items to a list of its own, and a sorted set says
//! until when each of those is held.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use redis::Cmd;
use serde_json::json;
use weir_api::{Consumer, Fault, Messages, Received};

use super::source::{Reader, script};
use crate::pace::MOMENT;

/// Each script gets the list, the set and some takes as its keys, and the lease as its first argument.
const PRELUDE: &str = "
local list, held, time = KEYS[1], KEYS[2], redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
";

/// A take whose answer was lost is given again, and one whose time is up comes before new items. After its first
/// write, a script may go on in a server that is full.
const TAKE: &str = "
local take = KEYS[3]
redis.call('ZREM', held, take)
while redis.call('EXISTS', take) == 0 do
  local stale = redis.call('ZRANGEBYSCORE', held, 0, now, 'LIMIT', 0, 1)[1]
  if stale then
    if redis.call('EXISTS', stale) == 1 then redis.call('RENAME', stale, take) end
    redis.call('ZREM', held, stale)
  else
    local items = redis.call('LRANGE', list, 0, ARGV[2] - 1)
    if #items == 0 then return items end
    redis.call('RPUSH', take, unpack(items))
    redis.call('LTRIM', list, #items, -1)
  end
end
redis.call('ZADD', held, now + ARGV[1], take)
return redis.call('LRANGE', take, 0, -1)";

const DELETE: &str =
    "for at = 3, #KEYS do redis.call('DEL', KEYS[at]) redis.call('ZREM', held, KEYS[at]) end";

const RENEW: &str = "
redis.call('ZREM', held, '')
for at = 3, #KEYS do redis.call('ZADD', held, 'XX', now + ARGV[1], KEYS[at]) end";

const PUT_BACK: &str = "
redis.call('ZREM', held, '')
for at = #KEYS, 3, -1 do
  while redis.call('LMOVE', KEYS[at], list, 'RIGHT', 'LEFT') do end
  redis.call('ZREM', held, KEYS[at])
end";

pub struct ListReader(pub Arc<Reader>);

impl ListReader {
    fn command(&self, text: &str, takes: &[&String]) -> Cmd {
        let mut command = script(&[PRELUDE, text].concat(), 2 + takes.len());
        command.arg(&self.0.key).arg(format!("{}:weir:held", self.0.key)).arg(takes).arg(self.0.lease());
        command
    }
}

impl Consumer for ListReader {
    /// The key of a take.
    type Ticket = String;

    fn receive(&self, messages: &mut Messages) -> Result<Received<String>, Fault> {
        let Reader { key, name, takes, appetite, consuming, .. } = &*self.0;
        let take = format!("{key}:{name}:{:012x}", takes.load(Relaxed));
        let items: Vec<Vec<u8>> = self.0.read(self.command(TAKE, &[&take]).arg(appetite.count()))?;
        items.iter().for_each(|item| consuming.add(messages, item, || json!({"key": key})));
        appetite.learn(messages);
        if !items.is_empty() {
            takes.fetch_add(1, Relaxed);
            return Ok(Received::Messages(take));
        }
        if consuming.exit {
            return Ok(Received::End);
        }
        // This only waits, since it moves the first item to where it is.
        let mut wait = redis::cmd("BLMOVE");
        self.0
            .read(wait.arg(key).arg(key).arg("LEFT").arg("LEFT").arg(MOMENT.as_secs_f64()))
            .map(|()| Received::Nothing)
    }

    fn acknowledge(&self, takes: &[&String]) -> Result<(), Fault> {
        self.0.settle(&self.command(DELETE, takes))
    }

    fn renewal(&self) -> Option<Duration> {
        Some(self.0.visibility / 3)
    }

    fn renew(&self, takes: &[&String]) -> Result<(), Fault> {
        self.0.settle(&self.command(RENEW, takes))
    }

    fn close(&self, takes: &[&String]) {
        if !takes.is_empty() {
            // If this fails, they come again when their time is up.
            _ = self.0.settle(&self.command(PUT_BACK, takes));
        }
    }
}
