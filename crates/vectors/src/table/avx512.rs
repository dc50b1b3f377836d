//! Scores a node's 64 neighbours together: a row of the table fits four registers, and two
//! permutations look all 64 up in it.
#![allow(unsafe_code)]

use super::ByteRow;
use std::arch::x86_64::*;

pub const LANES: usize = 64;
/// The bytes of each code that are transposed at a time.
const PIECE: usize = 16;
/// The sum of so many bytes fits 16 bits.
const ROWS_IN_16_BITS: usize = 256;

pub fn is_available() -> bool {
    is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vbmi")
}

pub fn sum_lanes(table: &[ByteRow], codes: &[&[u8]; LANES]) -> [u32; LANES] {
    assert!(is_available());
    // SAFETY: the processor has these instructions.
    unsafe { sum_all(table, codes) }
}

/// Returns a register for each of 16 subspaces, with that subspace's byte of every code.
#[inline]
#[target_feature(enable = "avx512bw,avx512vbmi")]
fn transpose(codes: &[&[u8]; LANES], start: usize) -> [__m512i; PIECE] {
    let piece = |lane: usize| bytemuck::pod_read_unaligned(&codes[lane][start..][..PIECE]);
    let mut registers = [_mm512_setzero_si512(); PIECE];
    for (lane, register) in registers.iter_mut().enumerate() {
        *register = _mm512_inserti32x4::<1>(_mm512_castsi128_si512(piece(lane)), piece(lane + 16));
        *register = _mm512_inserti32x4::<2>(*register, piece(lane + 32));
        *register = _mm512_inserti32x4::<3>(*register, piece(lane + 48));
    }
    // Four perfect shuffles transpose each square of 16 by 16 bytes.
    for _ in 0..4 {
        let before = registers;
        for pair in 0..PIECE / 2 {
            registers[2 * pair] = _mm512_unpacklo_epi8(before[pair], before[pair + 8]);
            registers[2 * pair + 1] = _mm512_unpackhi_epi8(before[pair], before[pair + 8]);
        }
    }
    registers
}

#[target_feature(enable = "avx512bw,avx512vbmi")]
fn sum_all(table: &[ByteRow], codes: &[&[u8]; LANES]) -> [u32; LANES] {
    let mut sums = [0; LANES];
    let (pieces, rest) = table.as_chunks::<PIECE>();
    let mut start = 0;
    for block in pieces.chunks(ROWS_IN_16_BITS / PIECE) {
        let mut even = _mm512_setzero_si512();
        let mut odd = _mm512_setzero_si512();
        for rows in block {
            for (row, centres) in rows.iter().zip(transpose(codes, start)) {
                // SAFETY: any 256 bytes are four valid registers.
                let [a, b, c, d] = unsafe { std::mem::transmute::<[u8; 256], [__m512i; 4]>(row.0) };
                let lower = _mm512_permutex2var_epi8(a, centres, b);
                let upper = _mm512_permutex2var_epi8(c, centres, d);
                let found = _mm512_mask_blend_epi8(_mm512_movepi8_mask(centres), lower, upper);
                even = _mm512_add_epi16(even, _mm512_and_si512(found, _mm512_set1_epi16(0xff)));
                odd = _mm512_add_epi16(odd, _mm512_srli_epi16::<8>(found));
            }
            start += PIECE;
        }
        // SAFETY: any register is 32 valid numbers.
        let [even, odd] =
            unsafe { std::mem::transmute::<[__m512i; 2], [[u16; 32]; 2]>([even, odd]) };
        for (pair, sums) in sums.as_chunks_mut::<2>().0.iter_mut().enumerate() {
            sums[0] += u32::from(even[pair]);
            sums[1] += u32::from(odd[pair]);
        }
    }
    for (row, place) in rest.iter().zip(start..) {
        sums.iter_mut().zip(codes).for_each(|(sum, code)| *sum += row.at(code[place]));
    }
    sums
}
