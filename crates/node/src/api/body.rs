//! Reading a request's body, within limits.

use std::error::Error;
use std::fs::File;
use std::io::{BufRead, Write};
use std::path::Path;

use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::StatusCode;
use hyper::body::{Body, Incoming};
use serde::de::DeserializeOwned;

use super::PATIENCE;
use super::answer::Failure;
use crate::node::Refusal;
use crate::stack::failed;

pub const LARGEST_BODY: usize = 1 << 20;
const LARGEST_UPLOAD: usize = 1 << 30;

pub fn too_large(limit: usize) -> Failure {
    let message = format!("the body is larger than the limit of {} MiB", limit >> 20);
    Failure::new(StatusCode::PAYLOAD_TOO_LARGE, message)
}

pub async fn read(body: Incoming, limit: usize) -> Result<Bytes, Failure> {
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large(limit));
    }
    Ok(patiently(limit, Limited::new(body, limit).collect()).await?.to_bytes())
}

async fn patiently<T>(
    limit: usize,
    reading: impl Future<Output = Result<T, Box<dyn Error + Send + Sync>>>,
) -> Result<T, Failure> {
    match tokio::time::timeout(PATIENCE, reading).await {
        Ok(Ok(read)) => Ok(read),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large(limit)),
        Ok(Err(_)) => Err(Failure::new(StatusCode::BAD_REQUEST, "the body is cut off")),
        Err(_) => Err(Failure::new(
            StatusCode::REQUEST_TIMEOUT,
            "the body took longer than the limit of 10 seconds",
        )),
    }
}

pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Failure> {
    serde_json::from_slice(body).map_err(|error| Failure::bad(format!("the body is not valid: {error}")))
}

/// The first line, and whatever follows it in a file that has no name. Memory holds only the line.
pub async fn spool(body: Incoming, folder: &Path) -> Result<(Vec<u8>, Option<File>), Failure> {
    if body.size_hint().lower() > LARGEST_UPLOAD as u64 {
        return Err(too_large(LARGEST_UPLOAD));
    }
    let (mut body, mut line, mut file) = (Limited::new(body, LARGEST_UPLOAD), Vec::new(), None);
    while let Some(bytes) = patiently(LARGEST_UPLOAD, async { body.frame().await.transpose() }).await? {
        let bytes = bytes.into_data().unwrap_or_default();
        let mut rest = &bytes[..];
        if !line.ends_with(b"\n") {
            rest.read_until(b'\n', &mut line).expect("reading memory cannot fail");
        }
        if line.len() > LARGEST_BODY {
            return Err(too_large(LARGEST_BODY));
        }
        let mut keep = || match &mut file {
            _ if rest.is_empty() => Ok(()),
            Some(file) => File::write_all(file, rest),
            None => file.insert(tempfile::tempfile_in(folder)?).write_all(rest),
        };
        tokio::task::block_in_place(&mut keep)
            .map_err(|error| Refusal::Failed(failed("keep the file in", folder, error)))?;
    }
    Ok((line, file))
}
