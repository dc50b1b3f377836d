//! One query's beam search, as steps between which the caller fetches nodes.
//!
//! Compressed vectors steer it through the graph; the full vector in each node ranks the answers.

use crate::index::Index;
use crate::keep_nearest;
use crate::table::Table;
use crate::visited::VisitedSet;
use feedbench_core::Result;

#[derive(Clone, Copy)]
struct Candidate {
    estimate: f32,
    id: u32,
    is_visited: bool,
}

/// A beam search's state, which can be used for one query after another without allocating.
#[derive(Default)]
pub struct Walk {
    table: Table,
    /// The best candidates, in order.
    list: Vec<Candidate>,
    list_size: usize,
    /// All candidates before this place were visited.
    cursor: usize,
    visited: VisitedSet,
    unestimated: Vec<u32>,
    estimates: Vec<f32>,
    nearest: Vec<(f32, u32)>,
    top_k: usize,
}

impl Walk {
    /// Returns roughly how much memory one search holds.
    pub fn bytes(code_bytes: u64, degree: u64, list_size: u64) -> u64 {
        Table::bytes(code_bytes) + list_size * (8 * degree + 12)
    }

    pub fn begin(&mut self, index: &Index, query: &[f32], list_size: usize, top_k: usize) {
        self.table.fill(&index.codebook, query);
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
        let work = self.unestimated.len() * index.codebook.code_bytes();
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
        self.table.estimate(&index.codes, &self.unestimated, &mut self.estimates);
        for place in 0..self.unestimated.len() {
            self.consider(self.unestimated[place], self.estimates[place]);
        }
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
