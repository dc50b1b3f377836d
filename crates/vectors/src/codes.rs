//! Product quantization: each subspace of a vector becomes the number of the nearest of 256 centres.
//!
//! The files are DiskANN's, but the arithmetic is ours. Its own picks instructions when it is
//! compiled, and in a binary for any x86-64 takes over fifty times as long.

use crate::build::{CODES, PIVOTS, VECTORS};
use crate::files::{self, VectorFile};
use crate::provider::with_files;
use crate::{Watch, Workspace};
use diskann_providers::storage::PQStorage;
use diskann_utils::views::rowmajor::Matrix;
use feedbench_core::seed::Permutation;
use feedbench_core::{Error, Result};
use feedbench_io::Operation;
use pulp::{Arch, Simd, WithSimd};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

pub const CENTRES: usize = 256;
/// Training uses at most a hundred samples for each centre.
pub const MOST_SAMPLES: u64 = 100 * CENTRES as u64;
const ROUNDS: usize = 10;
const HEADER_BYTES: u64 = 8;
/// The sums of this many centres fit in the registers together.
const GROUP: usize = 64;

/// One value for each centre.
pub type Row = [f32; CENTRES];

pub struct Codebook {
    /// The centres have a row for each dimension.
    centres: Vec<Row>,
    /// The dimensions at which the subspaces start, followed by the end of the last one.
    bounds: Vec<usize>,
}

#[inline(always)]
fn squared_distances(centres: &[Row], values: &[f32], distances: &mut Row) {
    for (group, out) in distances.as_chunks_mut::<GROUP>().0.iter_mut().enumerate() {
        let mut sums = [0.0; GROUP];
        for (row, value) in centres.iter().zip(values) {
            let row = &row.as_chunks::<GROUP>().0[group];
            for place in 0..GROUP {
                sums[place] += (value - row[place]) * (value - row[place]);
            }
        }
        *out = sums;
    }
}

#[inline(always)]
fn nearest(centres: &[Row], values: &[f32]) -> u8 {
    let mut distances = [0.0; CENTRES];
    squared_distances(centres, values, &mut distances);
    // Positive floats order as their bits do, so the centre's number can ride in the lowest.
    let tagged =
        distances.iter().zip(0..).map(|(distance, centre)| distance.to_bits() & !0xff | centre);
    tagged.fold(u32::MAX, u32::min) as u8
}

/// Work that is compiled once for each instruction set.
enum Kernel<'a> {
    Tabulate(&'a Codebook, &'a [f32], &'a mut [Row]),
    /// Some subspace's centres, the same subspace of many vectors, and their codes.
    Assign(&'a [Row], &'a [f32], &'a mut [u8]),
}

impl WithSimd for Kernel<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        match self {
            Self::Tabulate(codebook, query, table) => {
                for (subspace, distances) in codebook.subspaces().zip(table) {
                    squared_distances(
                        &codebook.centres[subspace.clone()],
                        &query[subspace],
                        distances,
                    );
                }
            }
            Self::Assign(centres, points, codes) => {
                for (point, code) in points.chunks(centres.len()).zip(codes) {
                    *code = nearest(centres, point);
                }
            }
        }
    }
}

/// Copies one subspace of each of `vectors` to `out`, one after another.
fn gather_subspace(vectors: &[f32], dimension: usize, subspace: &Range<usize>, out: &mut Vec<f32>) {
    out.clear();
    vectors.chunks(dimension).for_each(|vector| out.extend_from_slice(&vector[subspace.clone()]));
}

/// Runs Lloyd's algorithm, starting from the first points. A centre without points does not move.
fn k_means(points: &[f32], width: usize) -> Vec<Row> {
    let start = |place| std::array::from_fn(|centre| points[centre * width + place]);
    let mut centres: Vec<Row> = (0..width).map(start).collect();
    let mut codes = vec![0; points.len() / width];
    for _ in 0..ROUNDS {
        Arch::new().dispatch(Kernel::Assign(&centres, points, &mut codes));
        let mut sums = vec![[0.0; CENTRES]; width];
        let mut counts = [0.0; CENTRES];
        for (point, &code) in points.chunks(width).zip(&codes) {
            counts[usize::from(code)] += 1.0;
            sums.iter_mut().zip(point).for_each(|(sums, value)| sums[usize::from(code)] += value);
        }
        for (row, sums) in centres.iter_mut().zip(sums) {
            (0..CENTRES)
                .filter(|&centre| counts[centre] > 0.0)
                .for_each(|centre| row[centre] = sums[centre] / counts[centre]);
        }
    }
    centres
}

impl Codebook {
    pub fn code_bytes(&self) -> usize {
        self.bounds.len() - 1
    }

    pub fn dimension(&self) -> usize {
        self.centres.len()
    }

    #[inline(always)]
    fn subspaces(&self) -> impl Iterator<Item = Range<usize>> {
        self.bounds.windows(2).map(|ends| ends[0]..ends[1])
    }

    /// Writes the vector that a code stands for.
    pub fn decode(&self, code: &[u8], out: &mut [f32]) {
        for (subspace, &centre) in self.subspaces().zip(code) {
            let values = self.centres[subspace.clone()].iter().map(|row| row[usize::from(centre)]);
            out[subspace].iter_mut().zip(values).for_each(|(place, value)| *place = value);
        }
    }

