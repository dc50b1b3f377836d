//! The seeds were written by Python's tarfile, by NumPy in Megatron's layout, and by pyarrow.

use crate::{assert_refused, seeds};
use feedbench_workloads::parsers;

fn file(name: &str) -> Vec<u8> {
    let (_, input) = seeds("datasets").into_iter().find(|seed| seed.0 == name).unwrap();
    input.splitn(2, |&byte| byte == b'\n').nth(1).unwrap().into()
}

#[test]
fn the_seeds_say_what_their_writers_were_told() {
    // Each of the two samples has two members, and a member takes a header and a block.
    assert_eq!(parsers::shard(&file("tar"), 9), Ok((2, 5120)));
    assert_eq!(parsers::shard(&file("tar"), 1), Ok((1, 2048)));
    assert_eq!(parsers::token_index(&file("idx"), 2 * (5 + 900 + 31)), Ok((2, 3)));
    assert_eq!(parsers::token_index(&file("idx-multimodal"), 4 * (5 + 900 + 31)), Ok((4, 3)));
    let groups = parsers::row_groups(&file("parquet")).unwrap();
    assert_eq!(groups.iter().map(|group| group.0).collect::<Vec<_>>(), [4, 2]);
    assert_eq!((groups[0].1.start, groups[0].1.end), (4, groups[1].1.start));
}

#[test]
fn a_file_that_is_cut_anywhere_is_refused() {
    let [shard, index, parquet] = ["tar", "idx", "parquet"].map(file);
    assert!((0..shard.len()).all(|end| parsers::shard(&shard[..end], 9).is_err()));
    assert!((0..index.len()).all(|end| parsers::token_index(&index[..end], 1872).is_err()));
    assert!((0..parquet.len()).all(|end| parsers::row_groups(&parquet[..end]).is_err()));
}

#[test]
fn no_extreme_byte_breaks_a_promise() {
    for (name, seed) in seeds("datasets") {
        // Most of a tar is padding.
        for at in (0..seed.len()).filter(|&at| name != "tar" || seed[at] != 0) {
            for byte in [0, 0x7f, 0xff] {
                let mut input = seed.clone();
                input[at] = byte;
                let checked = std::panic::catch_unwind(|| feedbench_fuzz::datasets::check(&input));
                assert!(checked.is_ok(), "{name} with {byte} at {at}");
            }
        }
    }
}

#[test]
fn damage_is_refused_with_its_cause() {
    let changed = |name, at: usize, byte| {
        let mut file = file(name);
        file[at] = byte;
        file
    };
    assert_refused(parsers::shard(&changed("tar", 1030, b'!'), 9), "checksum");
    assert_refused(parsers::shard(&[0; 2048], 9), "no sample");
    assert_refused(parsers::token_index(&changed("idx", 0, b'T'), 1872), "does not begin");
    assert_refused(parsers::token_index(&changed("idx", 9, 2), 1872), "version 2");
    assert_refused(parsers::token_index(&changed("idx", 17, 9), 1872), "unknown type 9");
    assert_refused(parsers::token_index(&file("idx"), 1874), "does not fit its data");
    let parquet = file("parquet");
    assert_refused(parsers::row_groups(&parquet[20..]), "outside its data");
    assert_refused(parsers::row_groups(&changed("parquet", parquet.len() - 1, b'E')), "encrypted");
}
