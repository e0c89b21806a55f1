//! Bodies that are compressed as their `Content-Encoding` says.

use std::io::{BufReader, Cursor, Read};

use reqwest::StatusCode;
use weir_api::{Args, CodecDef, Fault, Options, Param, Result};
use weir_wire::webhook::Head;

use crate::lines::unreadable;

/// As a flattened field, the registry's codecs.
pub struct Unpacking(&'static [CodecDef]);

impl Options for Unpacking {
    const DOC: &'static str = "";

    fn params() -> Vec<Param> {
        Vec::new()
    }

    fn bind(args: &Args) -> Result<Self> {
        Ok(Self(args.scope.registry().codecs))
    }
}

impl Unpacking {
    pub fn refusal(head: &Head) -> Option<(StatusCode, &'static str)> {
        let is_known = ["", "identity", "gzip", "zstd", "snappy"].contains(&&*head.content_encoding);
        let reason = "the Content-Encoding is unknown; use gzip, zstd, snappy or none";
        (!is_known).then_some((StatusCode::UNSUPPORTED_MEDIA_TYPE, reason))
    }

    pub fn unpack(&self, encoding: &str, body: Vec<u8>, limit: u64) -> Result<Vec<u8>, Fault> {
        let within = |length: usize| match length as u64 > limit {
            true => Err(Fault::Reject(format!("it has more than {limit} bytes once it is decompressed"))),
            false => Ok(()),
        };
        if encoding == "snappy" {
            within(snap::raw::decompress_len(&body).map_err(unreadable)?)?;
            return snap::raw::Decoder::new().decompress_vec(&body).map_err(unreadable);
        }
        let Some(codec) = self.0.iter().find(|codec| codec.name == encoding) else { return Ok(body) };
        let (stream, mut whole) = ((codec.decoder)(BufReader::new(Box::new(Cursor::new(body)))), Vec::new());
        within(
            stream.and_then(|stream| stream.take(limit + 1).read_to_end(&mut whole)).map_err(unreadable)?,
        )?;
        Ok(whole)
    }
}
