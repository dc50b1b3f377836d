//! Parquet with one uncompressed column of fixed-length bytes, and one data page in each row group.

use super::{Framing, varint};

pub const PARQUET_MARK: &[u8] = b"PAR1";
const COLUMN: &str = "sample";

// The format's own numbers.
const FIXED_LEN_BYTE_ARRAY: u64 = 7;
const REQUIRED: u64 = 0;
const UNCOMPRESSED: u64 = 0;
const PLAIN: u64 = 0;
const RLE: u64 = 3;
const DATA_PAGE: u64 = 0;
const DICTIONARY_PAGE: u64 = 2;

/// A value of Thrift's compact protocol, in which Parquet describes itself.
enum Value {
    I32(u64),
    I64(u64),
    Text(&'static str),
    List(Vec<Value>),
    /// Fields by their numbers, which rise by at most 15 at a time.
    Struct(Vec<(u8, Value)>),
}
use Value::{I32, I64, List, Struct, Text};

impl Value {
    fn kind(&self) -> u8 {
        match self {
            I32(_) => 5,
            I64(_) => 6,
            Text(_) => 8,
            List(_) => 9,
            Struct(_) => 12,
        }
    }

    fn write(&self, out: &mut Vec<u8>) {
        match self {
            // Zigzag encoding doubles what is not negative.
            I32(number) | I64(number) => out.extend(varint(number << 1)),
            Text(text) => out.extend(varint(text.len() as u64).into_iter().chain(text.bytes())),
            List(items) => {
                out.push((items.len().min(15) as u8) << 4 | items[0].kind());
                if items.len() >= 15 {
                    out.extend(varint(items.len() as u64));
                }
                items.iter().for_each(|item| item.write(out));
            }
            Struct(fields) => {
                let mut last = 0;
                for (number, value) in fields {
                    out.push((number - last) << 4 | value.kind());
                    value.write(out);
                    last = *number;
                }
                out.push(0);
            }
        }
    }

    fn bytes(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.write(&mut out);
        out
    }
}

/// The reference's reader fails on a column without a dictionary, so each has an empty one.
fn empty_dictionary() -> Vec<u8> {
    let details = Struct(vec![(1, I32(0)), (2, I32(PLAIN))]);
    Struct(vec![(1, I32(DICTIONARY_PAGE)), (2, I32(0)), (3, I32(0)), (7, details)]).bytes()
}

/// What stands before the rows of a group.
fn page_headers(rows: u64, row_bytes: u64) -> Vec<u8> {
    let details = Struct(vec![(1, I32(rows)), (2, I32(PLAIN)), (3, I32(RLE)), (4, I32(RLE))]);
    let bytes = rows * row_bytes;
    let page = Struct(vec![(1, I32(DATA_PAGE)), (2, I32(bytes)), (3, I32(bytes)), (5, details)]);
    [empty_dictionary(), page.bytes()].concat()
}

/// The footer's entry for a group that takes `bytes` from `at` on.
fn row_group(rows: u64, at: u64, bytes: u64, dictionary_bytes: u64) -> Value {
    let column = Struct(vec![
        (1, I32(FIXED_LEN_BYTE_ARRAY)),
        (2, List(vec![I32(PLAIN)])),
        (3, List(vec![Text(COLUMN)])),
        (4, I32(UNCOMPRESSED)),
        (5, I64(rows)),
        (6, I64(bytes)),
        (7, I64(bytes)),
        (9, I64(at + dictionary_bytes)),
        (11, I64(at)),
    ]);
    let chunk = Struct(vec![(2, I64(0)), (3, column)]);
    Struct(vec![(1, List(vec![chunk])), (2, I64(bytes)), (3, I64(rows))])
}

/// Where the groups do not come out even, the first is the short one.
pub fn parquet(row_bytes: u64, rows: u64, group_rows: u64) -> Framing {
    let later_groups = (rows - 1) / group_rows;
    let first_rows = rows - later_groups * group_rows;
    let mut framing = Framing {
        lead: [PARQUET_MARK, &page_headers(first_rows, row_bytes)].concat(),
        gap_bytes: first_rows * row_bytes,
        records: later_groups,
        head: page_headers(group_rows, row_bytes),
        ..Framing::plain(group_rows * row_bytes)
    };

    let start = PARQUET_MARK.len() as u64;
    let dictionary_bytes = empty_dictionary().len() as u64;
    let first = row_group(first_rows, start, framing.start_of(0) - start, dictionary_bytes);
    let later = (0..later_groups).map(|group| {
        row_group(group_rows, framing.start_of(group), framing.record_bytes(), dictionary_bytes)
    });
    let root = Struct(vec![(4, Text("schema")), (5, I32(1))]);
    let column = Struct(vec![
        (1, I32(FIXED_LEN_BYTE_ARRAY)),
        (2, I32(row_bytes)),
        (3, I32(REQUIRED)),
        (4, Text(COLUMN)),
    ]);
    let footer = Struct(vec![
        (1, I32(1)),
        (2, List(vec![root, column])),
        (3, I64(rows)),
        (4, List([first].into_iter().chain(later).collect())),
        (6, Text("feedbench")),
    ])
    .bytes();
    framing.tail = [&footer, &(footer.len() as u32).to_le_bytes()[..], PARQUET_MARK].concat();
    framing
}
