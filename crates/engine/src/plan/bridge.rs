//! The pipe between a stage that writes and a later one that reads.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::sync::Arc;

use parking_lot::Mutex;
use weir_api::{
    Content, Destination, Fault, Inlet, Mode, Output, Rotation, Saver, Source, SourceFacts, Target, Template,
};

/// The writing end.
#[derive(Clone)]
pub struct Bridge(Arc<Mutex<Option<PipeWriter>>>);

struct FarEnd(Mutex<Option<PipeReader>>, SourceFacts);

impl Bridge {
    /// Also returns the reading end, as a source with these facts.
    pub fn new(facts: SourceFacts) -> io::Result<(Self, Box<dyn Source>)> {
        let (reader, writer) = io::pipe()?;
        Ok((Self(Arc::new(Mutex::new(Some(writer)))), Box::new(FarEnd(Mutex::new(Some(reader)), facts))))
    }

    pub fn target(&self) -> Target {
        let (saver, name) = (Box::new(self.clone()), Template::fixed("the next stage"));
        Target::Objects(Destination { saver, name, rotation: Rotation::default() })
    }

    /// Ends the next segment's input.
    pub fn close(&self) {
        self.0.lock().take();
    }
}

impl Saver for Bridge {
    fn open(&self, _: &str, _: Mode) -> Result<Box<dyn Output>, Fault> {
        Ok(Box::new(self.clone()))
    }
}

impl Write for Bridge {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().as_mut().ok_or(io::ErrorKind::BrokenPipe)?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Output for Bridge {
    fn commit(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}

impl Source for FarEnd {
    fn facts(&self) -> SourceFacts {
        self.1
    }

    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault> {
        let reader = self.0.lock().take().ok_or(Fault::Closed)?;
        inlet.pour(Some("the previous stage"), Content::Stream(Box::new(reader)))
    }
}
