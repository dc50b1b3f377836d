//! A file's bytes in order: payload, with a format's framing and checksums laid over it.

use adler2::Adler32;
use crc_fast::{CrcAlgorithm, Digest};
use feedbench_core::payload::{self, Payload};
use std::sync::Arc;

/// Checksummed while still in the processor's cache.
const PIECE_BYTES: usize = 128 << 10;
pub const CHECKSUM_BYTES: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checksum {
    Zip,
    TfRecord,
    Png,
}

/// Framing that differs from record to record, and so is computed for each piece of a file.
pub trait Overlay: std::fmt::Debug + Send + Sync {
    /// Writes its bytes over the payload in `out`, which starts at `offset`.
    fn lay_over(&self, offset: u64, out: &mut [u8]);
}

/// A file is `lead`, a gap of payload, `records` times `head, payload, foot, checksum`, and then `tail`.
#[derive(Clone, Debug, Default)]
pub struct Framing {
    pub lead: Vec<u8>,
    pub gap_bytes: u64,
    pub records: u64,
    pub head: Vec<u8>,
    pub payload_bytes: u64,
    pub foot: Vec<u8>,
    /// Its kind, and where in the head it starts. It covers the record from there on.
    pub checksum: Option<(Checksum, u64)>,
    pub tail: Vec<u8>,
    /// For PNG: makes the tail, from the Adler-32 of each record's payload and the byte before it.
    pub tail_of_adler: Option<fn(u32) -> Vec<u8>>,
    /// For JPEG: the payload's bytes lose their highest bit.
    pub has_seven_bits: bool,
    pub overlay: Option<Arc<dyn Overlay>>,
}

impl Framing {
    /// Frames a file of payload alone.
    pub fn plain(bytes: u64) -> Self {
        Self { records: 1, payload_bytes: bytes, ..Self::default() }
    }

    fn checksum_at(&self) -> u64 {
        (self.head.len() + self.foot.len()) as u64 + self.payload_bytes
    }

    pub fn record_bytes(&self) -> u64 {
        self.checksum_at() + self.checksum.map_or(0, |_| CHECKSUM_BYTES)
    }

    pub fn start_of(&self, record: u64) -> u64 {
        self.lead.len() as u64 + self.gap_bytes + record * self.record_bytes()
    }

    pub fn file_bytes(&self) -> u64 {
        self.start_of(self.records) + self.tail.len() as u64
    }
}

/// How TFRecord stores a CRC-32C.
pub fn masked(crc: u32) -> u32 {
    crc.rotate_right(15).wrapping_add(0xa282_ead8)
}

/// Copies the part of `bytes`, which belong at `place`, that falls into `out`, which starts at `offset`.
pub fn overlay(bytes: &[u8], place: u64, offset: u64, out: &mut [u8]) {
    let start = place.max(offset);
    let end = (place + bytes.len() as u64).min(offset + out.len() as u64);
    if start < end {
        out[(start - offset) as usize..(end - offset) as usize]
            .copy_from_slice(&bytes[(start - place) as usize..(end - place) as usize]);
    }
}

pub struct Contents {
    payload: Payload,
    framing: Framing,
    digest: Option<Box<Digest>>,
    adler: Adler32,
    position: u64,
}

impl Contents {
    pub fn new(payload: Payload, framing: Framing) -> Self {
        let digest = framing.checksum.map(|(kind, _)| match kind {
            Checksum::Zip | Checksum::Png => Box::new(Digest::new(CrcAlgorithm::Crc32IsoHdlc)),
            Checksum::TfRecord => Box::new(Digest::new(CrcAlgorithm::Crc32Iscsi)),
        });
        Self { payload, framing, digest, adler: Adler32::new(), position: 0 }
    }

    pub fn file_bytes(&self) -> u64 {
        self.framing.file_bytes()
    }

    /// Only a format without checksums can begin past its start.
    pub fn starting_at(self, position: u64) -> Self {
        debug_assert!(position == 0 || self.digest.is_none());
        Self { position, ..self }
    }

    /// Makes the next bytes of the file.
    pub fn fill(&mut self, out: &mut [u8]) {
        for piece in out.chunks_mut(PIECE_BYTES) {
            self.payload.fill(self.position, piece);
            self.frame(piece);
            self.position += piece.len() as u64;
        }
    }

    /// Compares `found` with the next bytes of the file; returns the first offset that differs.
    pub fn check(&mut self, found: &[u8]) -> Option<u64> {
        payload::first_difference(self.position, found, |_, out| self.fill(out))
    }

    fn frame(&mut self, out: &mut [u8]) {
        let framing = &self.framing;
        let offset = self.position;
        let stride = framing.record_bytes();
        let end = offset + out.len() as u64;
        if framing.has_seven_bits {
            out.iter_mut().for_each(|byte| *byte &= 0x7f);
        }
        overlay(&framing.lead, 0, offset, out);
        if let Some(computed) = &framing.overlay {
            computed.lay_over(offset, out);
        }
        let [first, last] = [offset, end].map(|at| at.saturating_sub(framing.start_of(0)));
        let within = |span: [u64; 2]| {
            let [from, to] = span.map(|at| (at.clamp(offset, end) - offset) as usize);
            from..to
        };
        // Without a head, a record is payload alone.
        let records = if framing.head.is_empty() {
            0..0
        } else {
            first / stride..last.div_ceil(stride).min(framing.records)
        };
        for start in records.map(|record| framing.start_of(record)) {
            let sum_at = start + framing.checksum_at();
            overlay(&framing.head, start, offset, out);
            let (Some(digest), Some((kind, from))) = (&mut self.digest, framing.checksum) else {
                continue;
            };
            overlay(&framing.foot, sum_at - framing.foot.len() as u64, offset, out);
            if start >= offset {
                digest.reset();
            }
            digest.update(&out[within([start + from, sum_at])]);
            if framing.tail_of_adler.is_some() {
                self.adler.write_slice(&out[within([sum_at - framing.payload_bytes - 1, sum_at])]);
            }
            let crc = digest.finalize() as u32;
            let stored = match kind {
                Checksum::Zip => crc.to_le_bytes(),
                Checksum::TfRecord => masked(crc).to_le_bytes(),
                Checksum::Png => crc.to_be_bytes(),
            };
            overlay(&stored, sum_at, offset, out);
        }
        let tail_at = framing.start_of(framing.records);
        let made =
            framing.tail_of_adler.filter(|_| end > tail_at).map(|make| make(self.adler.checksum()));
        overlay(made.as_ref().unwrap_or(&framing.tail), tail_at, offset, out);
    }
}
