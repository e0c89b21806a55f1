//! Finding an object's codec, encoding and format, and taking the first two off.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Seek};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use weir_api::{Diagnostic, Fault, Reader, Result, Stream};

use super::{Feeder, sniff};
use crate::plan::Reading;

pub struct Unwrapped {
    /// The format, if the object implies it.
    pub format: Option<&'static str>,
    pub reader: Option<Arc<dyn Reader>>,
    pub stream: Stream,
    /// How many bytes of a byte-order mark are left out.
    pub offset: u64,
    /// It is neither compressed nor in another encoding.
    pub is_plain: bool,
}

impl Feeder<'_> {
    pub fn implied_format(&self, head: &[u8], name: Option<&str>) -> Option<&'static str> {
        let is_implied = matches!(self.segment.reading, Reading::Implied);
        is_implied.then(|| Some(sniff::format(head, name, &self.shared.plan.registry)?.name)).flatten()
    }

    /// The reader that the pipeline names, or else that of the implied `format`.
    pub fn reader(&self, format: Option<&str>) -> Result<Option<Arc<dyn Reader>>> {
        let registry = &self.shared.plan.registry;
        let format = match &self.segment.reading {
            Reading::Raw => return Ok(None),
            Reading::Given(reader) => return Ok(Some(reader.clone())),
            Reading::Implied => format.and_then(|format| registry.format(format)),
        };
        let Some((format, part)) = format.and_then(|format| Some((format.name, format.reader.as_ref()?)))
        else {
            return Err(
                Diagnostic::error("its name implies no format that can be read").help("add `read FORMAT`")
            );
        };
        let mut readers = self.readers.lock();
        Ok(Some(match readers.iter().find(|(known, _)| *known == format) {
            Some((_, reader)) => reader.clone(),
            None => readers.push_mut((format, part.with_defaults(registry)?)).1.clone(),
        }))
    }

    /// The encoding of text that begins with `head`, and the length of its byte-order mark.
    fn encoding(&self, head: &[u8]) -> Result<(&'static Encoding, usize)> {
        let label = match &self.segment.reading {
            Reading::Raw => return Ok((UTF_8, 0)),
            Reading::Given(reader) if reader.is_binary() => return Ok((UTF_8, 0)),
            Reading::Given(reader) => reader.encoding(),
            Reading::Implied => None,
        };
        let known = Encoding::for_bom(head).or_else(|| Some((Encoding::for_label(label?.as_bytes())?, 0)));
        known.map_or_else(|| sniff::check_is_text(head).map(|()| (UTF_8, 0)), Ok)
    }

    fn sniffed_codec(&self, head: &[u8], name: Option<&str>) -> Option<&'static weir_api::CodecDef> {
        let is_open = self.segment.codecs.is_empty() && !matches!(self.segment.reading, Reading::Raw);
        sniff::codec(head, name, &self.shared.plan.registry).filter(|_| is_open)
    }

    /// Whether bytes that begin with `head` need no unwrapping.
    pub fn is_plain(&self, head: &[u8]) -> bool {
        self.segment.codecs.is_empty()
            && self.sniffed_codec(head, None).is_none()
            && self.encoding(head).is_ok_and(|found| found == (UTF_8, 0))
    }

    /// The bytes and implied format of a file that workers can read themselves, if it is so plain.
    pub fn plain_part(
        &self,
        name: Option<&str>,
        mut file: &File,
    ) -> Result<Option<(Range<u64>, Option<&'static str>)>> {
        let (start, end) = (file.stream_position()?, file.metadata()?.len());
        let mut head = vec![0; end.saturating_sub(start).min(sniff::HEAD as u64) as usize];
        file.read_exact_at(&mut head, start)?;
        if self.segment.codecs.is_empty()
            && self.sniffed_codec(&head, name).is_none()
            && let (encoding, mark) = self.encoding(&head)?
            && encoding == UTF_8
        {
            return Ok(Some((start + mark as u64..end.max(start), self.implied_format(&head[mark..], name))));
        }
        Ok(None)
    }

    /// A stream that `may_pause` is not waited for longer than it takes to tell its codec and encoding.
    pub fn unwrap(&self, name: Option<&str>, stream: Stream, may_pause: bool) -> Result<Unwrapped> {
        let peek =
            |stream| sniff::peek(stream, may_pause, self.shared.plan.registry.codecs).map_err(unreadable);
        let ((mut head, mut stream), mut is_compressed) = (peek(self.counted(stream))?, false);
        for codec in self.sniffed_codec(&head, name).iter().chain(&self.segment.codecs) {
            if !head.is_empty() {
                (head, stream) = peek((codec.decoder)(BufReader::with_capacity(128 << 10, stream))?)?;
                is_compressed = true;
            }
        }
        let (encoding, mut mark) = self.encoding(&head)?;
        io::copy(&mut stream.by_ref().take(mark as u64), &mut io::sink())?;
        let is_transcoded = encoding != UTF_8;
        if is_transcoded {
            (head, stream) =
                peek(Box::new(DecodeReaderBytesBuilder::new().encoding(Some(encoding)).build(stream)))?;
            mark = 0;
        }
        let format = self.implied_format(&head[mark..], name);
        Ok(Unwrapped {
            format,
            reader: self.reader(format)?,
            stream,
            offset: mark as u64,
            is_plain: !is_compressed && !is_transcoded,
        })
    }

    /// Adds what is read to the run's count of bytes.
    pub fn counted(&self, stream: Stream) -> Stream {
        Box::new(Counted(stream, self.received.clone()))
    }
}

pub fn unreadable(error: io::Error) -> Diagnostic {
    let error = match error.downcast::<Fault>() {
        Ok(fault) => return fault.into_error(),
        Err(error) => error,
    };
    match error.kind() {
        ErrorKind::UnexpectedEof => Diagnostic::error("the compressed data is cut off")
            .help("fetch it again, or wait until it is fully written"),
        _ if error.raw_os_error().is_some() => error.into(),
        _ => Diagnostic::error(format!("the compressed data is damaged or of another codec: {error}")),
    }
}

/// Keeps the fault that a stream has wrapped.
pub fn unreadable_fault(error: io::Error) -> Fault {
    error.downcast().unwrap_or_else(|error| unreadable(error).into())
}

struct Counted(Stream, Arc<AtomicU64>);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| _ = self.1.fetch_add(count as u64, Relaxed))
    }
}
