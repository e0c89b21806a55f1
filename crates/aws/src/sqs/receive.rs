//! Receiving a queue's messages, keeping them hidden, and deleting them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use aws_sdk_sqs::Client;
use aws_sdk_sqs::types::{
    BatchResultErrorEntry, ChangeMessageVisibilityBatchRequestEntry, DeleteMessageBatchRequestEntry, Message,
    MessageSystemAttributeName, QueueAttributeName,
};
use futures_util::stream::{self, StreamExt, TryStreamExt};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use tokio::task::JoinSet;
use weir_api::{
    Consumer, Consuming, Diagnostic, Fault, Inlet, Messages, Options, Received, Result, Source, SourceFacts,
};
use weir_cloud::NamedObjects;
use weir_net::fault::Direction;
use weir_net::location::Location;
use weir_net::{block_on, runtime};

use super::{ENTRIES, IN_FLIGHT, check_url, failure_of, is_fifo, name_of, notification, region_of};
use crate::failure::Failure;
use crate::service::{Reaching, Service, check_region, web_address};

const LONGEST_POLL: u64 = 20;
const LONGEST_VISIBILITY: u64 = 12 * 3600;
const MOMENT: Duration = Duration::from_millis(250);
const LAST_WAIT: Duration = Duration::from_secs(3);
/// SQS gives no more once about 120,000 messages are received and not deleted.
const NEARLY_ALL_IN_FLIGHT: usize = 110_000;

/// Reads the messages of an Amazon SQS queue, and deletes each once its events are safe.
///
/// Each message is a whole input, JSON unless a format is given. It stays hidden from other readers for as long
/// as weir holds it. Credentials come from AWS's usual chain. `--meta` gives `id`, `attributes` and `system`.
#[derive(Options)]
pub struct FromSqs {
    /// The queue's URL. A host that is not AWS's is the endpoint.
    #[option(positional)]
    url: Location,
    /// By default, that of the URL, the environment or the profile.
    region: Option<String>,
    /// The messages are S3's notifications, plain or through SNS, and the new objects are read in their place.
    /// An object that is missing or damaged is rejected. `AWS_ENDPOINT_URL_S3` says where else than at the
    /// queue's endpoint they are.
    s3: bool,
    /// How long after weir is killed its messages are given to another reader.
    #[option(default = "1min")]
    visibility: Duration,
    #[option(flatten)]
    consuming: Consuming,
    #[option(flatten)]
    reaching: Reaching,
}

struct Queue {
    service: Service<Client>,
    url: String,
    region: Option<String>,
    has_notifications: bool,
    /// In seconds.
    visibility: u64,
    consuming: Consuming,
    /// Until when messages may be hidden whose answer was lost on the way.
    doubt: Mutex<Option<Instant>>,
}

struct Subscription(Arc<Queue>);

impl FromSqs {
    pub fn build(self) -> Result<Box<dyn Source>> {
        let Location(url) = self.url;
        check_url(&url)
            .and(self.region.as_deref().map_or(Ok(()), check_region))
            .map_err(Diagnostic::error)?;
        if !(1..=LONGEST_VISIBILITY).contains(&self.visibility.as_secs()) {
            return Err(Diagnostic::error("`--visibility` must be from 1s to 12h"));
        }
        if self.s3 && self.consuming.meta.is_some() {
            return Err(Diagnostic::error(
                "`--meta` describes messages, but `--s3` reads objects in their place",
            ));
        }
        let mut service = super::service(&url, self.reaching, Direction::Reading)?;
        service.timeout = service.timeout.max(Duration::from_secs(2));
        Ok(Box::new(Subscription(Arc::new(Queue {
            region: self.region.or(region_of(&url).map(str::to_owned)),
            has_notifications: self.s3,
            visibility: self.visibility.as_secs(),
            consuming: self.consuming,
            doubt: Mutex::default(),
            service,
            url,
        }))))
    }
}

impl Source for Subscription {
    fn facts(&self) -> SourceFacts {
        self.0.consuming.facts()
    }

    fn broker(&self) -> Option<&str> {
        Some(&self.0.url)
    }

    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault> {
        let queue = self.0.clone();
        let window = match is_fifo(&queue.url) {
            true => (!inlet.acknowledges_soon()).then_some(1),
            false => inlet.acknowledges_at_end().then_some(NEARLY_ALL_IN_FLIGHT),
        };
        let receiver = Receiver {
            client: queue.service.client(queue.region.as_deref())?,
            objects: queue.has_notifications.then(|| queue.objects()).transpose()?,
            window,
            long_poll: if inlet.acknowledges_at_end() {
                1
            } else {
                LONGEST_POLL.min(queue.service.timeout.as_secs() / 2)
            },
            polling: Mutex::default(),
            queue,
        };
        inlet.consume(&self.0.url, Arc::new(receiver))
    }
}

