//! The counters, gauges and timers of users' own code. A node shows them in `/metrics`.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use serde::Deserialize;

/// In the whole process.
pub const MAX_SERIES: usize = 100_000;

static FAMILIES: Mutex<BTreeMap<String, Family>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Meter {
    Counter,
    Gauge,
    Timer,
}

/// What has happened to one series since it was last reported.
#[derive(Deserialize)]
pub struct Measure {
    pub kind: Meter,
    pub name: String,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// A counter's increase, a gauge's level, or the sum of a timer's seconds.
    pub value: f64,
    /// How many times a timer has run.
    #[serde(default)]
    pub count: u64,
}

#[derive(Clone)]
pub struct Family {
    pub kind: Meter,
    /// The value and count under each set of labels, which is spelled as Prometheus wants it.
    pub series: BTreeMap<String, (f64, u64)>,
}

impl Measure {
    /// Adds it to the series of `module`. The error says why it cannot be kept.
    pub fn record(self, module: &str) -> Result<(), String> {
        let plain = |name: &str| name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        let ending = ["_total", "", "_seconds"][self.kind as usize];
        let name = format!("module_{}{ending}", plain(self.name.strip_suffix(ending).unwrap_or(&self.name)));
        let mut labels: BTreeMap<_, _> =
            self.labels.iter().map(|(key, value)| (plain(key), value.as_str())).collect();
        if labels.insert("module".into(), module).is_some()
            || labels.keys().any(|key| !key.starts_with(char::is_alphabetic))
        {
            return Err(format!(
                "the labels of `{}` must begin with a letter, and not be `module`",
                self.name
            ));
        }
        let escaped = |value: &str| value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let labels: Vec<_> =
            labels.iter().map(|(key, value)| format!("{key}=\"{}\"", escaped(value))).collect();
        let (labels, mut families) = (labels.join(","), FAMILIES.lock());
        if families.get(&name).is_none_or(|family| !family.series.contains_key(&labels))
            && families.values().map(|family| family.series.len()).sum::<usize>() >= MAX_SERIES
        {
            return Err(format!("there are more metrics than the limit of {MAX_SERIES} series"));
        }
        let family = families.entry(name).or_insert(Family { kind: self.kind, series: BTreeMap::new() });
        if family.kind != self.kind {
            return Err(format!("`{}` is already another kind of metric", self.name));
        }
        let (value, count) = family.series.entry(labels).or_default();
        *value = if self.kind == Meter::Gauge { self.value } else { *value + self.value };
        *count = count.saturating_add(self.count);
        Ok(())
    }
}

/// By name, without `weir_`.
pub fn families() -> BTreeMap<String, Family> {
    FAMILIES.lock().clone()
}
