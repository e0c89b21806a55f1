//! The events that Lambda's triggers send, and the answers that they expect.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use weir_api::{Diagnostic, Result};

use super::batch::{Function, Letter, Outcome, Record};
use crate::aws::Trigger;

/// How often a queue's message is tried before what an operator rejects of it is a dead letter.
const ATTEMPTS: u64 = 3;

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn unexpected() -> Diagnostic {
    Diagnostic::error("the event is not from this function's trigger")
}

pub fn answer(function: &Function, event: &[u8], is_late: &dyn Fn() -> bool) -> Result<Value> {
    let event: Value = serde_json::from_slice(event).map_err(|_| unexpected())?;
    if let Trigger::Http { token, path } = &function.trigger {
        let (status, body) = match refusal(&event, token.as_deref(), path.as_deref())? {
            Some((status, reason)) => (status, json!({"error": reason})),
            None => take_request(function, &event, is_late)?,
        };
        return Ok(
            json!({"statusCode": status, "headers": {"content-type": "application/json"}, "body": body.to_string()}),
        );
    }
    let given = event["Records"].as_array().ok_or_else(unexpected)?;
    let record = |given: &Value| match text(&given["eventSource"]) {
        "aws:sqs" => {
            Some(Record { name: given["messageId"].as_str()?.into(), body: given["body"].as_str()?.into() })
        }
        "aws:kinesis" => Some(Record {
            name: text(&given["eventID"]).into(),
            body: STANDARD.decode(given["kinesis"]["data"].as_str()?).ok()?,
        }),
        _ => None,
    };
    let records = given.iter().map(record).collect::<Option<_>>().ok_or_else(unexpected)?;
    let mut letters = function.run(records, is_late)?.letters;
    // A stream could give a record again only with all that follow it, so it has no second attempts.
    let (mut again, mut is_held) = (Vec::new(), false);
    for message in given.iter().filter(|given| given["eventSource"] == "aws:sqs") {
        let attempts = text(&message["attributes"]["ApproximateReceiveCount"]).parse().unwrap_or(ATTEMPTS);
        let may_pass = |letter: &Letter| letter.may_pass && letter.fields["source"] == message["messageId"];
        if is_held || (attempts < ATTEMPTS && letters.iter().any(may_pass)) {
            letters.retain(|letter| letter.fields["source"] != message["messageId"]);
            again.push(json!({"itemIdentifier": message["messageId"]}));
            is_held = text(&message["eventSourceARN"]).ends_with(".fifo");
        }
    }
    function.store(letters, is_late)?;
    Ok(json!({"batchItemFailures": again}))
}

/// Without a token, Lambda has checked the caller's signature.
fn refusal(request: &Value, token: Option<&str>, path: Option<&str>) -> Result<Option<(u16, &'static str)>> {
    let method = request["requestContext"]["http"]["method"].as_str().ok_or_else(unexpected)?;
    let header = text(&request["headers"]["authorization"]).split_once(' ');
    let bearer =
        header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, given)| given.trim());
    let mut shown = bearer.into_iter().chain(request["queryStringParameters"]["token"].as_str());
    Ok(if token.is_some_and(|token| !shown.any(|given| given.as_bytes().ct_eq(token.as_bytes()).into())) {
        Some((401, "the token is missing or wrong; send `Authorization: Bearer TOKEN`"))
    } else if path.is_some_and(|path| path.trim_matches('/') != text(&request["rawPath"]).trim_matches('/')) {
        Some((404, "there is nothing at this path"))
    } else {
        (!["POST", "PUT"].contains(&method)).then_some((405, "send events with POST or PUT"))
    })
}

fn take_request(function: &Function, request: &Value, is_late: &dyn Fn() -> bool) -> Result<(u16, Value)> {
    let body = match request["isBase64Encoded"] == true {
        true => STANDARD.decode(text(&request["body"])).map_err(|_| unexpected())?,
        false => text(&request["body"]).into(),
    };
    let name = text(&request["requestContext"]["http"]["sourceIp"]).into();
    let Outcome { events, letters } = function.run(vec![Record { name, body }], is_late)?;
    let unread: Vec<_> = letters.iter().filter(|letter| letter.is_unread).collect();
    let answer = match unread.first() {
        Some(first) => {
            (400, json!({"error": first.fields["reason"], "accepted": events, "rejected": unread.len()}))
        }
        None => (200, json!({"accepted": events})),
    };
    function.store(letters, is_late).map(|()| answer)
}
