//! The framing of the formats that are generated, and what a user's files say of themselves.

mod footer;
mod hdf5;
mod images;
mod megatron;
mod parquet;
mod tar;

pub use footer::read_row_groups;
pub use hdf5::hdf5;
pub use images::{jpeg, png};
pub use megatron::{INDEX_MARK, TokenIndex, read_token_index, token_index};
pub use parquet::{PARQUET_MARK, parquet};
pub use tar::{check_shard_end, shard, walk_shard};

use feedbench_core::Result;
use feedbench_harness::contents::{CHECKSUM_BYTES, Checksum, Framing, masked};
use std::fmt::Write;
use std::ops::Range;

const NPY_HEADER_BYTES: usize = 128;
pub const ZIP_START: &[u8] = b"PK\x03\x04";
pub const ZIP_END: &[u8] = b"PK\x05\x06";
pub const ZIP_END_BYTES: usize = 22;
/// The CRC-32 of any message that ends in its own CRC-32.
const CRC32_RESIDUE: u32 = 0x2144_df1c;
const ZIP64_VERSION: u64 = 45;
/// 1 January 1980, the earliest date that ZIP can hold.
const ZIP_DATE: u64 = 0x21;
/// In a 32-bit field: "see the ZIP64 field".
const SEE_ZIP64: u64 = 0xffff_ffff;

/// A file of which a parser reads the few ranges that it needs.
pub struct Source<'a> {
    pub bytes: u64,
    /// Gives exactly the bytes that it is asked for, which lie within the file.
    pub fetch: &'a dyn Fn(Range<u64>) -> Result<Vec<u8>>,
}

impl Source<'_> {
    fn read(&self, bytes: Range<u64>) -> Result<Vec<u8>> {
        (self.fetch)(bytes)
    }
}

/// Appends little-endian fields, each given as (bytes, value).
fn put(out: &mut Vec<u8>, fields: &[(usize, u64)]) {
    for (bytes, value) in fields {
        out.extend_from_slice(&value.to_le_bytes()[..*bytes]);
    }
}

fn npy_header(element: &str, shape: &str) -> Vec<u8> {
    let mut header = b"\x93NUMPY\x01\x00".to_vec();
    put(&mut header, &[(2, NPY_HEADER_BYTES as u64 - 10)]);
    header.extend(
        format!("{{'descr': '{element}', 'fortran_order': False, 'shape': ({shape}), }}").bytes(),
    );
    header.resize(NPY_HEADER_BYTES - 1, b' ');
    header.push(b'\n');
    header
}

/// Bytes of shape (a, b, samples).
pub fn npy([a, b]: [u64; 2], samples: u64) -> Framing {
    Framing {
        lead: npy_header("|u1", &format!("{a}, {b}, {samples}")),
        ..Framing::plain(a * b * samples)
    }
}

/// An uncompressed ZIP member, always with 64-bit sizes, as numpy writes them.
struct Member {
    name: &'static str,
    crc: u32,
    size: u64,
    offset: u64,
}

impl Member {
    fn describe(&self, extra_bytes: u64, out: &mut Vec<u8>) {
        put(
            out,
            &[(2, ZIP64_VERSION), (2, 0), (2, 0), (2, 0), (2, ZIP_DATE), (4, self.crc.into())],
        );
        put(out, &[(4, SEE_ZIP64), (4, SEE_ZIP64), (2, self.name.len() as u64), (2, extra_bytes)]);
    }

    fn local_header(&self) -> Vec<u8> {
        let mut out = ZIP_START.to_vec();
        self.describe(20, &mut out);
        out.extend(self.name.bytes());
        put(&mut out, &[(2, 1), (2, 16), (8, self.size), (8, self.size)]);
        out
    }

    fn directory_entry(&self) -> Vec<u8> {
        let mut out = b"PK\x01\x02".to_vec();
        put(&mut out, &[(2, ZIP64_VERSION)]);
        self.describe(28, &mut out);
        put(&mut out, &[(2, 0), (2, 0), (2, 0), (4, 0), (4, SEE_ZIP64)]);
        out.extend(self.name.bytes());
        put(&mut out, &[(2, 1), (2, 24), (8, self.size), (8, self.size), (8, self.offset)]);
        out
    }
}

