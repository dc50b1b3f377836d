//! A query's distance to each centre of each subspace, whose sums estimate its distance to vectors.
//!
//! A query waits for the storage between two hops, and meanwhile others push its table out of the
//! processor's cache. Fetching a large table again would take half of a search's time, so such a table
//! is kept in bytes. That rounds far less than the codes themselves do.

#[cfg(target_arch = "x86_64")]
mod avx512;

use crate::codes::{CENTRES, Codebook, Row};
use crate::prefetch;
use pulp::Arch;
use std::cell::RefCell;

/// A table of up to so many subspaces keeps its floats, and then steers exactly as DiskANN's does.
const MOST_EXACT_ROWS: usize = 64;
/// The codes that are summed side by side, so that no sum waits for its last addition.
const LANES: usize = 8;
const LINE_BYTES: usize = 64;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct ByteRow([u8; CENTRES]);

#[derive(Default)]
pub struct Table {
    /// One of the two is empty.
    exact: Vec<Row>,
    rounded: Vec<ByteRow>,
}

thread_local! {
    static UNROUNDED: RefCell<Vec<Row>> = const { RefCell::new(Vec::new()) };
}

/// Only the order of the sums matters, so each row counts from its own minimum. All have one scale,
/// on which no row's mean is above half; the few farther centres count as the largest byte.
#[inline(always)]
fn round(rows: &mut [Row], out: &mut [ByteRow]) {
    let mut widest = 0.0_f32;
    for row in rows.iter_mut() {
        // Positive floats order as their bits do, and integers are compared many at a time.
        let least = f32::from_bits(row.iter().map(|it| it.to_bits()).fold(u32::MAX, u32::min));
        let mut sums = [0.0; 16];
        for group in row.as_chunks_mut::<16>().0 {
            for (sum, value) in sums.iter_mut().zip(group) {
                *value -= least;
                *sum += *value;
            }
        }
        widest = widest.max(sums.iter().sum());
    }
    let scale = 127.5 * CENTRES as f32 / widest.max(f32::EPSILON * f32::EPSILON);
    for (row, out) in rows.iter().zip(out) {
        for (value, byte) in row.iter().zip(&mut out.0) {
            // A float of this size has no fraction, so its lowest bits are the rounded value.
            *byte = ((value * scale).min(255.0) + 8_388_608.0).to_bits() as u8;
        }
    }
}

#[inline(never)]
fn sum_lanes<R, T>(table: &[R], codes: [&[u8]; LANES], entry: impl Fn(&R, u8) -> T) -> [T; LANES]
where
    T: Copy + Default + std::ops::Add<Output = T>,
{
    let mut sums = [T::default(); LANES];
    // Eight bytes of a code come with one load, and leave the registers to the sums.
    let (eights, rest) = table.as_chunks::<8>();
    for (place, rows) in eights.iter().enumerate() {
        for (sum, code) in sums.iter_mut().zip(codes) {
            let bytes = u64::from_le_bytes(code.as_chunks().0[place]);
            let at = |row: usize| entry(&rows[row], (bytes >> (8 * row)) as u8);
            *sum =
                *sum + (((at(0) + at(1)) + (at(2) + at(3))) + ((at(4) + at(5)) + (at(6) + at(7))));
        }
    }
    for (sum, code) in sums.iter_mut().zip(codes) {
        let entries =
            rest.iter().zip(&code[8 * eights.len()..]).map(|(row, &byte)| entry(row, byte));
        *sum = *sum + entries.fold(T::default(), |all, more| all + more);
    }
    sums
}

/// Fills a last group up with its last code.
fn lanes<'a, const N: usize>(ids: &[u32], code_of: impl Fn(u32) -> &'a [u8]) -> [&'a [u8]; N] {
    std::array::from_fn(|lane| code_of(ids[lane.min(ids.len() - 1)]))
}

impl Table {
    pub fn bytes(code_bytes: u64) -> u64 {
        let is_exact = code_bytes <= MOST_EXACT_ROWS as u64;
        code_bytes * if is_exact { size_of::<Row>() } else { size_of::<ByteRow>() } as u64
    }

