//! One query's beam search, as steps between which the caller fetches nodes.
//!
//! Compressed vectors steer it through the graph; the full vector in each node ranks the answers.

use crate::codes::{CENTRES, Row};
use crate::index::Index;
use crate::visited::VisitedSet;
use crate::{keep_nearest, prefetch};
use feedbench_core::Result;

/// Codes that are summed side by side, so that no sum waits for its last addition.
const LANES: usize = 8;
const LINE_BYTES: usize = 64;

/// Returns the squared distance that each code estimates.
#[inline(never)]
fn sum_distances(table: &[Row], codes: [&[u8]; LANES]) -> [f32; LANES] {
    let mut sums = [0.0; LANES];
    // Eight bytes of a code come with one load, and leave the registers to the sums.
    let (eights, rest) = table.as_chunks::<8>();
    for (place, rows) in eights.iter().enumerate() {
        for (sum, code) in sums.iter_mut().zip(codes) {
            let bytes = u64::from_le_bytes(code.as_chunks().0[place]);
            let at = |row: usize| rows[row][usize::from((bytes >> (8 * row)) as u8)];
            *sum += ((at(0) + at(1)) + (at(2) + at(3))) + ((at(4) + at(5)) + (at(6) + at(7)));
        }
    }
    for (sum, code) in sums.iter_mut().zip(codes) {
        let bytes = &code[8 * eights.len()..];
        *sum += rest.iter().zip(bytes).map(|(row, &byte)| row[usize::from(byte)]).sum::<f32>();
    }
    sums
}

#[derive(Clone, Copy)]
struct Candidate {
    estimate: f32,
    id: u32,
    is_visited: bool,
}

/// A beam search's state, which can be used for one query after another without allocating.
#[derive(Default)]
pub struct Walk {
    /// For each byte of a code, the query's distance to each centre.
    table: Vec<Row>,
    /// The best candidates, in order.
    list: Vec<Candidate>,
    list_size: usize,
    /// All candidates before this place were visited.
    cursor: usize,
    visited: VisitedSet,
    unestimated: Vec<u32>,
    nearest: Vec<(f32, u32)>,
    top_k: usize,
}

impl Walk {
    /// Returns roughly how much memory one search holds.
    pub fn bytes(code_bytes: u64, degree: u64, list_size: u64) -> u64 {
        code_bytes * size_of::<Row>() as u64 + list_size * (8 * degree + 12)
    }

    pub fn begin(&mut self, index: &Index, query: &[f32], list_size: usize, top_k: usize) {
        self.table.resize(index.codebook.code_bytes(), [0.0; CENTRES]);
        index.codebook.tabulate(query, &mut self.table);
        self.list_size = list_size;
        self.top_k = top_k;
        self.cursor = 0;
        self.list.clear();
        self.nearest.clear();
        self.visited.clear();
        self.unestimated.clear();
        self.visited.add_all(&[index.medoid], &mut self.unestimated);
    }

    /// Puts the nodes to visit next into `beam`; none when the search is over. Returns how many
    /// bytes of codes that took.
    pub fn next_beam(&mut self, index: &Index, width: usize, beam: &mut Vec<u32>) -> usize {
        let work = self.unestimated.len() * self.table.len();
        self.estimate(index);
        beam.clear();
        while beam.len() < width
            && let Some(candidate) = self.list.get_mut(self.cursor)
        {
            if !std::mem::replace(&mut candidate.is_visited, true) {
                beam.push(candidate.id);
            }
            self.cursor += 1;
        }
        work
    }

    fn estimate(&mut self, index: &Index) {
        let all_codes = &index.codes;
        let ids = std::mem::take(&mut self.unestimated);
        let code_bytes = self.table.len();
        let code_of = |id: u32| &all_codes[id as usize * code_bytes..][..code_bytes];
        ids.iter().for_each(|&id| {
            prefetch(code_of(id).iter().step_by(LINE_BYTES).map(|&byte| byte.into()))
        });
        if ids.len() > LANES {
            prefetch(
                self.table
                    .as_flattened()
                    .as_chunks::<{ LINE_BYTES / 4 }>()
                    .0
                    .iter()
                    .map(|line| line[0].to_bits()),
            );
        }
        for group in ids.chunks(LANES) {
            let sums = sum_distances(
                &self.table,
                std::array::from_fn(|lane| code_of(group[lane.min(group.len() - 1)])),
            );
            group.iter().zip(sums).for_each(|(&id, estimate)| self.consider(id, estimate));
        }
        self.unestimated = ids;
        self.unestimated.clear();
    }

    #[inline]
    fn consider(&mut self, id: u32, estimate: f32) {
        let beats = |known: &Candidate| (estimate, id) < (known.estimate, known.id);
        if self.list.len() == self.list_size && self.list.pop_if(|last| beats(last)).is_none() {
            return;
        }
        let place = self.list.partition_point(|known| !beats(known));
        self.list.insert(place, Candidate { estimate, id, is_visited: false });
        self.cursor = self.cursor.min(place);
    }

    /// Visits a node of the beam. The order of the visits does not change the result.
    pub fn visit(&mut self, index: &Index, query: &[f32], id: u32, node: &[u8]) -> Result<()> {
        let (vector, links) = index.parse(id, node)?;
        let distance = index.distance.call(query, vector);
        if !distance.is_finite() {
            return Err(index.damaged(id));
        }
        keep_nearest(&mut self.nearest, self.top_k, (distance, id));
        self.visited.add_all(links, &mut self.unestimated);
        Ok(())
    }

    #[cfg(test)]
    pub(crate) fn candidates(&self) -> impl Iterator<Item = u32> {
        self.list.iter().map(|candidate| candidate.id)
    }

    /// Returns the squared distances and ids of the results, the nearest first.
    pub fn nearest(&self) -> &[(f32, u32)] {
        &self.nearest
    }
}
