//! Slack's incoming webhooks.

use reqwest::header::HeaderMap;
use serde_json::json;
use weir_api::{
    ConnectorDef, Env, Fault, Labels, Limits, Message, Options, Part, Refusal, Result, Secret, Sink, Target,
    Word,
};
use weir_net::location::Location;
use weir_net::{Access, Service};

use crate::notice::{Notice, ONE_BY_ONE, shortened};
use crate::usual::usual_secret;

const LONGEST_TEXT: usize = 40_000;

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "slack",
        target: Some(Part::new(|ToSlack { webhook, usual, text, access }| {
            let service =
                |url: Secret| Service::new(&[Location(url.expose().into())], &access, &HeaderMap::new());
            let service = match webhook {
                Some(url) => Ok(service(url)?),
                None => usual.0.and_then(service),
            };
            Ok(Target::Messages(Box::new(Channel { service, text })))
        })),
        remote_examples: &[r#"subscribe alerts | to slack --text "<!here> ${host} is ${state}""#],
        ..ConnectorDef::default()
    }
}

usual_secret!(UsualWebhook, "SLACK_WEBHOOK_URL", "webhook");

/// Posts a message for each event to a Slack channel, as plain text.
///
/// What an event supplies cannot mention anyone or disguise a link. Slack takes about one message a second, and weir
/// waits when it is told to.
#[derive(Options)]
struct ToSlack {
    /// The URL of an incoming webhook. By default, the secret `SLACK_WEBHOOK_URL`.
    webhook: Option<Secret>,
    #[option(flatten)]
    usual: UsualWebhook,
    /// The message, which is cut at 40,000 bytes. By default, or if the event lacks a value, what is wrong and where.
    text: Option<Word>,
    #[option(flatten)]
    access: Access,
}

struct Channel {
    service: Result<Service>,
    text: Option<Word>,
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

impl Sink for Channel {
    fn limits(&self) -> Limits {
        ONE_BY_ONE
    }

    fn open(&self, _: &'static str) -> Result<()> {
        self.service.as_ref().map_err(Clone::clone)?.open()
    }

    fn label<'a>(&'a self, event: &Env<'a>, labels: &mut Labels) -> Result<(), String> {
        let own = self.text.as_ref().and_then(|word| {
            let mut text = Vec::new();
            word.fill_with("", event, &mut text, |_, value, out| out.extend(escaped(value).bytes())).ok()?;
            String::from_utf8(text).ok().filter(|text| !text.is_empty())
        });
        let text = own.unwrap_or_else(|| escaped(&Notice::of(event).summary()));
        let body = json!({
            "text": shortened(&text, LONGEST_TEXT),
            "mrkdwn": false,
            "unfurl_links": false,
            "unfurl_media": false,
        });
        labels.push(Some(body.to_string().as_bytes()));
        Ok(())
    }

    fn send(&self, messages: &[Message]) -> Result<Vec<Refusal>, Fault> {
        let service = self.service.as_ref().map_err(Clone::clone)?;
        for message in messages {
            let request = service.request("", message.label(0).unwrap_or_default().to_vec());
            // The path is the credential.
            let path = request.url.path().to_owned();
            let mask =
                |cause: &str| if path.len() > 1 { cause.replace(&path, "/***") } else { cause.to_owned() };
            service.tell(request).map_err(|fault| match fault {
                Fault::Retry { cause, after } => Fault::Retry { cause: mask(&cause), after },
                Fault::Reject(cause) => Fault::Reject(mask(&cause)),
                other => weir_api::Diagnostic::error(mask(&other.to_string())).into(),
            })?;
        }
        Ok(Vec::new())
    }
}
