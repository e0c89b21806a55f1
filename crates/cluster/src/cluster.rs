//! The `topics` setting, and the Kafka topics that it stands for.

use std::collections::HashMap;
use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::{Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, ClientContext};
use weir_api::{Asked, Diagnostic, Fault, Options, Registry, Result, Secrets};
use weir_kafka::{Brokers, Trouble, unusable};

use crate::names;

/// How long one request may take. Whoever asks tries again.
pub const REQUEST: Duration = Duration::from_secs(5);
const MOST_SHARES: u64 = 4096;
/// What ids and checkpoints rest on.
const RESERVED: [&str; 10] = [
    "acks",
    "request.required.acks",
    "enable.idempotence",
    "enable.gapless.guarantee",
    "message.timeout.ms",
    "delivery.timeout.ms",
    "transactional.id",
    "group.id",
    "group.protocol",
    "auto.offset.reset",
];

#[derive(Options)]
struct Setting {
    #[option(flatten)]
    brokers: Brokers,
    /// What the names of the stack's topics and groups begin with.
    prefix: Option<String>,
    /// How many partitions a new stack's topics get.
    #[option(default = "12")]
    partitions: NonZeroU64,
    /// How long it may take until a lost node's work goes on elsewhere.
    #[option(default = "1min")]
    takeover: Duration,
}

pub struct Cluster {
    brokers: weir_kafka::Cluster,
    pub asked: Asked,
    /// Whether the setting has a secret in its own text.
    pub spells_secret: bool,
    prefix: String,
    partitions: i32,
    pub(crate) takeover: Duration,
    /// After this much silence the group gives a node's shares to others.
    pub(crate) session: Duration,
    /// How many partitions each topic has that is known to be there.
    known: Mutex<HashMap<String, usize>>,
    ignores_creation: AtomicBool,
}

/// The context of a client that only needs to know why no broker answers.
#[derive(Default)]
pub struct Plain(pub Trouble);

impl ClientContext for Plain {
    fn error(&self, error: KafkaError, reason: &str) {
        self.0.note(&error, reason);
    }
}

impl ConsumerContext for Plain {}

impl Cluster {
    /// `text` is the stack's variables and then the setting. It connects to nothing.
    pub fn new(
        text: &str,
        environment: Option<&str>,
        registry: &Registry,
        secrets: &Secrets,
    ) -> Result<Arc<Self>> {
        let (Setting { brokers, prefix, partitions, takeover }, asked) =
            weir_api::bind("kafka", text, registry, secrets)?;
        let prefix =
            prefix.unwrap_or_else(|| environment.map_or("weir".into(), |name| format!("weir-{name}")));
        let is_plain = prefix.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        if !is_plain || !(1..=100).contains(&prefix.len()) {
            return Err(Diagnostic::error(format!("`{prefix}` cannot begin the names of Kafka's topics"))
                .help("give a `--prefix` of up to 100 letters, digits, `-` and `_`"));
        }
        if partitions.get() > MOST_SHARES {
            return Err(Diagnostic::error(format!("`--partitions` is above the limit of {MOST_SHARES}")));
        }
        if !(2..=3600).contains(&takeover.as_secs()) {
            return Err(Diagnostic::error("`--takeover` must be from 2s to 1h"));
        }
        let mut brokers = brokers.cluster()?;
        if let Some(name) = RESERVED.iter().find(|name| brokers.given(name).is_some()) {
            return Err(
                Diagnostic::error(format!("weir sets `{name}` itself for topics")).help("leave it out")
            );
        }
        let given = brokers.given("session.timeout.ms").and_then(|text| text.parse().ok());
        let session = given.map_or(takeover / 4, Duration::from_millis);
        if session > takeover / 2 {
            return Err(Diagnostic::error("`--takeover` must be at least twice `session.timeout.ms`"));
        }
        brokers.set("allow.auto.create.topics", false).check()?;
        Ok(Arc::new(Self {
            brokers,
            asked,
            spells_secret: secrets.blank(text) != text,
            prefix,
            partitions: partitions.get() as i32,
            takeover,
            session,
            known: Mutex::default(),
            ignores_creation: false.into(),
        }))
    }

    /// The user's own settings overrule these.
    pub(crate) fn config(&self, settings: &[(&str, &str)]) -> ClientConfig {
        let mut config = self.brokers.config();
        for (name, value) in settings.iter().filter(|(name, _)| self.brokers.given(name).is_none()) {
            config.set(*name, *value);
        }
        config
    }

    pub(crate) fn group(&self, pipeline: &str) -> String {
        format!("{}.{pipeline}", self.prefix)
    }

    pub(crate) fn kafka_name(&self, topic: &str) -> Result<String, Fault> {
        Some(format!("{}.{}", self.prefix, names::escape(topic)))
            .filter(|name| name.len() <= names::LONGEST)
            .ok_or_else(|| Fault::Reject("the topic's name is too long for Kafka".into()))
    }

    pub(crate) fn own_name(&self, kafka_name: &str) -> Option<String> {
        names::unescape(kafka_name.strip_prefix(&self.prefix)?.strip_prefix('.')?)
    }

