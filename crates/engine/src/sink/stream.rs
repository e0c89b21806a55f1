//! The bytes of one output: buffered, compressed, and handed to the connector.

use std::io::{self, Write};

use weir_api::{CodecDef, Compressor, Output};

/// How much an output that is one of many gathers before it is opened and written.
const BUFFER_OF_MANY: usize = 1 << 20;

pub struct OutputStream {
    pub output: Box<dyn Output>,
    codec: Option<(&'static CodecDef, u32)>,
    member: Option<Box<dyn Compressor>>,
    buffer: Vec<u8>,
    /// It is one of many, so it keeps neither a compressor nor a handle between writes.
    is_one_of_many: bool,
    is_blank: bool,
    /// How many a codec may start.
    threads: usize,
}

impl OutputStream {
    pub fn new(
        output: Box<dyn Output>,
        codec: Option<(&'static CodecDef, u32)>,
        is_one_of_many: bool,
        threads: usize,
    ) -> Self {
        Self { output, codec, member: None, buffer: Vec::new(), is_one_of_many, is_blank: true, threads }
    }

    fn pass_on(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.is_blank = false;
        let Some((codec, level)) = self.codec else { return self.output.write_all(bytes) };
        let member = match &mut self.member {
            Some(member) => member,
            none => none.insert((codec.encoder)(level, if self.is_one_of_many { 0 } else { self.threads })?),
        };
        member.input().write_all(bytes)?;
        self.output.write_all(member.output())?;
        member.output().clear();
        Ok(())
    }

    /// Like `flush`, but even an output with no bytes becomes a valid archive.
    pub fn finish(&mut self) -> io::Result<()> {
        if self.is_blank && self.buffer.is_empty() {
            self.pass_on(&[])?;
        }
        self.flush()
    }

    /// Lets go of the connector's handle, if there are many.
    pub fn rest(&mut self) -> io::Result<()> {
        if self.is_one_of_many { self.output.rest() } else { Ok(()) }
    }
}

impl Write for OutputStream {
    /// `bytes` are whole records, and reach the connector as such.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.is_one_of_many {
            self.buffer.extend_from_slice(bytes);
            if self.buffer.len() >= BUFFER_OF_MANY {
                self.flush()?;
            }
        } else if !bytes.is_empty() {
            self.pass_on(bytes)?;
        }
        Ok(bytes.len())
    }

    /// Leaves the output whole: the member that is being compressed is ended.
    fn flush(&mut self) -> io::Result<()> {
        let buffer = std::mem::take(&mut self.buffer);
        if !buffer.is_empty() {
            self.pass_on(&buffer)?;
        }
        if let Some(member) = self.member.take() {
            self.output.write_all(&member.finish()?)?;
        }
        self.output.flush()?;
        self.rest()
    }
}
