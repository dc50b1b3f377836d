//! Grey images that any decoder opens, made of payload at about one byte a pixel.

use super::{Checksum, Framing};

/// libjpeg's limit. A row of PNG must also fit into one stored block of deflate.
const LONGEST_SIDE: u64 = 65_496;

fn chunk(kind: &[u8; 4], data: &[u8]) -> Vec<u8> {
    let body = [kind, data].concat();
    [&(data.len() as u32).to_be_bytes(), &body[..], &crc_fast::crc32_iso_hdlc(&body).to_be_bytes()]
        .concat()
}

/// Ends the pixels' stream with their checksum, and then the file.
fn png_end(adler: u32) -> Vec<u8> {
    const LAST_BLOCK: [u8; 5] = [1, 0, 0, 0xff, 0xff];
    [chunk(b"IDAT", &[&LAST_BLOCK[..], &adler.to_be_bytes()].concat()), chunk(b"IEND", &[])]
        .concat()
}

/// Each row is a chunk that holds one stored block.
pub fn png(sides: [u64; 2]) -> Framing {
    const ZLIB_START: [u8; 2] = [0x78, 0x01];
    let [height, width] = sides.map(|side| side.min(LONGEST_SIDE) as u32);
    let header = [&width.to_be_bytes()[..], &height.to_be_bytes(), &[8, 0, 0, 0, 0]].concat();
    let lead =
        [b"\x89PNG\r\n\x1a\n".to_vec(), chunk(b"IHDR", &header), chunk(b"IDAT", &ZLIB_START)]
            .concat();
    // A row starts with its filter, which is none.
    let row = width as u16 + 1;
    let head = [
        &(width + 6).to_be_bytes()[..],
        b"IDAT\0",
        &row.to_le_bytes(),
        &(!row).to_le_bytes(),
        &[0],
    ]
    .concat();
    let records = height.into();
    let payload_bytes = width.into();
    let checksum = Some((Checksum::Png, 4));
    Framing {
        lead,
        records,
        head,
        payload_bytes,
        checksum,
        tail: png_end(0),
        tail_of_adler: Some(png_end),
        ..Framing::default()
    }
}

fn segment(marker: u8, data: &[&[u8]]) -> Vec<u8> {
    let data = data.concat();
    [&[0xff, marker], &(data.len() as u16 + 2).to_be_bytes(), &data[..]].concat()
}

/// Baseline JPEG whose codes make each coefficient one byte, so that no encoder is needed: a block is
/// a zero for "as bright as the last", and 63 times a zero bit and seven of payload.
pub fn jpeg(sides: [u64; 2]) -> Framing {
    let [height, width] = sides.map(|side| side.min(LONGEST_SIDE) as u16);
    let one_code = |class: u8, bits: usize, symbol: u8| {
        let counts: Vec<u8> = (1..=16).map(|length| u8::from(length == bits)).collect();
        segment(0xc4, &[&[class << 4], &counts, &[symbol]])
    };
    let lead = [
        vec![0xff, 0xd8],
        segment(0xe0, &[b"JFIF\0\x01\x01\0\0\x01\0\x01\0\0"]),
        segment(0xdb, &[&[0], &[1; 64]]),
        segment(0xc0, &[&[8], &height.to_be_bytes(), &width.to_be_bytes(), &[1, 1, 0x11, 0]]),
        one_code(0, 8, 0),
        one_code(1, 1, 7),
        segment(0xda, &[&[1, 1, 0, 0, 63, 0]]),
    ];
    let records = u64::from(height.div_ceil(8)) * u64::from(width.div_ceil(8));
    Framing {
        lead: lead.concat(),
        records,
        head: vec![0],
        payload_bytes: 63,
        has_seven_bits: true,
        tail: vec![0xff, 0xd9],
        ..Framing::default()
    }
}
