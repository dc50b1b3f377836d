//! The header of a safetensors file: its length in 8 bytes, and that much JSON.

use super::{Header, MOST_HEADER_BYTES, Read, cut_short, over_the_limit};
use crate::weights::model::{Cut, Tensor};
use crate::weights::presets::Entry;
use feedbench_core::units::show_plural;
use feedbench_core::{Error, Result};
use safetensors::tensor::{Metadata, TensorInfo};

const LENGTH_BYTES: u64 = 8;

pub fn header(start: &[u8], file_bytes: u64, read: Read) -> Result<Header> {
    let length = start.first_chunk().ok_or_else(|| cut_short(file_bytes, LENGTH_BYTES))?;
    let length = u64::from_le_bytes(*length);
    if length > MOST_HEADER_BYTES {
        return Err(over_the_limit());
    }
    let bytes = LENGTH_BYTES + length;
    if bytes > file_bytes {
        return Err(cut_short(file_bytes, bytes));
    }
    let metadata: Metadata = serde_json::from_slice(&read(LENGTH_BYTES..bytes)?)
        .map_err(|error| Error::input(format!("its header is not that of safetensors: {error}")))?;
    let needed = bytes.saturating_add(metadata.data_len() as u64);
    if needed > file_bytes {
        return Err(cut_short(file_bytes, needed));
    } else if needed < file_bytes {
        let extra = show_plural(file_bytes - needed, "byte");
        return Err(Error::input(format!(
            "it has {extra} beyond its last tensor, so no loader would open it"
        )));
    }
    Ok(header_of(&metadata, bytes))
}

/// Loaders go through a file's tensors by name, whatever the order of their bytes.
fn header_of(metadata: &Metadata, bytes: u64) -> Header {
    let mut named: Vec<_> = metadata.tensors().into_iter().collect();
    named.sort_by(|a, b| a.0.cmp(&b.0));
    let tensor = |(name, info): (String, &TensorInfo)| {
        let shape: Vec<u64> = info.shape.iter().map(|&length| length as u64).collect();
        let (start, end) = info.data_offsets;
        Tensor { bytes: bytes + start as u64..bytes + end as u64, cut: Cut::of(&name, &shape) }
    };
    Header { bytes, tensors: named.into_iter().map(tensor).collect() }
}

/// The start of a file with these tensors, end to end, and what a reader makes of it.
pub fn write(entries: &[Entry]) -> (Vec<u8>, Header) {
    let mut end = 0;
    let info = |entry: &Entry| {
        let start = end;
        end += entry.bytes() as usize;
        let shape = entry.shape.iter().map(|&length| length as usize).collect();
        (entry.name.clone(), TensorInfo { dtype: entry.dtype, shape, data_offsets: (start, end) })
    };
    let notes = [("format".to_string(), "pt".to_string())].into();
    let metadata = Metadata::new(Some(notes), entries.iter().map(info).collect());
    let metadata = metadata.expect("the tensors lie end to end");
    let mut text = serde_json::to_vec(&metadata).expect("a header is plain data");
    text.resize(text.len().next_multiple_of(LENGTH_BYTES as usize), b' ');
    let lead = [&(text.len() as u64).to_le_bytes()[..], &text].concat();
    let header = header_of(&metadata, lead.len() as u64);
    (lead, header)
}