/// `x.npy`, bytes of shape (a, b, samples), and `y.npy`, one zero label for each sample.
///
/// ZIP wants a member's CRC in front of its data. To write in one pass, the last four bytes of
/// `x` are the CRC of what precedes them, which makes the member's CRC a constant.
pub fn npz([a, b]: [u64; 2], samples: u64) -> Framing {
    let b = b.max(CHECKSUM_BYTES.div_ceil(a * samples));
    let data_bytes = a * b * samples;
    let size = NPY_HEADER_BYTES as u64 + data_bytes;
    let x = Member { name: "x.npy", crc: CRC32_RESIDUE, size, offset: 0 };
    let mut head = x.local_header();
    let checksum_from = head.len() as u64;
    head.extend(npy_header("|u1", &format!("{a}, {b}, {samples}")));

    let mut labels = npy_header("<i8", &format!("{samples},"));
    labels.resize(NPY_HEADER_BYTES + 8 * samples as usize, 0);
    let crc = crc_fast::crc32_iso_hdlc(&labels);
    let offset = checksum_from + size;
    let y = Member { name: "y.npy", crc, size: labels.len() as u64, offset };
    let mut tail = [y.local_header(), labels].concat();

    let directory = [x.directory_entry(), y.directory_entry()].concat();
    let start = offset + tail.len() as u64;
    let length = directory.len() as u64;
    tail.extend(directory);
    tail.extend(b"PK\x06\x06");
    put(&mut tail, &[(8, 44), (2, ZIP64_VERSION), (2, ZIP64_VERSION), (4, 0), (4, 0)]);
    put(&mut tail, &[(8, 2), (8, 2), (8, length), (8, start)]);
    tail.extend(b"PK\x06\x07");
    put(&mut tail, &[(4, 0), (8, start + length), (4, 1)]);
    tail.extend(ZIP_END);
    put(
        &mut tail,
        &[(2, 0), (2, 0), (2, 2), (2, 2), (4, length), (4, start.min(SEE_ZIP64)), (2, 0)],
    );

    let payload_bytes = data_bytes - CHECKSUM_BYTES;
    let checksum = Some((Checksum::Zip, checksum_from));
    Framing { records: 1, head, payload_bytes, checksum, tail, ..Framing::default() }
}

fn varint(mut value: u64) -> Vec<u8> {
    let mut out = Vec::new();
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
    out
}

/// The start of a protobuf field that holds `start` and `following` bytes more.
fn field(number: u8, start: &[u8], following: u64) -> Vec<u8> {
    [&[number << 3 | 2], &varint(start.len() as u64 + following)[..], start].concat()
}

/// One entry of `Features.feature`, whose value is a list of the given kind.
fn feature(name: &str, kind: u8, start: &[u8], following: u64) -> Vec<u8> {
    let value = field(2, &field(kind, &field(1, start, following), following), following);
    field(1, &[field(1, name.as_bytes(), 0), value].concat(), following)
}

/// For each sample a `tf.train.Example` with the features `image` and `size`.
pub fn tfrecord(image_bytes: u64, samples: u64) -> Framing {
    const BYTES_LIST: u8 = 1;
    const INT64_LIST: u8 = 3;
    let foot = feature("size", INT64_LIST, &varint(image_bytes), 0);
    let following = image_bytes + foot.len() as u64;
    let example = field(1, &feature("image", BYTES_LIST, &[], image_bytes), following);
    let mut head = (example.len() as u64 + following).to_le_bytes().to_vec();
    head.extend(masked(crc_fast::crc32_iscsi(&head)).to_le_bytes());
    let checksum = Some((Checksum::TfRecord, head.len() as u64));
    head.extend(example);
    Framing {
        records: samples,
        head,
        payload_bytes: image_bytes,
        foot,
        checksum,
        ..Framing::default()
    }
}

/// A line of `offset length` for each record of a TFRecord file.
pub fn index_of(records: &Framing) -> Framing {
    let length = records.record_bytes();
    let mut text = String::new();
    for record in 0..records.records {
        let _ = writeln!(text, "{} {length}", record * length);
    }
    Framing { tail: text.into_bytes(), ..Framing::default() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use feedbench_core::payload::Payload;
    use feedbench_harness::contents::Contents;

    fn made_in_pieces(framing: &Framing, piece: usize) -> Vec<u8> {
        let mut contents = Contents::new(Payload::new(1, 2), framing.clone());
        let mut bytes = vec![0; contents.file_bytes() as usize];
        bytes.chunks_mut(piece).for_each(|piece| contents.fill(piece));
        bytes
    }

    #[test]
    fn the_bytes_do_not_depend_on_where_transfers_end() {
        for framing in [
            npz([30, 20], 3),
            tfrecord(300, 5),
            png([9, 30]),
            jpeg([9, 30]),
            hdf5([9, 30], 2),
            parquet(9, 100, 30),
            shard(7, 3, 700),
            token_index(1000, 2, 30),
        ] {
            let whole = made_in_pieces(&framing, usize::MAX);
            for piece in [1, 3, 7, 64, 333] {
                assert_eq!(made_in_pieces(&framing, piece), whole, "{piece}");
            }
        }
    }
}
