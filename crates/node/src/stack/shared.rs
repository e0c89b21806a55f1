//! A stack's topics on Kafka, for a command or a request that is none of its pipelines.

use std::sync::Arc;

use weir_api::{Fault, Publication, Registry, Result, TopicPattern};
use weir_cluster::Cluster;
use weir_engine::Plan;
use weir_topic::Watcher;

use super::Folder;
use super::config::read_yaml;
use super::folder::CONFIG;

#[derive(Clone)]
pub struct SharedTopics {
    pub(super) cluster: Arc<Cluster>,
    pub(super) published: Vec<Publication>,
}

impl SharedTopics {
    /// Whether a stack has the setting, however wrong the rest of it is.
    pub fn are_set_in(folder: &Folder) -> bool {
        let settings = folder.text(CONFIG.as_ref()).and_then(|text| read_yaml(&text, folder));
        settings.is_ok_and(|settings| settings.get("topics").is_some_and(|topics| !topics.is_null()))
    }

    /// What the plan publishes gets the key that the stack's own pipelines give that topic.
    pub fn connect(&self, plan: &mut Plan, registry: &Registry) -> Result<()> {
        self.cluster.route(plan, "", &self.published)?;
        self.cluster.read_once(plan, registry)
    }

    /// It sees what is published from now on.
    pub fn watch(&self, pattern: TopicPattern, registry: &Registry) -> Result<Watcher, Fault> {
        Watcher::of(self.cluster.watch(pattern)?, registry)
    }
}
