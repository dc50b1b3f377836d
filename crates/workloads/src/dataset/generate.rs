//! `dataset generate`, and how fragmented its files came out.

use super::classes::Classes;
use super::metric::{self, Metric};
use super::plan::Generate;
use feedbench_core::Result;
use feedbench_core::record::Metrics;
use feedbench_core::stats::{self, ratio};
use feedbench_extents::Extent;
use feedbench_harness::Job;
use feedbench_harness::generating::{self, Files};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

const FILES_SAMPLED: u64 = 10_000;
const SUMMED: [Metric; 4] = [metric::FILES, metric::BYTES, metric::FILES_KEPT, metric::WRITE_BYTES];

pub fn preview(plan: &Generate, job: &mut Job) -> Result<()> {
    let all = plan.datasets.iter().map(|wanted| Classes::new(&wanted.shape, &wanted.folder));
    let (files, bytes) = all.fold((0, 0u64), |sum, each| {
        (sum.0 + each.samples(), sum.1.saturating_add(each.need().bytes))
    });
    job.record.metrics = Metrics::default().with(metric::FILES, files).with(metric::BYTES, bytes);
    Ok(())
}

/// Of files spread over the dataset; none where the filesystem does not tell.
fn extents_of_files(files: &Classes, root: &Path, job: &mut Job) -> Result<Vec<f64>> {
    job.begin_stage("looking at the files' extents");
    let count = files.samples().min(FILES_SAMPLED);
    let found =
        job.in_parallel((0..count).map(|n| n * files.samples() / count).collect(), |file| {
            let mut name = Vec::new();
            files.name(file, &mut name);
            let placed = std::fs::File::open(root.join(OsStr::from_bytes(&name)))
                .and_then(|file| feedbench_extents::resolve(&file, 1));
            Ok(placed.ok().map(|placed| {
                placed.extents.iter().filter(|extent| extent.start != Extent::ZEROS).count() as f64
            }))
        })?;
    Ok(found.into_iter().flatten().collect())
}

pub fn run(plan: &Generate, job: &mut Job) -> Result<()> {
    let mut sums = [0; SUMMED.len()];
    let mut extents = Vec::new();
    for wanted in &plan.datasets {
        let files = Arc::new(Classes::new(&wanted.shape, &wanted.folder));
        let (metrics, result) =
            job.part(|job| generating::generate(files.clone(), &wanted.storage, plan.writers, job));
        if metrics.is_empty() {
            return result;
        }
        let record = &mut job.record;
        record.metrics = metrics;
        for (sum, name) in sums.iter_mut().zip(SUMMED) {
            *sum += record.metrics.get(name).unwrap_or(0.0) as u64;
            record.metrics.set(name, *sum);
        }
        let written = sums[3] as f64;
        let seconds = record.phases.iter().map(|phase| phase.seconds).sum();
        record
            .metrics
            .set(metric::WRITE_BYTES_PER_SECOND, ratio(written, seconds).filter(|_| written > 0.0));
        result?;
        if let Some(root) = wanted.storage.location.paths().first() {
            extents.extend(extents_of_files(&files, root, job)?);
        }
    }
    let fragmented = extents.iter().filter(|&&count| count > 1.0).count() as f64;
    job.record.metrics.set(metric::EXTENTS_PER_FILE, stats::mean(&extents));
    job.record
        .metrics
        .set(metric::FRAGMENTED_PERCENT, ratio(100.0 * fragmented, extents.len() as f64));
    Ok(())
}