    /// Fills a row for each subspace with the query's squared distance to its centres.
    pub fn tabulate(&self, query: &[f32], table: &mut [Row]) {
        Arch::new().dispatch(Kernel::Tabulate(self, query, table));
    }

    fn train(
        vectors: &VectorFile,
        code_bytes: usize,
        seed: u64,
        threads: usize,
        watch: &Watch,
    ) -> Result<Self> {
        let dimension = vectors.dimension as usize;
        let order = Permutation::new(vectors.count, seed);
        let mut sample = vec![0.0; vectors.count.min(MOST_SAMPLES) as usize * dimension];
        for (vector, place) in sample.chunks_mut(dimension).zip(0..) {
            watch.check().and_then(|()| vectors.read(order.at(place), vector, watch))?;
        }
        let bounds: Vec<usize> =
            (0..=code_bytes).map(|subspace| subspace * dimension / code_bytes).collect();
        let found = watch.in_blocks(
            threads,
            (code_bytes as u64, 1),
            |found: &mut Vec<(usize, Vec<Row>)>, number| {
                let subspace = bounds[number.start as usize]..bounds[number.end as usize];
                let mut points = Vec::new();
                gather_subspace(&sample, dimension, &subspace, &mut points);
                found.push((subspace.start, k_means(&points, subspace.len())));
                Ok(())
            },
        )?;
        let mut found: Vec<_> = found.into_iter().flatten().collect();
        found.sort_by_key(|(start, _)| *start);
        Ok(Self { centres: found.into_iter().flat_map(|(_, rows)| rows).collect(), bounds })
    }

    fn compress(
        &self,
        vectors: &VectorFile,
        path: &Path,
        threads: usize,
        watch: &Watch,
    ) -> Result<()> {
        let failed = |error| Operation::Write.error(path.display(), &error);
        let file = watch.blocking(|| files::create(path)).map_err(failed)?;
        let code_bytes = self.code_bytes();
        let write_at = |offset, bytes: &[u8]| {
            watch.blocking(|| file.write_all_at(bytes, offset)).map_err(failed)
        };
        write_at(0, bytemuck::cast_slice(&[vectors.count as u32, code_bytes as u32]))?;
        let blocks = (vectors.count, files::rows_in_block(vectors.dimension));
        let compressed = watch.in_blocks(
            threads,
            blocks,
            |(block, points): &mut (Vec<f32>, Vec<f32>), numbers| {
                let rows = (numbers.end - numbers.start) as usize;
                block.resize(rows * self.dimension(), 0.0);
                vectors.read(numbers.start, block, watch)?;
                let mut codes = vec![0; rows * code_bytes];
                let mut column = vec![0; rows];
                for (place, subspace) in self.subspaces().enumerate() {
                    gather_subspace(block, self.dimension(), &subspace, points);
                    Arch::new().dispatch(Kernel::Assign(
                        &self.centres[subspace],
                        points,
                        &mut column,
                    ));
                    codes
                        .chunks_mut(code_bytes)
                        .zip(&column)
                        .for_each(|(code, centre)| code[place] = *centre);
                }
                write_at(HEADER_BYTES + numbers.start * code_bytes as u64, &codes)
            },
        );
        compressed.map(drop)
    }
}

fn storage() -> PQStorage {
    PQStorage::new(PIVOTS, CODES, None)
}

/// Writes the codebook and each vector's code.
pub fn write(
    workspace: &Workspace,
    code_bytes: u64,
    seed: u64,
    threads: usize,
    watch: &Arc<Watch>,
) -> Result<()> {
    watch.begin("training the quantizer", 0);
    let vectors = VectorFile::open(&workspace.finished.join(VECTORS))?;
    let codebook = Codebook::train(&vectors, code_bytes as usize, seed, threads, watch)?;
    let by_centre: Vec<f32> = (0..CENTRES)
        .flat_map(|centre| codebook.centres.iter().map(move |row| row[centre]))
        .collect();
    with_files(workspace, &[], watch, |files| {
        storage().write_pivot_data(
            &by_centre,
            None,
            &codebook.bounds,
            CENTRES,
            codebook.dimension(),
            files,
        )
    })?;
    watch.begin("compressing the vectors", 0);
    codebook.compress(&vectors, &workspace.drafts.join(CODES), threads, watch)
}

/// Returns the codebook, and the codes of `count` vectors one after another.
pub(crate) fn read(folder: &Path, count: u64, watch: &Arc<Watch>) -> Result<(Codebook, Box<[u8]>)> {
    let workspace = Workspace::in_place(folder);
    let table = with_files(&workspace, &[PIVOTS], watch, |files| storage().load_pivots(files))?;
    if table.ncenters() != CENTRES {
        return Err(Error::input(format!("{} has too few centres", folder.join(PIVOTS).display())));
    }
    let pivots = table.view_pivots();
    let dimension = table.dim();
    let row = |place| std::array::from_fn(|centre| pivots.as_slice()[centre * dimension + place]);
    let codebook = Codebook {
        centres: (0..dimension).map(row).collect(),
        bounds: table.view_offsets().as_slice().into(),
    };
    let codes = with_files(&workspace, &[CODES], watch, |files| {
        PQStorage::load_pq_compressed_vectors_bin(
            CODES,
            count as usize,
            codebook.code_bytes(),
            files,
        )
    })?;
    Ok((codebook, codes.into_inner()))
}
