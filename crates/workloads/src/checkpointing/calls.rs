//! The calls with which PyTorch writes and reads an item, as `strace` shows them for release 2.13.
//!
//! Python buffers a file in 4 KiB. An archive that fits the buffer takes one call.

use super::plan::{ARCHIVE_BYTES, Items};
use std::ops::Range;

const BUFFER_BYTES: u64 = 4096;
/// A tensor's data begin this far into its archive. The rest of the archive follows them.
const HEAD_BYTES: u64 = 704;
const TAIL_BYTES: u64 = ARCHIVE_BYTES - HEAD_BYTES;
/// `torch.load` looks for the archive's directory, and then at its last small entries, at these
/// distances from the end.
const READS_FROM_END: [u64; 7] = [BUFFER_BYTES, 22, 42, 98, 561, 727, 857];
/// Then it goes back to the entries at these distances from the start.
const READS_FROM_START: [u64; 2] = [240, 0];

/// Some calls of one file, each as the bytes that it moves.
pub type Calls = Box<dyn Iterator<Item = Range<u64>> + Send>;

/// Without `is_framed`, each item takes one call.
pub fn writes(items: Items, is_framed: bool) -> Calls {
    let mut end = 0;
    let calls = items.keys_in_file_order().flat_map(move |key| {
        let start = end;
        end += items.bytes(key);
        match is_framed && end - start > BUFFER_BYTES {
            true => {
                let data = start + HEAD_BYTES..end - TAIL_BYTES;
                [start..data.start, data.clone(), data.end..end]
            }
            false => [start..end, end..end, end..end],
        }
    });
    Box::new(calls.filter(|call| !call.is_empty()))
}

/// The small reads around each item's data, and the read of what they leave of the data.
pub fn framed_reads(items: Vec<Range<u64>>, file_bytes: u64) -> Calls {
    let calls = items.into_iter().flat_map(move |Range { start, end }| {
        let is_large = end - start > BUFFER_BYTES;
        let from_end = READS_FROM_END.map(|distance| end.saturating_sub(distance));
        let from_start = READS_FROM_START.map(|distance| start + distance);
        let small = [start, start].into_iter().chain(from_end).chain(from_start);
        let small = small.filter(move |_| is_large);
        let rest = if is_large { start + BUFFER_BYTES..end - TAIL_BYTES } else { start..end };
        small.map(move |at| at..file_bytes.min(at + BUFFER_BYTES)).chain([rest])
    });
    Box::new(calls.filter(|call| !call.is_empty()))
}

/// One read of each item, widened to the alignment that direct I/O needs.
pub fn whole_reads(items: Vec<Range<u64>>, file_bytes: u64, alignment: u64) -> Calls {
    Box::new(items.into_iter().map(move |Range { start, end }| {
        start - start % alignment..end.next_multiple_of(alignment).min(file_bytes)
    }))
}
