//! Reading objects that a broker's messages point to. A message comes again until it is acknowledged, so a
//! bad object must not end the run.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use weir_api::{Fault, Inlet, Loader, Stream};

use super::{Feeder, fetch_all};

impl Feeder<'_> {
    pub fn salvage_all(&self, loader: &dyn Loader) -> Result<(), Fault> {
        let run = self.supervisor();
        let objects = loader.list(&run)?;
        let mut names = objects.iter().map(|object| &*object.name);
        fetch_all(loader, &objects.iter().map(|object| (object, 0)).collect::<Vec<_>>(), &run, |opened| {
            let name = names.next().expect("each is fetched once");
            match opened {
                Ok(Some(stream)) => self.salvage(name, stream),
                Ok(None) => self.reject(format!("there is no object at {name}")),
                Err(Fault::Reject(reason)) if reason.contains(name) => self.reject(reason),
                Err(Fault::Reject(reason)) => self.reject(format!("{name}: {reason}")),
                Err(fault) => Err(fault),
            }
        })
    }

    fn salvage(&self, name: &str, stream: Stream) -> Result<(), Fault> {
        let is_broken = Arc::new(AtomicBool::new(false));
        let lane = self.lane_of(Some(name), Box::new(Download { stream, is_broken: is_broken.clone() }));
        let outcome = lane
            .map_err(|error| error.about(name).into())
            .and_then(|(lane, stream)| self.pump_lane_of_peer(lane.of_peer(name), stream, false));
        match outcome {
            Err(Fault::Fatal(error)) if !is_broken.load(Relaxed) => self.reject(error.message().to_owned()),
            Err(_) if self.shared.is_stopping() => Err(Fault::Closed),
            outcome => outcome,
        }
    }
}

/// Notes a failure that is not the object's own.
struct Download {
    stream: Stream,
    is_broken: Arc<AtomicBool>,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.read(buffer).inspect_err(|error| {
            let fault = error.get_ref().and_then(|error| error.downcast_ref());
            self.is_broken.fetch_or(!matches!(fault, Some(Fault::Reject(_))), Relaxed);
        })
    }
}
