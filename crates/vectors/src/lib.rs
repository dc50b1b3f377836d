//! Vector files, ground truth and the DiskANN index. Internal: no stable API.

pub mod build;
pub mod codes;
pub mod files;
pub mod index;
mod provider;
pub mod query_run;
pub mod seal;
pub mod synthetic;
mod table;
#[cfg(test)]
mod tests;
pub mod truth;
mod visited;
pub mod walk;
mod watch;
mod workspace;

pub use watch::Watch;
pub use workspace::Workspace;

use diskann_vector::distance::{Distance, DistanceProvider, Metric};

/// Squared Euclidean distance, in the widest instructions of this processor. Under the cosine
/// metric vectors have length 1, so that it orders them alike.
fn squared_distance(dimension: usize) -> Distance<f32, f32> {
    <f32 as DistanceProvider<f32>>::distance_comparer(Metric::L2, Some(dimension))
}

/// Inserts `found` and keeps the `most` nearest vectors, in order of distance and then of id.
fn keep_nearest(nearest: &mut Vec<(f32, u32)>, most: usize, found: (f32, u32)) {
    let place = nearest.partition_point(|known| *known < found);
    if place < most {
        nearest.truncate(most - 1);
        nearest.insert(place, found);
    }
}

/// Loads values only to bring them into the cache. While a query waits for the storage, others push
/// its memory out; loads that depend on nothing bring it back many at a time.
#[inline]
fn prefetch(values: impl Iterator<Item = u32>) {
    std::hint::black_box(values.fold(0, |all, value| all | value));
}
