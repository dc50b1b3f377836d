use crate::{assert_refused, cases};
use feedbench_fuzz::vectors::read;
use feedbench_plan::vectors::Metric::L2;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

/// Whole numbers, which every type of float holds exactly.
fn vectors() -> impl Strategy<Value = Vec<Vec<f32>>> {
    (2..9usize).prop_flat_map(|length| vec(vec((-2048..2048i16).prop_map(f32::from), length), 1..6))
}

/// In IEEE 754, with the lowest byte first.
fn float(value: f32, width: usize) -> Vec<u8> {
    let bits = value.to_bits();
    let half = || (bits >> 31) << 15 | ((bits >> 23 & 0xff) - 112) << 10 | (bits >> 13 & 0x3ff);
    match width {
        2 => if value == 0.0 { 0 } else { half() as u16 }.to_le_bytes().into(),
        4 => bits.to_le_bytes().into(),
        _ => f64::from(value).to_le_bytes().into(),
    }
}

fn numpy(header: &str, version: u8) -> Vec<u8> {
    let length = (header.len() as u32).to_le_bytes();
    let length = if version == 1 { &length[..2] } else { &length };
    [b"\x93NUMPY", &[version, 0][..], length, header.as_bytes()].concat()
}

fn header(kind: &str, order: &str, shape: &str) -> String {
    format!("{{'descr': '{kind}', 'fortran_order': {order}, 'shape': ({shape}), }}\n")
}

/// In every format.
fn files(rows: &[Vec<f32>], version: u8) -> Vec<(&'static str, Vec<u8>)> {
    let [count, dimension] = [rows.len(), rows[0].len()];
    let word = |number: usize| (number as u32).to_le_bytes().to_vec();
    let plain = |values: &[f32]| values.iter().flat_map(|&value| float(value, 4)).collect();
    let counted = rows.iter().flat_map(|row| [word(dimension), plain(row)].concat()).collect();
    let fbin = [word(count), word(dimension), plain(&rows.concat())].concat();
    let mut files = vec![("v.fvecs", counted), ("v.fbin", fbin)];
    let columns = (0..dimension).flat_map(|column| rows.iter().map(move |row| row[column]));
    for (order, values) in [("False", rows.concat()), ("True", columns.collect())] {
        for (end, width) in [('<', 2), ('<', 4), ('<', 8), ('>', 2), ('>', 4), ('>', 8)] {
            let kind = format!("{end}f{width}");
            let shape = format!("{count}, {dimension}");
            let mut file = numpy(&header(&kind, order, &shape), version);
            for mut bytes in values.iter().map(|&value| float(value, width)) {
                if end == '>' {
                    bytes.reverse();
                }
                file.extend(bytes);
            }
            files.push(("v.npy", file));
        }
    }
    files
}

proptest! {
    #![proptest_config(cases(60))]

    #[test]
    fn every_format_gives_the_same_vectors(rows in vectors(), version in 1..4u8, first: Index) {
        let first = first.index(rows.len());
        for (name, file) in files(&rows, version) {
            assert_eq!(read(name, &file, first as u64, L2), Ok((rows[0].len(), rows[first..].concat())));
        }
    }

    #[test]
    fn a_file_that_is_cut_or_longer_is_refused(rows in vectors(), version in 1..4u8, end: Index) {
        for (name, file) in files(&rows, version) {
            let end = end.index(file.len());
            // This format has no count, so it can end after any vector.
            let is_whole = name == "v.fvecs" && end > 0 && end % (4 + 4 * rows[0].len()) == 0;
            assert_eq!(read(name, &file[..end], 0, L2).is_ok(), is_whole);
            assert!(read(name, &[&file[..], &[0]].concat(), 0, L2).is_err());
        }
    }
}

#[test]
fn a_header_costs_no_more_than_its_file() {
    let nested = format!("{{'a': {{}}, 'b': {}{}}}", "[".repeat(20), "]".repeat(20));
    for (file, cause) in [
        (numpy(&nested, 1), "holds records"),
        (numpy(&header("<f4", "False", "4294967296, 4294967296"), 1), "no array has such a shape"),
        (numpy(&header("<f4", "False", "1000000000, 2"), 1), "is truncated"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff".into(), "over 64 KiB"),
    ] {
        assert_refused(read("v.npy", &file, 0, L2), cause);
    }
}