impl Queue {
    fn objects(&self) -> Result<NamedObjects> {
        let Service { endpoint, timeout, tls, .. } = &self.service;
        let own =
            weir_cloud::variable("AWS_ENDPOINT_URL_S3").map(|url| web_address(&Location(url))).transpose()?;
        let endpoint = own.or(endpoint.clone().filter(|url| !super::is_of_aws(url)));
        Ok(NamedObjects::new(
            endpoint,
            self.service.region(self.region.as_deref())?.to_owned(),
            *timeout,
            tls.clone(),
        ))
    }

    fn fault(&self, failure: impl Into<Failure>) -> Fault {
        self.service.fault(name_of(&self.url), failure.into())
    }
}

struct Receiver {
    queue: Arc<Queue>,
    client: Client,
    objects: Option<NamedObjects>,
    /// If nothing is deleted for now: from how many messages on SQS may hold the rest back.
    window: Option<usize>,
    /// In seconds. It is short in a run that ends by itself, which waits for its last poll.
    long_poll: u64,
    polling: Mutex<Polling>,
}

/// No poll is left open once messages are handed over, since nothing would renew what it brought.
#[derive(Default)]
struct Polling {
    polls: JoinSet<Result<Vec<Message>, Failure>>,
    /// How many short polls are made at once while there is a backlog. With none, there is one long poll.
    burst: usize,
    arrived: Vec<Message>,
    failure: Option<Failure>,
    received: usize,
    is_closed: bool,
}

impl Consumer for Receiver {
    /// The receipt handles.
    type Ticket = Vec<String>;

    fn receive(&self, messages: &mut Messages) -> Result<Received<Self::Ticket>, Fault> {
        let polling = &mut *self.polling.lock();
        if polling.is_closed {
            return Err(Fault::Closed);
        }
        if polling.polls.is_empty() {
            if let Some(failure) = polling.failure.take() {
                return Err(self.queue.fault(failure));
            }
            let wait = if polling.burst == 0 { self.long_poll } else { 0 };
            (0..polling.burst.max(1))
                .for_each(|_| _ = polling.polls.spawn_on(self.poll(wait), runtime().handle()));
        }
        if block_on(async { tokio::time::timeout(MOMENT, self.gather(polling)).await }).is_err() {
            return Ok(Received::Nothing);
        }
        let (arrived, was_long) = (std::mem::take(&mut polling.arrived), polling.burst == 0);
        // Each notification is much work, which other readers may share.
        let widest = if self.objects.is_some() { 0 } else { IN_FLIGHT };
        polling.burst = (arrived.len() / (ENTRIES / 2)).min(widest);
        polling.received += arrived.len();
        if arrived.is_empty() {
            return if was_long && polling.failure.is_none() {
                self.at_rest(polling.received)
            } else {
                Ok(Received::Nothing)
            };
        }
        for message in &arrived {
            self.queue
                .consuming
                .add(messages, message.body().unwrap_or_default().as_bytes(), || details(message));
        }
        Ok(Received::Messages(arrived.into_iter().filter_map(|message| message.receipt_handle).collect()))
    }

    fn resolve(&self, messages: &mut Messages, inlet: &dyn Inlet) -> Result<(), Fault> {
        let Some(objects) = &self.objects else { return Ok(()) };
        notification::follow(&std::mem::take(&mut messages.bodies), objects, inlet)
    }

    fn acknowledge(&self, tickets: &[&Self::Ticket]) -> Result<(), Fault> {
        self.in_batches(tickets, async |handles| {
            let entries = handles.iter().enumerate().flat_map(|(id, handle)| {
                DeleteMessageBatchRequestEntry::builder().id(id.to_string()).receipt_handle(*handle).build()
            });
            let request = self.client.delete_message_batch().queue_url(&self.queue.url);
            Ok(request.set_entries(Some(entries.collect())).send().await?.failed)
        })
    }

    fn renewal(&self) -> Option<Duration> {
        Some(Duration::from_secs(self.queue.visibility) / 3)
    }

    fn renew(&self, tickets: &[&Self::Ticket]) -> Result<(), Fault> {
        self.hide(tickets, self.queue.visibility)
    }

    fn is_pressing(&self) -> bool {
        is_fifo(&self.queue.url)
    }

