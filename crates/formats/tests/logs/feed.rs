//! Driving a reader as the engine does. The fuzzer shares this file.

use weir_api::{Chunk, Context, Event, Fields, Origin, Piece, Reader, Result, Supply};

/// Feeds the input in blocks whose sizes `size` gives, and hands each batch to `batch`. Returns the text of
/// each reject with its reason, or the error with which the splitter gave up.
pub fn feed(
    reader: &dyn Reader,
    input: &[u8],
    needed: &Fields,
    mut size: impl FnMut() -> usize,
    mut batch: impl for<'a> FnMut(&[Event<'a>], &'a Context),
) -> Result<Vec<(String, String)>> {
    let (mut splitter, mut decoder, mut rejects) = (reader.splitter(), reader.decoder(), Vec::new());
    let (mut start, mut end, mut supply) = (0, 0_usize, Supply::Flowing);
    while supply != Supply::Ended {
        supply = if end == input.len() { Supply::Ended } else { Supply::Flowing };
        end = end.saturating_add(size()).min(input.len());
        let (cx, mut bytes, mut pieces) = (Context::new(usize::MAX), Vec::new(), Vec::new());
        while start < end || (supply == Supply::Ended && pieces.is_empty()) {
            let Some(cut) = splitter.split(&input[start..end], supply, &cx)? else {
                assert_ne!(supply, Supply::Ended, "a splitter must cut at the end");
                break;
            };
            assert!(cut.length > 0 || start == input.len(), "a cut must move on");
            let (before, piece) = (bytes.len(), &input[start..start + cut.length]);
            match reader.is_binary() {
                true => bytes.extend_from_slice(piece),
                false => bytes.extend_from_slice(String::from_utf8_lossy(piece).as_bytes()),
            }
            pieces.push(Piece { bytes: before..bytes.len(), context: cut.context });
            start += cut.length;
        }
        let text = if reader.is_binary() { "" } else { str::from_utf8(&bytes).expect("it was repaired") };
        let mut events = Vec::new();
        decoder.decode(Chunk { text, bytes: &bytes, pieces: &pieces, needed }, &mut events, &cx);
        batch(&events, &cx);
        let mut found = cx.notes.take().rejections;
        found.sort_by_key(|bad| bad.origin.start);
        let text_of = |at: Origin| String::from_utf8_lossy(&bytes[at.start as usize..at.end as usize]).into();
        rejects.extend(found.into_iter().map(|bad| (text_of(bad.origin), bad.reason)));
    }
    Ok(rejects)
}
