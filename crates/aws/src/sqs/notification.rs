//! S3's notifications of new objects.

use serde_json::Value;
use weir_api::state::Strings;
use weir_api::{Batch, Context, Events, Fault, Inlet, Rejection};
use weir_cloud::{Named, NamedObjects};
use weir_net::location::decode;

/// Reads the objects that the messages announce.
pub fn follow(bodies: &Strings, objects: &NamedObjects, inlet: &dyn Inlet) -> Result<(), Fault> {
    let mut named = Vec::new();
    for body in bodies.iter() {
        match announced(body) {
            Some(objects) => named.extend(objects),
            None => inlet.give(Box::new(Stray(body.to_vec())))?,
        }
    }
    objects.read(&named, inlet)
}

/// `None` if it is no notification. The test event, deletions, empty objects and the like announce nothing.
pub fn announced(body: &[u8]) -> Option<Vec<Named>> {
    let mut message: Value = serde_json::from_slice(body).ok()?;
    if message["Type"] == "Notification" {
        message = serde_json::from_str(message["Message"].as_str()?).ok()?;
    }
    if message["Event"] == "s3:TestEvent" {
        return Some(Vec::new());
    }
    let mut named = Vec::new();
    for record in message["Records"].as_array()? {
        let (bucket, object) = (record["s3"]["bucket"]["name"].as_str()?, &record["s3"]["object"]);
        let (key, size) = (decode(&object["key"].as_str()?.replace('+', " ")), object["size"].as_u64());
        if key.is_empty() || bucket.contains(['/', '?']) {
            return None;
        }
        if record["eventName"].as_str()?.contains("ObjectCreated") && size != Some(0) {
            named.push(Named { bucket: bucket.to_owned(), key, size: size.unwrap_or(0) });
        }
    }
    Some(named)
}

/// A message of another kind.
struct Stray(Vec<u8>);

impl Batch for Stray {
    fn size(&self) -> u64 {
        self.0.len() as u64
    }

    fn events<'a>(&'a mut self, _: &mut Events<'a>, cx: &'a Context) {
        let (data, reason) = (Some(self.0.clone()), "the message is not a notification from S3".to_owned());
        cx.notes.borrow_mut().rejections.push(Rejection { origin: Default::default(), data, reason });
    }
}
