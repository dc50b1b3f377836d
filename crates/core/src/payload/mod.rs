//! File contents: incompressible, no 4 KiB block twice, any byte computable from where it lies.
//!
//! Stored datasets are verified against these bytes, so they never change.

mod kernel;

pub use kernel::Instructions;

use crate::seed::{derive, mix, unmix};

pub const BLOCK_BYTES: usize = 4096;

/// The contents of one object.
#[derive(Clone, Copy, Debug)]
pub struct Payload {
    key: u64,
    instructions: Instructions,
}

impl Payload {
    pub fn new(seed: u64, object: u64) -> Self {
        Self { key: derive(seed, object), instructions: Instructions::best() }
    }

    /// Fills `out` with the bytes that start at `offset`.
    pub fn fill(&self, offset: u64, out: &mut [u8]) {
        let to_boundary = (offset.wrapping_neg() % BLOCK_BYTES as u64) as usize;
        let (head, rest) = out.split_at_mut(to_boundary.min(out.len()));
        self.fill_within_block(offset, head);
        let first_block = offset.div_ceil(BLOCK_BYTES as u64);
        let (blocks, tail) = rest.as_chunks_mut::<BLOCK_BYTES>();
        self.instructions.fill(self.key, first_block, blocks);
        self.fill_within_block((first_block + blocks.len() as u64) * BLOCK_BYTES as u64, tail);
    }

    fn fill_within_block(&self, offset: u64, out: &mut [u8]) {
        if !out.is_empty() {
            let mut block = [[0; BLOCK_BYTES]];
            self.instructions.fill(self.key, offset / BLOCK_BYTES as u64, &mut block);
            let start = (offset % BLOCK_BYTES as u64) as usize;
            out.copy_from_slice(&block[0][start..start + out.len()]);
        }
    }
}

/// A block's first 16 bytes. The map from (key, block) is a bijection, as is the map from an
/// object to its key, so under one seed no two blocks are equal.
#[inline(always)]
fn stamp(key: u64, block: u64) -> [u64; 2] {
    let second = mix(block.wrapping_add(key));
    [key ^ mix(!second), second]
}

/// If `found` is a block of some payload, or the start of one, returns the block's number.
///
/// A block's stamp decides the rest of it, so it is recognised without the seed. The stamp alone
/// proves nothing, since any 16 bytes are the stamp of some block.
pub fn recognise_block(found: &[u8]) -> Option<u64> {
    let (words, _) = found.as_chunks::<8>();
    let [first, second, _, ..] = words else { return None };
    let second = u64::from_le_bytes(*second);
    let key = u64::from_le_bytes(*first) ^ mix(!second);
    let number = unmix(second).wrapping_sub(key);
    let mut block = [[0; BLOCK_BYTES]];
    // No file has so many blocks, and the generator counts on from the number.
    if number > u64::MAX / BLOCK_BYTES as u64 {
        return None;
    }
    Instructions::best().fill(key, number, &mut block);
    block[0].starts_with(found).then_some(number)
}

/// The first offset at which `found`, read from `offset`, differs from what `expect` writes.
pub fn first_difference(
    offset: u64,
    found: &[u8],
    mut expect: impl FnMut(u64, &mut [u8]),
) -> Option<u64> {
    // Small enough to stay in the first-level cache between being made and being compared.
    let mut scratch = [0; 4 * BLOCK_BYTES];
    let mut at = offset;
    for piece in found.chunks(scratch.len()) {
        let expected = &mut scratch[..piece.len()];
        expect(at, expected);
        if piece != expected {
            return Some(
                at + piece.iter().zip(expected).take_while(|(a, b)| a == b).count() as u64,
            );
        }
        at += piece.len() as u64;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    fn bytes(payload: Payload, offset: u64, len: usize) -> Vec<u8> {
        let mut out = vec![0; len];
        payload.fill(offset, &mut out);
        out
    }

    #[test]
    fn every_instruction_set_makes_the_same_bytes() {
        let made: HashSet<Vec<u8>> = Instructions::available()
            .map(|instructions| bytes(Payload { instructions, ..Payload::new(1, 2) }, 5, 100_000))
            .collect();
        assert_eq!(made.len(), 1);
    }

    #[test]
    fn no_word_repeats_across_blocks_objects_and_seeds() {
        let mut seen = HashSet::new();
        for (seed, object) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
            for word in bytes(Payload::new(seed, object), 0, 1 << 20).as_chunks::<8>().0 {
                assert!(seen.insert(*word));
            }
        }
    }

    #[test]
    fn a_block_is_recognised_without_its_seed_unless_a_bit_differs() {
        let mut block = bytes(Payload::new(3, 4), 7 * 4096, 4096);
        assert_eq!(recognise_block(&block), Some(7));
        assert_eq!(recognise_block(&block[..24]), Some(7));
        assert_eq!(recognise_block(&block[..16]), None);
        assert_eq!(recognise_block(&[0; 4096]), None);
        block[4095] ^= 1;
        assert_eq!(recognise_block(&block), None);
    }

    #[test]
    fn a_flipped_bit_is_located() {
        let payload = Payload::new(3, 4);
        let mut found = bytes(payload, 8192, 100_000);
        assert_eq!(first_difference(8192, &found, |at, out| payload.fill(at, out)), None);
        found[70_001] ^= 1;
        assert_eq!(first_difference(8192, &found, |at, out| payload.fill(at, out)), Some(78_193));
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn any_range_equals_that_part_of_the_whole(start in 0usize..20_000, len in 0usize..20_000) {
            let payload = Payload::new(5, 6);
            assert_eq!(bytes(payload, start as u64, len), bytes(payload, 0, 40_000)[start..][..len]);
        }
    }
}
