//! Each query's true nearest neighbours, by brute force over all vectors.
//!
//! A matrix product ranks a block of vectors against all queries. It loses digits where vectors lie
//! far from the origin, so it only rules vectors out; those that remain are measured directly.

use crate::files::{self, VectorFile};
use crate::{Watch, keep_nearest, squared_distance};
use diskann_linalg::{Transpose, sgemm};
use feedbench_core::{Error, Result};
use feedbench_io::Operation;
use feedbench_plan::vectors::TRUTH_DEPTH;
use std::io::Write;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

const DEPTH: usize = TRUTH_DEPTH as usize;
const QUERIES_AT_ONCE: usize = 1024;
/// A generous bound on the product's rounding error, as a share of the two squared lengths.
const ROUNDING: f32 = 2e-5;

/// `TRUTH_DEPTH` neighbours for each query, the nearest first.
#[derive(Clone, Debug, PartialEq)]
pub struct Truth {
    ids: Vec<u32>,
    distances: Vec<f32>,
}

/// One query's nearest so far, which all threads add to.
struct Nearest {
    found: Mutex<Vec<(f32, u32)>>,
    /// The bits of the distance that a vector must beat.
    threshold: AtomicU32,
}

pub fn file_bytes(queries: u64) -> u64 {
    8 + 8 * TRUTH_DEPTH * queries
}

impl Truth {
    pub fn compute(
        vectors: &VectorFile,
        queries: &[f32],
        threads: usize,
        watch: &Watch,
    ) -> Result<Self> {
        let dimension = vectors.dimension as usize;
        let distance = squared_distance(dimension);
        let origin = vec![0.0; dimension];
        let lengths = |all: &[f32]| -> Vec<f32> {
            all.chunks(dimension)
                .map(|vector| (1.0 - ROUNDING) * distance.call(vector, &origin))
                .collect()
        };
        let query_lengths = lengths(queries);
        let start =
            |_| Nearest { found: Mutex::default(), threshold: f32::INFINITY.to_bits().into() };
        let nearest: Vec<Nearest> = query_lengths.iter().map(start).collect();
        let blocks = (vectors.count, files::rows_in_block(vectors.dimension));
        watch.in_blocks(
            threads,
            blocks,
            |(block, products): &mut (Vec<f32>, Vec<f32>), range| {
                let rows = (range.end - range.start) as usize;
                block.resize(rows * dimension, 0.0);
                vectors.read(range.start, block, watch)?;
                let block_lengths = lengths(block);
                for (some, first) in
                    queries.chunks(QUERIES_AT_ONCE * dimension).zip((0..).step_by(QUERIES_AT_ONCE))
                {
                    let count = some.len() / dimension;
                    products.resize(count * rows, 0.0);
                    sgemm(
                        Transpose::None,
                        Transpose::Ordinary,
                        count,
                        rows,
                        dimension,
                        -2.0,
                        some,
                        block,
                        None,
                        products,
                    )
                    .expect("the sizes agree");
                    for (products, number) in products.chunks(rows).zip(first..) {
                        let Nearest { found, threshold } = &nearest[number];
                        let query = &queries[number * dimension..][..dimension];
                        let mut limit =
                            f32::from_bits(threshold.load(Relaxed)) - query_lengths[number];
                        for (row, (product, length)) in
                            products.iter().zip(&block_lengths).enumerate()
                        {
                            if product + length > limit {
                                continue;
                            }
                            let exact =
                                distance.call(query, &block[row * dimension..][..dimension]);
                            let mut found = found.lock().expect("no holder of the list panics");
                            keep_nearest(
                                &mut found,
                                DEPTH,
                                (exact, range.start as u32 + row as u32),
                            );
                            if let Some(last) = found.get(DEPTH - 1) {
                                threshold.store(last.0.to_bits(), Relaxed);
                                limit = last.0 - query_lengths[number];
                            }
                        }
                    }
                }
                Ok(())
            },
        )?;
        let lists = nearest
            .into_iter()
            .map(|one| one.found.into_inner().expect("no holder of the list panics"));
        let (distances, ids) = lists.flatten().unzip();
        Ok(Self { ids, distances })
    }

    pub fn queries(&self) -> usize {
        self.ids.len() / DEPTH
    }

    pub fn ids(&self, query: usize) -> &[u32] {
        &self.ids[query * DEPTH..][..DEPTH]
    }

    /// Returns the squared distances of the query's neighbours.
    pub fn distances(&self, query: usize) -> &[f32] {
        &self.distances[query * DEPTH..][..DEPTH]
    }

    /// Writes the file in DiskANN's layout: the two counts, all ids, and then all distances.
    pub fn save(&self, path: &Path) -> Result<()> {
        let counts = [self.queries() as u32, DEPTH as u32];
        let parts: [&[u8]; 3] = [
            bytemuck::cast_slice(&counts),
            bytemuck::cast_slice(&self.ids),
            bytemuck::cast_slice(&self.distances),
        ];
        let saved = files::create(path)
            .and_then(|mut file| file.write_all(&parts.concat()).and_then(|()| file.sync_all()));
        saved.map_err(|error| Operation::Write.error(path.display(), &error))
    }

    pub fn load(path: &Path, queries: u64) -> Result<Self> {
        let bytes =
            std::fs::read(path).map_err(|error| Operation::Read.error(path.display(), &error))?;
        if bytes.len() as u64 != file_bytes(queries) {
            return Err(Error::input(format!(
                "{} is not the ground truth of {queries} queries",
                path.display()
            )));
        }
        let (ids, distances) = bytes[8..].split_at(bytes[8..].len() / 2);
        Ok(Self {
            ids: bytemuck::pod_collect_to_vec(ids),
            distances: bytemuck::pod_collect_to_vec(distances),
        })
    }

    /// Returns true if the first queries' nearest vectors lie at the distances that are stated
    /// here.
    pub fn fits(&self, vectors: &VectorFile, queries: &[f32], watch: &Watch) -> Result<bool> {
        const QUERIES_CHECKED: usize = 32;
        let dimension = vectors.dimension as usize;
        let distance = squared_distance(dimension);
        let mut vector = vec![0.0; dimension];
        for (number, query) in queries.chunks(dimension).enumerate().take(QUERIES_CHECKED) {
            vectors.read(self.ids(number)[0].into(), &mut vector, watch)?;
            let found = distance.call(query, &vector);
            let stated = self.distances(number)[0];
            if found.is_nan() || is_clearly_less(found, stated) || is_clearly_less(stated, found) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Another processor sums in another order, and so rounds otherwise.
pub(crate) fn is_clearly_less(distance: f32, than: f32) -> bool {
    distance < than * 0.9999
}
