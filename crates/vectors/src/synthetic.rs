//! Seeded vectors, each a function of its number.

use feedbench_core::seed::{derive, normal_pair, unit_interval};
use feedbench_plan::vectors::Distribution;

/// Embeddings gather by topic, and vary along far fewer directions than they have.
const CLUSTERS: u64 = 256;
const DIRECTIONS: usize = 32;
/// These spreads are relative to a spread of 1 between clusters.
const SPREAD_IN_CLUSTER: f32 = 0.7;
const NOISE_OFF_DIRECTIONS: f32 = 0.1;

pub struct Generator {
    distribution: Distribution,
    seed: u64,
    /// The directions lie one after another, and each is as long as a vector.
    directions: Vec<f32>,
}

fn fill_normal(seed: u64, out: &mut [f32]) {
    for (pair, number) in out.chunks_mut(2).zip(0..) {
        let (first, second) = normal_pair(derive(seed, number));
        pair.copy_from_slice(&[first as f32, second as f32][..pair.len()]);
    }
}

impl Generator {
    pub fn new(distribution: Distribution, dimension: usize, seed: u64) -> Self {
        let count = if distribution == Distribution::Clustered { DIRECTIONS } else { 0 };
        let mut directions = vec![0.0; count * dimension];
        fill_normal(derive(seed, 0), &mut directions);
        Self { distribution, seed, directions }
    }

    pub fn vector(&self, number: u64, out: &mut [f32]) {
        self.fill(derive(derive(self.seed, 1), number), out);
    }

    pub fn query(&self, number: u64, out: &mut [f32]) {
        self.fill(derive(derive(self.seed, 2), number), out);
    }

    fn fill(&self, seed: u64, out: &mut [f32]) {
        let uniform = |place| unit_interval(derive(seed, place)) as f32;
        match self.distribution {
            Distribution::Uniform => {
                out.iter_mut().zip(0..).for_each(|(value, place)| *value = uniform(place))
            }
            Distribution::Normal => fill_normal(seed, out),
            Distribution::Clustered => {
                let mut centre = [0.0; DIRECTIONS];
                let mut offset = [0.0; DIRECTIONS];
                fill_normal(derive(derive(self.seed, 3), seed % CLUSTERS), &mut centre);
                fill_normal(!seed, &mut offset);
                // A uniform value of width 1 has a variance of 1/12.
                let noise = NOISE_OFF_DIRECTIONS * (12.0 * DIRECTIONS as f32).sqrt();
                out.iter_mut()
                    .zip(0..)
                    .for_each(|(value, place)| *value = noise * (uniform(place) - 0.5));
                for (number, direction) in self.directions.chunks(out.len()).enumerate() {
                    let weight = centre[number] + SPREAD_IN_CLUSTER * offset[number];
                    out.iter_mut().zip(direction).for_each(|(value, part)| *value += weight * part);
                }
            }
        }
    }
}
