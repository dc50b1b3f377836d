//! The hits of an LRU cache at every capacity, from one pass over the requests.
//!
//! A reference hits if no more distinct chunks than the capacity were used since its last use, itself
//! included. Requests share only prefixes, so the chunks form a tree, and neighbours on a branch that
//! one request used last all have the same such distance.

use std::collections::HashMap;

/// Sums over a growing list of counts, as a Fenwick tree.
#[derive(Default)]
struct Sums(Vec<u64>);

impl Sums {
    /// Of the first so many counts.
    fn before(&self, end: usize) -> u64 {
        let ends = std::iter::successors(Some(end), |&at| Some(at & at.wrapping_sub(1)));
        ends.take_while(|&at| at > 0).map(|at| self.0[at - 1]).sum()
    }

    fn push(&mut self, count: u64) {
        let end = self.0.len() + 1;
        self.0.push(count + self.before(end - 1) - self.before(end & (end - 1)));
    }

    fn subtract(&mut self, place: usize, count: u64) {
        let mut end = place + 1;
        while end <= self.0.len() {
            self.0[end - 1] -= count;
            end += end & end.wrapping_neg();
        }
    }
}

pub struct Curve {
    /// In chunks, from the smallest.
    capacities: Vec<u64>,
    /// For each capacity, the references that need more than the one before. The last need more than all.
    needing: Vec<u64>,
    /// Every distinct chunk. A request's new ones lie side by side, so most are found without a lookup.
    chunks: Vec<u64>,
    last_request: Vec<u32>,
    /// The place of the first of each request's new chunks.
    branches: HashMap<u64, usize>,
    /// For each request, the chunks that none has used since.
    unused_since: Sums,
    pub references: u64,
}

impl Curve {
    pub fn new(mut capacities: Vec<u64>) -> Self {
        capacities.sort_unstable();
        capacities.dedup();
        Self {
            needing: vec![0; capacities.len() + 1],
            capacities,
            chunks: Vec::new(),
            last_request: Vec::new(),
            branches: HashMap::new(),
            unused_since: Sums::default(),
            references: 0,
        }
    }

    pub fn distinct(&self) -> u64 {
        self.chunks.len() as u64
    }

    pub fn add(&mut self, chunks: &[u64]) {
        let request = self.unused_since.0.len() as u32;
        let mut rest = chunks;
        let mut place = usize::MAX;
        while let Some(first) = rest.first() {
            if self.chunks.get(place) != Some(first) {
                let Some(&branch) = self.branches.get(first) else { break };
                place = branch;
            }
            let earlier = self.last_request[place];
            let known = self.chunks[place..].iter().zip(&self.last_request[place..]);
            let run = known
                .zip(rest)
                .take_while(|((known, last), chunk)| known == chunk && **last == earlier)
                .count();
            self.last_request[place..place + run].fill(request);
            // Only a collision of hashes brings a chunk twice in one request.
            if earlier != request {
                let distance = self.distinct() - self.unused_since.before(earlier as usize);
                self.needing[self.capacities.partition_point(|&it| it < distance)] += run as u64;
                self.unused_since.subtract(earlier as usize, run as u64);
            }
            place += run;
            rest = &rest[run..];
        }
        self.branches.extend(rest.first().map(|&first| (first, self.chunks.len())));
        self.chunks.extend(rest);
        self.last_request.resize(self.chunks.len(), request);
        self.unused_since.push(self.distinct() - self.unused_since.before(request as usize));
        self.references += chunks.len() as u64;
    }

    /// At one of the capacities that it was made with, at 0, or with no limit.
    pub fn hits(&self, capacity: Option<u64>) -> u64 {
        let count = capacity
            .map_or(self.needing.len(), |most| self.capacities.partition_point(|&it| it <= most));
        self.needing[..count].iter().sum()
    }
}