    fn close(&self, unsettled: &[&Self::Ticket]) {
        let closed = Polling { is_closed: true, ..Polling::default() };
        let mut polling = std::mem::replace(&mut *self.polling.lock(), closed);
        // A poll that is given up stays open at SQS, and would hide what is given back here.
        if self.long_poll == 1 || !unsettled.is_empty() {
            _ = block_on(async { tokio::time::timeout(LAST_WAIT, self.gather(&mut polling)).await });
        }
        let unread = polling.arrived.into_iter().filter_map(|message| message.receipt_handle).collect();
        // If this fails, they come again when their time is up.
        _ = self.hide(&[unsettled, &[&unread]].concat(), 0);
    }
}

impl Receiver {
    fn poll(&self, wait: u64) -> impl Future<Output = Result<Vec<Message>, Failure>> + use<> {
        let mut request = (self.client.receive_message().queue_url(&self.queue.url))
            .max_number_of_messages(ENTRIES as i32)
            .visibility_timeout(self.queue.visibility as i32)
            .wait_time_seconds(wait as i32);
        if self.queue.consuming.meta.is_some() {
            request = request
                .message_attribute_names("All")
                .message_system_attribute_names(MessageSystemAttributeName::All);
        }
        async { Ok(request.send().await?.messages.unwrap_or_default()) }
    }

    async fn gather(&self, polling: &mut Polling) {
        while let Some(polled) = polling.polls.join_next().await {
            match polled.unwrap_or_else(|error| Err(Failure::Broken(error.into()))) {
                Ok(messages) => polling.arrived.extend(messages),
                Err(failure) => {
                    if failure.leaves_doubt() {
                        *self.queue.doubt.lock() =
                            Some(Instant::now() + Duration::from_secs(self.queue.visibility + 1));
                    }
                    polling.failure = Some(failure);
                }
            }
        }
    }

    /// What it means that a long poll has brought nothing.
    fn at_rest(&self, received: usize) -> Result<Received<Vec<String>>, Fault> {
        if self.window.is_some_and(|window| received >= window) && self.has_more()? {
            let error = Diagnostic::error(format!(
                "SQS holds the rest of the queue back until the first {received} messages are deleted, which this pipeline does too late"
            ));
            return Err(error
                .help("read without `--exit` or `head`, and put a topic before an upload with `publish`")
                .into());
        }
        let is_sure = self.queue.doubt.lock().is_none_or(|until| until < Instant::now());
        Ok(if self.queue.consuming.exit && is_sure { Received::End } else { Received::Nothing })
    }

    fn has_more(&self) -> Result<bool, Fault> {
        let name = QueueAttributeName::ApproximateNumberOfMessages;
        let request =
            self.client.get_queue_attributes().queue_url(&self.queue.url).attribute_names(name.clone());
        let answer = block_on(request.send()).map_err(|error| self.queue.fault(error))?;
        Ok(answer.attributes.unwrap_or_default().get(&name).is_some_and(|count| count != "0"))
    }

    fn hide(&self, tickets: &[&Vec<String>], seconds: u64) -> Result<(), Fault> {
        self.in_batches(tickets, async |handles| {
            let entries = handles.iter().enumerate().flat_map(|(id, handle)| {
                let entry = ChangeMessageVisibilityBatchRequestEntry::builder().id(id.to_string());
                entry.receipt_handle(*handle).visibility_timeout(seconds as i32).build()
            });
            let request = self.client.change_message_visibility_batch().queue_url(&self.queue.url);
            Ok(request.set_entries(Some(entries.collect())).send().await?.failed)
        })
    }

    /// An entry that fails for good has a stale handle: its message is gone, or is another reader's by now.
    fn in_batches(
        &self,
        tickets: &[&Vec<String>],
        request: impl AsyncFn(&[&String]) -> Result<Vec<BatchResultErrorEntry>, Failure>,
    ) -> Result<(), Fault> {
        let handles: Vec<_> = tickets.iter().copied().flatten().collect();
        let answers =
            stream::iter(handles.chunks(ENTRIES)).map(|handles| request(handles)).buffer_unordered(IN_FLIGHT);
        let failed = block_on(answers.try_concat()).map_err(|failure| self.queue.fault(failure))?;
        let failure =
            failed.iter().map(failure_of).find(|failure| failure.is_passing() || failure.is_of_credentials());
        failure.map_or(Ok(()), |failure| Err(self.queue.fault(failure)))
    }
}

fn details(message: &Message) -> Value {
    let sorted = |mut fields: Map<String, Value>| {
        fields.sort_keys();
        fields
    };
    let own = message.message_attributes.iter().flatten().map(|(name, value)| {
        let binary = || value.binary_value().map(aws_smithy_types::base64::encode);
        (name.clone(), value.string_value.clone().or_else(binary).into())
    });
    let system = message.attributes.iter().flatten().map(|(name, value)| (name.to_string(), json!(value)));
    json!({"id": message.message_id, "attributes": sorted(own.collect()), "system": sorted(system.collect())})
}
