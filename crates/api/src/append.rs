//! Adding whole records to a file on a disk that may be full.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use crate::{Diagnostic, Fault};

/// Adds all of `bytes` or, if there is no room, none. Only that is a [`Fault::Retry`].
pub fn append_whole(mut file: &File, path: &Path, bytes: &[u8]) -> Result<(), Fault> {
    let said = |error: io::Error| format!("cannot write {}: {error}", path.display());
    let failed = |error| Fault::Fatal(Diagnostic::error(said(error)));
    let mut rest = bytes;
    while !rest.is_empty() {
        match file.write(rest) {
            Ok(0) => return Err(failed(ErrorKind::WriteZero.into())),
            Ok(count) => rest = &rest[count..],
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
                if let written @ 1.. = (bytes.len() - rest.len()) as u64 {
                    file.metadata()
                        .and_then(|found| file.set_len(found.len().saturating_sub(written)))
                        .map_err(failed)?;
                }
                return Err(Fault::retry(said(error)));
            }
            Err(error) => return Err(failed(error)),
        }
    }
    Ok(())
}
