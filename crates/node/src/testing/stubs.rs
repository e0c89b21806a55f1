//! What stands in for a source and for a sink.

use std::io::{self, Cursor, Write};
use std::sync::Arc;

use parking_lot::Mutex;
use weir_api::{
    Content, Destination, Fault, Inlet, Mode, Output, Rotation, Saver, Source, SourceFacts, Target, Template,
    Time,
};
use weir_engine::Clock;

pub struct Feed {
    /// It implies the format, as a file's name does. With none, that is JSON.
    pub name: Option<String>,
    pub courses: Vec<Course>,
    pub clock: Arc<Clock>,
}

pub enum Course {
    Input(Vec<u8>),
    Until(Time),
}

impl Source for Feed {
    fn facts(&self) -> SourceFacts {
        SourceFacts { replayable: true, ..SourceFacts::default() }
    }

    fn run(&self, inlet: &dyn Inlet) -> Result<(), Fault> {
        self.courses.iter().try_for_each(|course| match course {
            Course::Input(bytes) => {
                inlet.pour(self.name.as_deref(), Content::Stream(Box::new(Cursor::new(bytes.clone()))))
            }
            Course::Until(time) => self.clock.run_until(*time),
        })
    }
}

/// Its clones share what is written.
#[derive(Clone, Default)]
pub struct Recorder(Arc<Mutex<Vec<u8>>>);

impl Recorder {
    pub fn target(&self) -> Target {
        let (saver, name) = (Box::new(self.clone()), Template::fixed("the test's output"));
        Target::Objects(Destination { saver, name, rotation: Rotation::default() })
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.0.lock()).into_owned()
    }
}

impl Saver for Recorder {
    fn open(&self, _: &str, _: Mode) -> Result<Box<dyn Output>, Fault> {
        Ok(Box::new(self.clone()))
    }
}

impl Write for Recorder {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Output for Recorder {
    fn commit(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}
