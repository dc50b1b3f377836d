//! Saved extent maps. The input lacks the checksum, which no mutation would get right.

use feedbench_extents::{Extent, Map};

pub fn with_checksum(bytes: &[u8]) -> Vec<u8> {
    [bytes, &u64::from(crc_fast::crc32_iscsi(bytes)).to_le_bytes()].concat()
}

pub fn check(input: &[u8]) -> Option<()> {
    let map = Map::read(&with_checksum(input)[..]).ok()?;
    let mut all_bytes = 0u64;
    for (file, &size) in (0..).zip(&map.index.sizes) {
        assert_eq!(map.index.names.find(map.index.names.name(file)), Some(file));
        assert_eq!(map.pieces(file, 0, size).map(|(_, len)| len).sum::<u64>(), size);
        for (start, len) in map.pieces(file, 0, size).filter(|piece| piece.0 != Extent::ZEROS) {
            assert!(
                start
                    .checked_add(len)
                    .and_then(|end| end.checked_add(map.origin.start_bytes))
                    .is_some()
            );
        }
        all_bytes = all_bytes.checked_add(size).expect("the sizes have a sum");
    }
    let mut saved = Vec::new();
    map.write(&mut saved).expect("memory takes it");
    assert_eq!(Map::read(&saved[..]), Ok(map));
    Some(())
}
