//! The block generator: eight xorshift128+ streams side by side, compiled once per instruction set.
#![allow(unsafe_code)]

use super::{BLOCK_BYTES, stamp};
use crate::seed::{GOLDEN_GAMMA, mix};

const LANES: usize = 8;

type Block = [u8; BLOCK_BYTES];

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instructions(Set);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Set {
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    Portable,
}

impl Instructions {
    /// Fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        [
            #[cfg(target_arch = "x86_64")]
            (is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512dq"))
                .then_some(Set::Avx512),
            #[cfg(target_arch = "x86_64")]
            is_x86_feature_detected!("avx2").then_some(Set::Avx2),
            Some(Set::Portable),
        ]
        .into_iter()
        .flatten()
        .map(Self)
    }

    pub fn best() -> Self {
        Self::available().next().unwrap_or(Self(Set::Portable))
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Set::Avx512 => "AVX-512",
            #[cfg(target_arch = "x86_64")]
            Set::Avx2 => "AVX2",
            Set::Portable => "portable",
        }
    }

    pub(super) fn fill(self, key: u64, first: u64, blocks: &mut [Block]) {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: only `available` makes this value, after detecting the features.
            Set::Avx512 => unsafe { fill_avx512(key, first, blocks) },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: as above.
            Set::Avx2 => unsafe { fill_avx2(key, first, blocks) },
            Set::Portable => fill_blocks(key, first, blocks),
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,avx512dq")]
fn fill_avx512(key: u64, first: u64, blocks: &mut [Block]) {
    fill_blocks(key, first, blocks);
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn fill_avx2(key: u64, first: u64, blocks: &mut [Block]) {
    fill_blocks(key, first, blocks);
}

/// Only adds, shifts and xors in the inner loop, which every vector unit has.
#[inline(always)]
fn fill_blocks(key: u64, first: u64, blocks: &mut [Block]) {
    for (block, number) in blocks.iter_mut().zip(first..) {
        let stamp = stamp(key, number);
        let mut older = [0; LANES];
        let mut newer = [0; LANES];
        for lane in 0..LANES {
            let spacing = GOLDEN_GAMMA.wrapping_mul(lane as u64 + 1);
            older[lane] = mix(stamp[0].wrapping_add(spacing));
            newer[lane] = mix(stamp[1].wrapping_add(spacing));
        }
        let words = block.as_chunks_mut::<8>().0;
        for row in words.as_chunks_mut::<LANES>().0 {
            for lane in 0..LANES {
                let a = older[lane] ^ (older[lane] << 23);
                let b = newer[lane];
                older[lane] = b;
                newer[lane] = a ^ b ^ (a >> 18) ^ (b >> 5);
                row[lane] = newer[lane].wrapping_add(b).to_le_bytes();
            }
        }
        words[..2].copy_from_slice(&stamp.map(u64::to_le_bytes));
    }
}