    /// It stays empty. Groups subscribe to it, and whoever gets a partition of it has that share of every topic.
    pub(crate) fn shares_topic(&self) -> String {
        format!("{}-shares", self.prefix)
    }

    pub(crate) fn state_topic(&self) -> String {
        format!("{}-state", self.prefix)
    }

    pub(crate) fn shares(&self) -> Result<usize, Fault> {
        self.ensure(&self.shares_topic(), self.partitions, "delete")
    }

    pub(crate) fn state_partitions(&self) -> Result<usize, Fault> {
        self.ensure(&self.state_topic(), self.partitions, "compact")
    }

    /// Makes a topic of events if need be. Returns the number of shares.
    pub(crate) fn prepare(&self, kafka_name: &str) -> Result<usize, Fault> {
        let shares = self.shares()?;
        match self.ensure(kafka_name, shares as i32, "delete")? {
            found if found < shares => Err(Diagnostic::error(format!(
                "Kafka's topic {kafka_name} has {found} partitions, but the stack has {shares} shares"
            ))
            .help(format!("give it {shares} partitions"))
            .into()),
            _ => Ok(shares),
        }
    }

    pub(crate) fn fault(&self, error: impl std::fmt::Display) -> Fault {
        Fault::retry(format!("Kafka at {}: {error}", self.brokers.name))
    }

    /// Returns how many partitions it has.
    fn ensure(&self, topic: &str, partitions: i32, cleanup: &str) -> Result<usize, Fault> {
        if let Some(count) = self.known.lock().get(topic) {
            return Ok(*count);
        }
        self.reach()?;
        let mut admin = self.admin(false)?;
        if self.count(&admin, topic)?.is_none() && !self.create(&admin, topic, partitions, cleanup)? {
            admin = self.admin(true)?;
        }
        let until = Instant::now() + REQUEST;
        while Instant::now() < until {
            if let Some(count) = self.count(&admin, topic)? {
                self.known.lock().insert(topic.to_owned(), count);
                return Ok(count);
            }
            std::thread::sleep(REQUEST / 50);
        }
        Err(self.fault(format!("there is no topic {topic} (create it with cleanup.policy={cleanup})")))
    }

    /// Only a client that is polled learns why no broker answers.
    fn reach(&self) -> Result<(), Fault> {
        let consumer = self.consumer()?;
        consumer.fetch_metadata(Some(&self.shares_topic()), REQUEST).map(drop).map_err(|_| {
            std::iter::from_fn(|| consumer.poll(REQUEST / 100)).take(100).for_each(drop);
            consumer.context().0.fault(&self.brokers.name)
        })
    }

    fn admin(&self, creates_by_asking: bool) -> Result<AdminClient<Plain>> {
        let mut config = self.config(&[]);
        config.set("allow.auto.create.topics", creates_by_asking.to_string());
        config.create_with_context(Plain::default()).map_err(unusable)
    }

    fn count(&self, admin: &AdminClient<Plain>, topic: &str) -> Result<Option<usize>, Fault> {
        let metadata =
            admin.inner().fetch_metadata(Some(topic), REQUEST).map_err(|error| self.fault(error))?;
        let Some(found) = metadata.topics().first() else { return Ok(None) };
        match found.error().map(Code::from) {
            None => Ok(Some(found.partitions().len()).filter(|&count| count > 0)),
            Some(Code::UnknownTopicOrPartition | Code::UnknownTopic | Code::LeaderNotAvailable) => Ok(None),
            Some(code) => Err(self.fault(format!("{topic}: {code}"))),
        }
    }

    /// Returns false if the brokers have no controller to ask, and may make a topic when it is first used.
    fn create(
        &self,
        admin: &AdminClient<Plain>,
        topic: &str,
        partitions: i32,
        cleanup: &str,
    ) -> Result<bool, Fault> {
        if self.ignores_creation.load(Relaxed) {
            return Ok(false);
        }
        let new =
            NewTopic::new(topic, partitions, TopicReplication::Fixed(-1)).set("cleanup.policy", cleanup);
        let options = AdminOptions::new().request_timeout(Some(REQUEST));
        match weir_net::block_on(admin.create_topics([&new], &options)).map(|mut each| each.pop()) {
            Ok(None | Some(Ok(_) | Err((_, Code::TopicAlreadyExists)))) => Ok(true),
            Ok(Some(Err((_, code)))) => Err(self.fault(format!(
                "cannot create {topic}: {code} (create it with {partitions} partitions and cleanup.policy={cleanup})"
            ))),
            Err(_) if self.has_no_controller(admin) => {
                self.ignores_creation.store(true, Relaxed);
                Ok(false)
            }
            Err(error) => Err(self.fault(format!("cannot create {topic}: {error}"))),
        }
    }

    /// One that is only slow must not count, or the state topic would be made without compaction.
    fn has_no_controller(&self, admin: &AdminClient<Plain>) -> bool {
        let client = admin.inner();
        let Ok(metadata) = client.fetch_metadata(Some(&self.shares_topic()), REQUEST) else { return false };
        // SAFETY: the handle is valid for as long as `admin` is borrowed.
        let controller = unsafe { rdkafka::bindings::rd_kafka_controllerid(client.native_ptr(), 0) };
        metadata.brokers().iter().all(|broker| broker.id() != controller)
    }
}
