//! Files of vectors. The reader's name is the file's.

use crate::{reader_and_file, with_file};
use feedbench_core::Result;
use feedbench_plan::vectors::Metric;
use feedbench_vectors::Watch;
use feedbench_vectors::files::VectorFile;

/// The dimension, and the values of the vectors from `first` on.
pub fn read(name: &str, bytes: &[u8], first: u64, metric: Metric) -> Result<(usize, Vec<f32>)> {
    let file = with_file(name, bytes, VectorFile::open)?;
    assert!(2 * file.count * file.dimension <= bytes.len() as u64, "more values than bytes");
    let mut values = vec![0.0; (file.count.saturating_sub(first) * file.dimension) as usize];
    file.import(first, &mut values, metric, &Watch::default())?;
    Ok((file.dimension as usize, values))
}

pub fn check(input: &[u8]) -> Option<()> {
    let (name, file) = reader_and_file(input)?;
    ["v.fvecs", "v.fbin", "v.npy"].contains(&name).then_some(())?;
    let (dimension, values) = read(name, file, 0, Metric::Cosine).ok()?;
    for vector in values.chunks(dimension) {
        let square: f64 = vector.iter().map(|&value| f64::from(value).powi(2)).sum();
        assert!((square - 1.0).abs() < 1e-4, "{vector:?} is not of length 1");
    }
    Some(())
}
