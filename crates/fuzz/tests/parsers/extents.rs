use crate::{assert_refused, cases};
use feedbench_extents::{Extent, Map};
use feedbench_fuzz::extents::with_checksum;
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::Index;

/// A name, and the start and length of each piece.
type File = (Vec<u8>, Vec<(u64, u64)>);

fn files() -> impl Strategy<Value = Vec<File>> {
    let piece = (prop_oneof![0..1u64 << 50, Just(Extent::ZEROS)], 1..1u64 << 40);
    btree_map(vec(any::<u8>(), 1..9), vec(piece, 0..4), 1..5).prop_map(Vec::from_iter)
}

/// In format 1.
fn saved(files: &[File]) -> Vec<u8> {
    let origin = r#"{"folder":"/d","device":"a","uuid":"u","start_bytes":0,"payload_seed":null}"#;
    let count = files.len();
    let heading = format!("{{\"feedbench_extent_map\":1,\"files\":{count},\"origin\":{origin}}}\n");
    let mut bytes = heading.into_bytes();
    for (name, pieces) in files {
        let size = pieces.iter().map(|piece| piece.1).sum();
        let mut end = 0;
        let numbers = [name.len() as u64, pieces.len() as u64, size, 7, 9];
        bytes.extend(numbers.map(u64::to_le_bytes).as_flattened());
        bytes.extend(name);
        for &(start, len) in pieces {
            end += len;
            bytes.extend([start, end].map(u64::to_le_bytes).as_flattened());
        }
    }
    with_checksum(&bytes)
}

proptest! {
    #![proptest_config(cases(500))]

    #[test]
    fn a_map_is_read_and_written_in_its_format(files in files()) {
        let map = Map::read(&saved(&files)[..]).unwrap();
        let mut again = Vec::new();
        for (name, pieces) in &files {
            let file = map.index.names.find(name).unwrap();
            assert_eq!(&map.pieces(file, 0, u64::MAX).collect::<Vec<_>>(), pieces);
        }
        map.write(&mut again).unwrap();
        assert_eq!(again, saved(&files));
    }

    #[test]
    fn a_map_that_is_cut_changed_or_longer_is_refused(files in files(), at: Index, flip in 1..=255u8) {
        let mut bytes = saved(&files);
        let at = at.index(bytes.len());
        assert!(Map::read(&bytes[..at]).is_err());
        assert!(Map::read(&[&bytes[..], &[flip]].concat()[..]).is_err());
        bytes[at] ^= flip;
        assert!(Map::read(&bytes[..]).is_err());
    }
}

#[test]
fn a_right_checksum_does_not_excuse_nonsense() {
    let file = |name: &str, start, len| (name.into(), vec![(start, len)]);
    for files in [
        vec![file("b", 0, 1), file("a", 0, 1)],
        vec![file("a", u64::MAX - 1, 4096)],
        vec![file("a", 0, 1 << 62), file("b", 0, 1 << 62)],
    ] {
        assert_refused(Map::read(&saved(&files)[..]), "damaged");
    }
}