    pub fn fill(&mut self, codebook: &Codebook, query: &[f32]) {
        let rows = codebook.code_bytes();
        if rows <= MOST_EXACT_ROWS {
            self.exact.resize(rows, [0.0; CENTRES]);
            return codebook.tabulate(query, &mut self.exact);
        }
        self.rounded.resize(rows, ByteRow([0; CENTRES]));
        UNROUNDED.with_borrow_mut(|unrounded| {
            unrounded.resize(rows, [0.0; CENTRES]);
            codebook.tabulate(query, unrounded);
            Arch::new().dispatch(
                #[inline(always)]
                || round(unrounded, &mut self.rounded),
            );
        });
    }

    /// Replaces `estimates` with a number for each of `ids`, which orders them by their distance to the query.
    pub fn estimate(&self, all_codes: &[u8], ids: &[u32], estimates: &mut Vec<f32>) {
        let code_bytes = self.exact.len() + self.rounded.len();
        let code_of = |id: u32| &all_codes[id as usize * code_bytes..][..code_bytes];
        estimates.clear();
        for &id in ids {
            prefetch(code_of(id).iter().step_by(LINE_BYTES).map(|&byte| byte.into()));
        }
        #[cfg(target_arch = "x86_64")]
        if self.exact.is_empty() && ids.len() > LANES && avx512::is_available() {
            for group in ids.chunks(avx512::LANES) {
                let sums = avx512::sum_lanes(&self.rounded, &lanes(group, code_of));
                estimates.extend(sums[..group.len()].iter().map(|&sum| sum as f32));
            }
            return;
        }
        if ids.len() > LANES {
            let floats = self.exact.as_flattened().as_chunks::<{ LINE_BYTES / 4 }>().0;
            prefetch(floats.iter().map(|line| line[0].to_bits()));
            let bytes =
                self.rounded.iter().map(|row| row.0[0] | row.0[64] | row.0[128] | row.0[192]);
            prefetch(bytes.map(u32::from));
        }
        for group in ids.chunks(LANES) {
            let codes = lanes(group, code_of);
            let sums = match self.exact.is_empty() {
                true => sum_lanes(&self.rounded, codes, ByteRow::at).map(|sum| sum as f32),
                false => sum_lanes(&self.exact, codes, |row, centre| row[usize::from(centre)]),
            };
            estimates.extend(&sums[..group.len()]);
        }
    }
}

impl ByteRow {
    #[inline(always)]
    fn at(&self, centre: u8) -> u32 {
        self.0[usize::from(centre)].into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use feedbench_core::seed::derive;

    #[test]
    fn a_table_of_bytes_gives_the_plain_sums_for_any_number_of_codes() {
        // The largest has sums beyond 16 bits.
        for code_bytes in [65, 192, 1000] {
            let byte = |kind: u64, place: usize| derive(kind, place as u64) as u8;
            let row = |row| ByteRow(std::array::from_fn(|centre| byte(1, row * CENTRES + centre)));
            let table = Table { exact: Vec::new(), rounded: (0..code_bytes).map(row).collect() };
            let codes: Vec<u8> = (0..100 * code_bytes).map(|place| byte(2, place)).collect();
            let plain_sum = |&id: &u32| {
                let code = &codes[id as usize * code_bytes..][..code_bytes];
                let entries = code
                    .iter()
                    .zip(0..)
                    .map(|(&centre, row)| byte(1, row * CENTRES + centre as usize));
                entries.map(f32::from).sum::<f32>()
            };
            for count in [1, 8, 9, 64, 100] {
                let ids: Vec<u32> = (0..count).rev().collect();
                let mut estimates = Vec::new();
                table.estimate(&codes, &ids, &mut estimates);
                assert_eq!(estimates, ids.iter().map(plain_sum).collect::<Vec<_>>());
            }
        }
    }

    #[test]
    fn rounding_keeps_the_differences_within_each_row_on_one_scale() {
        let mut rows =
            [0.5, 0.25].map(|step| std::array::from_fn(|centre| 7.0 + step * centre as f32));
        let mut rounded = [ByteRow([0; CENTRES]); 2];
        round(&mut rows, &mut rounded);
        assert_eq!(
            rounded.map(|row| [0, 100, 254].map(|centre| row.at(centre))),
            [[0, 100, 254], [0, 50, 127]]
        );
    }
}
