//! The header of a GGUF file: typed metadata, of which only the alignment matters, and a table of tensors.

use super::{Header, MOST_HEADER_BYTES, Read, cut_short, over_the_limit};
use crate::weights::model::Tensor;
use feedbench_core::{Error, Result};

const USUAL_ALIGNMENT: u64 = 32;
/// The header does not state its length, so it is read in pieces of at least this size.
const READ_BYTES: u64 = 1 << 20;
const MOST_NESTING: u32 = 8;
const MOST_DIMENSIONS: u64 = 8;
const UINT32: u64 = 4;
const STRING: u64 = 8;
const ARRAY: u64 = 9;

/// The values and the bytes of one block of each of ggml's types, if the type is known.
fn block_of(kind: u64) -> Option<(u64, u64)> {
    Some(match kind {
        24 => (1, 1),
        1 | 25 | 30 => (1, 2),
        0 | 26 => (1, 4),
        27 | 28 => (1, 8),
        39 => (32, 17),
        2 | 20 => (32, 18),
        3 => (32, 20),
        6 => (32, 22),
        7 => (32, 24),
        8 => (32, 34),
        40 => (64, 36),
        41 => (128, 18),
        19 => (256, 50),
        34 => (256, 54),
        29 => (256, 56),
        16 | 35 => (256, 66),
        17 => (256, 74),
        22 => (256, 82),
        10 => (256, 84),
        18 => (256, 98),
        11 | 21 => (256, 110),
        23 => (256, 136),
        12 => (256, 144),
        13 => (256, 176),
        14 => (256, 210),
        15 => (256, 292),
        _ => return None,
    })
}

fn damaged(what: &str) -> Error {
    Error::input(format!("its header is not that of GGUF: {what}"))
}

struct Cursor<'a> {
    read: Read<'a>,
    file_bytes: u64,
    position: u64,
    /// The latest piece that was read, and where it starts.
    piece: (u64, Vec<u8>),
}

impl Cursor<'_> {
    fn skip(&mut self, bytes: u64) -> Result<()> {
        self.position = self.position.saturating_add(bytes);
        match self.position {
            end if end > MOST_HEADER_BYTES => Err(over_the_limit()),
            end if end > self.file_bytes => Err(cut_short(self.file_bytes, end)),
            _ => Ok(()),
        }
    }

    fn take(&mut self, bytes: u64) -> Result<&[u8]> {
        let start = self.position;
        self.skip(bytes)?;
        if self.position > self.piece.0 + self.piece.1.len() as u64 {
            let end = (start + READ_BYTES).clamp(self.position, self.file_bytes);
            self.piece = (start, (self.read)(start..end)?);
        }
        Ok(&self.piece.1[(start - self.piece.0) as usize..][..bytes as usize])
    }

    fn number(&mut self, bytes: u64) -> Result<u64> {
        Ok(self.take(bytes)?.iter().rfold(0, |high, &byte| high << 8 | u64::from(byte)))
    }

    fn skip_values(&mut self, kind: u64, count: u64, nesting: u32) -> Result<()> {
        let bytes: u64 = match kind {
            0 | 1 | 7 => 1,
            2 | 3 => 2,
            4..=6 => 4,
            10..=12 => 8,
            STRING => {
                return (0..count).try_for_each(|_| self.number(8).and_then(|len| self.skip(len)));
            }
            ARRAY if nesting < MOST_NESTING => {
                return (0..count).try_for_each(|_| {
                    let kind = self.number(4)?;
                    let count = self.number(8)?;
                    self.skip_values(kind, count, nesting + 1)
                });
            }
            ARRAY => return Err(damaged("its arrays are nested too deeply")),
            _ => return Err(damaged(&format!("{kind} is no type of value"))),
        };
        self.skip(bytes.saturating_mul(count))
    }

    /// Goes through the metadata, and returns the alignment.
    fn metadata(&mut self, count: u64) -> Result<u64> {
        let mut alignment = USUAL_ALIGNMENT;
        for _ in 0..count {
            let length = self.number(8)?;
            let is_alignment = self.take(length)? == b"general.alignment";
            match self.number(4)? {
                UINT32 if is_alignment => alignment = self.number(4)?,
                kind => self.skip_values(kind, 1, 0)?,
            }
        }
        if alignment.is_power_of_two() {
            Ok(alignment)
        } else {
            Err(damaged("its alignment is no power of two"))
        }
    }

    /// Returns a tensor's offset within the data, and its size if its type is known.
    fn tensor(&mut self) -> Result<(u64, Option<u64>)> {
        self.skip_values(STRING, 1, 0)?;
        let dimensions = self.number(4)?;
        if dimensions > MOST_DIMENSIONS {
            return Err(damaged(&format!("a tensor has {dimensions} dimensions")));
        }
        let values = (0..dimensions)
            .try_fold(1u64, |all, _| self.number(8).map(|it| all.saturating_mul(it)))?;
        let block = block_of(self.number(4)?);
        Ok((self.number(8)?, block.map(|(each, bytes)| (values / each).saturating_mul(bytes))))
    }
}

pub fn header(file_bytes: u64, read: Read) -> Result<Header> {
    let mut cursor = Cursor { read, file_bytes, position: 0, piece: (0, Vec::new()) };
    if cursor.take(4)? != b"GGUF" {
        return Err(damaged("it does not begin with those letters"));
    }
    let version = cursor.number(4)?;
    if !(2..=3).contains(&version) {
        return Err(damaged(&format!(
            "its version is {version}, and only little-endian 2 and 3 are read"
        )));
    }
    let count = cursor.number(8)?;
    let entries = cursor.number(8)?;
    let alignment = cursor.metadata(entries)?;
    let mut table = (0..count).map(|_| cursor.tensor()).collect::<Result<Vec<_>>>()?;
    table.sort_unstable();
    // The first file of a split model may have no tensors, and then has no padding either.
    let data = if table.is_empty() {
        cursor.position
    } else {
        cursor.position.next_multiple_of(alignment)
    };
    let mut tensors = Vec::new();
    for (place, &(offset, size)) in table.iter().enumerate() {
        let start = data.saturating_add(offset);
        let next = table.get(place + 1).map(|next| data.saturating_add(next.0));
        // A type that is newer than this code takes all the room up to the next tensor.
        let end =
            size.map_or(next.unwrap_or(file_bytes).max(start), |size| start.saturating_add(size));
        if end > file_bytes {
            return Err(cut_short(file_bytes, end));
        } else if next.is_some_and(|next| end > next) {
            return Err(damaged("two tensors overlap"));
        }
        tensors.push(Tensor { bytes: start..end, cut: None });
    }
    Ok(Header { bytes: cursor.position, tensors })
}
