//! Reading a request's body, within limits.

use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::StatusCode;
use hyper::body::{Body, Incoming};

use super::PATIENCE;
use super::answer::Failure;

pub fn too_large(limit: usize) -> Failure {
    let message = format!("the body is larger than the limit of {} MiB", limit >> 20);
    Failure::new(StatusCode::PAYLOAD_TOO_LARGE, message)
}

pub async fn read(body: Incoming, limit: usize) -> Result<Bytes, Failure> {
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large(limit));
    }
    match tokio::time::timeout(PATIENCE, Limited::new(body, limit).collect()).await {
        Ok(Ok(whole)) => Ok(whole.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large(limit)),
        Ok(Err(_)) => Err(Failure::new(StatusCode::BAD_REQUEST, "the body is cut off")),
        Err(_) => Err(Failure::new(
            StatusCode::REQUEST_TIMEOUT,
            "the body took longer than the limit of 10 seconds",
        )),
    }
}
