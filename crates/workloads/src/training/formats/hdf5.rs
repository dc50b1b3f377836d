//! HDF5 in its oldest layout, which has no checksums: two contiguous datasets in the root group.

use super::{Framing, put};

const SUPERBLOCK_BYTES: u64 = 96;
const NOWHERE: u64 = u64::MAX;
/// Where the library itself begins a file's data.
const DATA_AT: u64 = 2048;
/// Room for each of the three objects' headers.
const OBJECT_BYTES: u64 = 256;

fn fields(fields: &[(usize, u64)]) -> Vec<u8> {
    let mut out = Vec::new();
    put(&mut out, fields);
    out
}

/// Of messages, each with the number of its type.
fn object(messages: &[(u64, Vec<u8>)]) -> Vec<u8> {
    let mut body = Vec::new();
    for (kind, data) in messages {
        put(&mut body, &[(2, *kind), (2, data.len().next_multiple_of(8) as u64), (4, 0)]);
        body.extend(data);
        body.resize(body.len().next_multiple_of(8), 0);
    }
    let mut out = [
        fields(&[(2, 1), (2, messages.len() as u64), (4, 1), (4, body.len() as u64), (4, 0)]),
        body,
    ]
    .concat();
    out.resize(OBJECT_BYTES as usize, 0);
    out
}

/// Of little-endian integers, which are signed unless they are bytes.
fn dataset(shape: &[u64], element_bytes: u64, at: u64) -> Vec<u8> {
    const DATASPACE: u64 = 1;
    const DATATYPE: u64 = 3;
    const LAYOUT: u64 = 8;
    let mut space = fields(&[(1, 1), (7, shape.len() as u64)]);
    space.extend(shape.iter().flat_map(|side| side.to_le_bytes()));
    let integer = fields(&[
        (1, 0x10),
        (3, if element_bytes > 1 { 8 } else { 0 }),
        (4, element_bytes),
        (2, 0),
        (2, 8 * element_bytes),
    ]);
    let contiguous =
        fields(&[(1, 3), (1, 1), (8, at), (8, shape.iter().product::<u64>() * element_bytes)]);
    object(&[(DATASPACE, space), (DATATYPE, integer), (LAYOUT, contiguous)])
}

/// The objects of these names follow the group's own.
fn group(names: [&str; 2]) -> Vec<u8> {
    const LINK_INFO: u64 = 2;
    const LINK: u64 = 6;
    const GROUP_INFO: u64 = 10;
    let link = |(name, place): (&str, u64)| {
        let address = fields(&[(8, SUPERBLOCK_BYTES + place * OBJECT_BYTES)]);
        (LINK, [&[1, 0, name.len() as u8], name.as_bytes(), &address].concat())
    };
    let own =
        [(LINK_INFO, fields(&[(2, 0), (8, NOWHERE), (8, NOWHERE)])), (GROUP_INFO, vec![0, 0])];
    object(&own.into_iter().chain(names.into_iter().zip(1..).map(link)).collect::<Vec<_>>())
}

/// `records_0`, bytes of shape (samples, a, b), and `labels`, a zero for each sample.
pub fn hdf5([a, b]: [u64; 2], samples: u64) -> Framing {
    let data_bytes = samples * a * b;
    let tail = vec![0; 8 * samples as usize];
    let mut lead = b"\x89HDF\r\n\x1a\n".to_vec();
    // Versions, the sizes of offsets and lengths, and the usual degrees of a group's trees.
    put(&mut lead, &[(5, 0), (1, 8), (2, 8), (2, 4), (2, 16), (4, 0)]);
    put(
        &mut lead,
        &[(8, 0), (8, NOWHERE), (8, DATA_AT + data_bytes + tail.len() as u64), (8, NOWHERE)],
    );
    put(&mut lead, &[(8, 0), (8, SUPERBLOCK_BYTES), (8, 0), (8, 0), (8, 0)]);
    lead.extend(
        [
            group(["records_0", "labels"]),
            dataset(&[samples, a, b], 1, DATA_AT),
            dataset(&[samples], 8, DATA_AT + data_bytes),
        ]
        .concat(),
    );
    lead.resize(DATA_AT as usize, 0);
    Framing { lead, tail, ..Framing::plain(data_bytes) }
}
