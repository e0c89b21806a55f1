//! `subscribe` on Kafka.

use std::sync::Arc;
use std::time::Duration;

use weir_api::{
    Ack, Batch, Context, Diagnostic, Events, Fault, Following, Inlet, Provenance, Pulse, Registry, Result,
    Source, SourceFacts, TopicPattern,
};
use weir_engine::Plan;
use weir_topic::Decoders;

use crate::Cluster;
use crate::holding::Holding;
use crate::reader::{Extent, Parcel, Reader};

const GLANCE: Duration = Duration::from_millis(100);

struct Subscriber {
    cluster: Arc<Cluster>,
    pattern: TopicPattern,
    decoders: Decoders,
    /// With none, it reads what all shares hold now.
    holding: Option<Arc<Holding>>,
}

impl Cluster {
    /// Makes a plan that subscribes read all that Kafka holds now, with no cursor.
    pub fn read_once(self: &Arc<Self>, plan: &mut Plan, registry: &Registry) -> Result<()> {
        if plan.source().subscribes().is_some() && plan.is_endless() {
            return Err(Diagnostic::error(
                "this stack's topics are on Kafka, where only its nodes keep cursors",
            )
            .at(plan.stages()[0].span)
            .help("add `--once`, or put the pipeline into the stack"));
        }
        self.read(plan, None, registry)
    }

    pub(crate) fn read(
        self: &Arc<Self>,
        plan: &mut Plan,
        holding: Option<Arc<Holding>>,
        registry: &Registry,
    ) -> Result<()> {
        if let Some(pattern) =
            plan.source().subscribes().filter(|own| !own.as_str().starts_with(TopicPattern::QUEUES))
        {
            let (cluster, decoders) = (self.clone(), Decoders::new(registry)?);
            plan.swap_source(Box::new(Subscriber { cluster, pattern: pattern.clone(), decoders, holding }));
        }
        Ok(())
    }
}

impl Source for Subscriber {
    fn facts(&self) -> SourceFacts {
        match self.holding {
            Some(_) => Following::FACTS,
            None => SourceFacts { replayable: true, ..SourceFacts::default() },
        }
    }

    fn subscribes(&self) -> Option<&TopicPattern> {
        Some(&self.pattern)
    }

    /// Makes what a run has not delivered count as something that comes again.
    fn broker(&self) -> Option<&str> {
        self.holding.as_ref().map(|_| self.pattern.as_str())
    }

    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault> {
        let extent = self.holding.as_ref().map_or(Extent::Present, |holding| holding.extent());
        let (run, mut reader) =
            (inlet.supervisor(), Reader::new(self.cluster.clone(), self.pattern.clone(), extent)?);
        let mut failures = 0;
        while !run.is_stopping() {
            // A new reader would begin again at the checkpoint, so this one is kept through every failure.
            let parcel = match reader.receive(GLANCE) {
                Ok(Some(parcel)) => parcel,
                Ok(None) => continue,
                Err(fault) => {
                    failures += 1;
                    run.back_off(failures, fault)?;
                    continue;
                }
            };
            failures = 0;
            self.holding.iter().for_each(|holding| holding.note(&parcel));
            let Parcel { lane, share, content, next, time_lane, provenance, .. } = parcel;
            let batch = Stretch { lines: self.decoders.batch(content), share, time_lane, provenance };
            inlet.give_until(Box::new(batch), &lane, next, Ack::default())?;
        }
        Ok(())
    }
}

struct Stretch {
    lines: Box<dyn Batch>,
    share: usize,
    time_lane: u64,
    provenance: Provenance,
}

impl Batch for Stretch {
    fn size(&self) -> u64 {
        self.lines.size()
    }

    fn events<'a>(&'a mut self, out: &mut Events<'a>, cx: &'a Context) {
        self.lines.events(out, cx);
        out.iter_mut().for_each(|event| event.part = self.share as u16);
        cx.pulse.update(|pulse| Pulse { lane: self.time_lane, ..pulse });
        cx.provenance.borrow_mut().push(self.provenance);
    }
}
