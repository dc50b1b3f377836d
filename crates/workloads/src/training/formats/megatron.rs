//! Megatron's `.idx`, which says where each sequence of a `.bin` lies.
//!
//! After a header come the sequences' lengths in tokens, their offsets in bytes, and the sequence
//! with which each document begins, followed by the number of sequences. All is little-endian.

use super::{Source, put};
use feedbench_core::units::show_count;
use feedbench_core::{Error, Result};
use feedbench_harness::contents::{Framing, Overlay, overlay};
use std::sync::Arc;

pub const INDEX_MARK: &[u8] = b"MMIDIDX\0\0";
const VERSION: u64 = 1;
const HEADER_BYTES: u64 = 34;
const LENGTH_BYTES: u64 = 4;
const OFFSET_BYTES: u64 = 8;
/// The codes of the tokens' types, with their sizes. We write the first code of each size, which
/// are uint8, uint16, int32 and int64.
const TYPES: [(u8, u64); 8] = [(1, 1), (8, 2), (4, 4), (5, 8), (2, 1), (3, 2), (7, 4), (6, 8)];

/// Each document is one sequence, and only the last may be shorter than the others.
#[derive(Debug)]
struct EvenDocuments {
    tokens: u64,
    token_bytes: u64,
    document_tokens: u64,
}

impl EvenDocuments {
    fn count(&self) -> u64 {
        self.tokens.div_ceil(self.document_tokens)
    }
}

impl Overlay for EvenDocuments {
    fn lay_over(&self, offset: u64, out: &mut [u8]) {
        let count = self.count();
        let end = offset + out.len() as u64;
        let mut start = HEADER_BYTES;
        let mut array = |count: u64, width: u64, value: &dyn Fn(u64) -> u64| {
            let first = offset.saturating_sub(start) / width;
            for nth in first..end.saturating_sub(start).div_ceil(width).min(count) {
                let bytes = &value(nth).to_le_bytes()[..width as usize];
                overlay(bytes, start + nth * width, offset, out);
            }
            start += count * width;
        };
        let each = self.document_tokens;
        array(count, LENGTH_BYTES, &|nth| each.min(self.tokens - nth * each));
        array(count, OFFSET_BYTES, &|nth| nth * each * self.token_bytes);
        array(count + 1, OFFSET_BYTES, &|nth| nth);
    }
}

pub fn token_index(tokens: u64, token_bytes: u64, document_tokens: u64) -> Framing {
    let documents = EvenDocuments { tokens, token_bytes, document_tokens };
    let count = documents.count();
    let (code, _) = TYPES.iter().find(|it| it.1 == token_bytes).expect("the size was checked");
    let mut lead = INDEX_MARK.to_vec();
    put(&mut lead, &[(8, VERSION), (1, u64::from(*code)), (8, count), (8, count + 1)]);
    let bytes = count * (LENGTH_BYTES + OFFSET_BYTES) + (count + 1) * OFFSET_BYTES;
    Framing { lead, overlay: Some(Arc::new(documents)), ..Framing::plain(bytes) }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TokenIndex {
    pub token_bytes: u64,
    pub sequences: u64,
}

fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// Reads the header and the last sequence's place, which must be the end of the `.bin`.
pub fn read_token_index(index: &Source, data_bytes: u64) -> Result<TokenIndex> {
    let header = index.read(0..index.bytes.min(HEADER_BYTES))?;
    if !header.starts_with(INDEX_MARK) || index.bytes < HEADER_BYTES {
        return Err(Error::input("it does not begin as an index of Megatron's does"));
    }
    let version = number(&header[9..17]);
    if version != VERSION {
        return Err(Error::input(format!("it has version {version}, and only 1 is known")));
    }
    let code = header[17];
    let Some(&(_, token_bytes)) = TYPES.iter().find(|it| it.0 == code) else {
        return Err(Error::input(format!("its tokens have the unknown type {code}")));
    };
    let sequences = number(&header[18..26]);
    let documents = number(&header[26..34]);
    let due = u128::from(HEADER_BYTES)
        + u128::from(sequences) * u128::from(LENGTH_BYTES + OFFSET_BYTES)
        + u128::from(documents) * u128::from(OFFSET_BYTES);
    // A multimodal index ends in a further byte for each sequence.
    if ![due, due + u128::from(sequences)].contains(&index.bytes.into()) {
        return Err(Error::input(format!(
            "it is cut short or damaged: it has {} bytes, and its header calls for {due}",
            index.bytes
        )));
    }
    let mut described = 0;
    if sequences > 0 {
        let lengths_end = HEADER_BYTES + sequences * LENGTH_BYTES;
        let offsets_end = lengths_end + sequences * OFFSET_BYTES;
        let length = number(&index.read(lengths_end - LENGTH_BYTES..lengths_end)?);
        let offset = number(&index.read(offsets_end - OFFSET_BYTES..offsets_end)?);
        described = offset.saturating_add(length * token_bytes);
    }
    if described != data_bytes || !data_bytes.is_multiple_of(token_bytes) {
        return Err(Error::input(format!(
            "it does not fit its data: it describes {} bytes of {token_bytes}-byte tokens, and the \
             .bin has {}",
            show_count(described),
            show_count(data_bytes)
        )));
    }
    Ok(TokenIndex { token_bytes, sequences })
}
