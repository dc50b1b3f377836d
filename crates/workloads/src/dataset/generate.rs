//! `dataset generate`, and how fragmented its files came out.

use super::classes::Classes;
use crate::Session;
use crate::generating::{self, Files};
use feedbench_core::Result;
use feedbench_core::record::Metrics;
use feedbench_core::stats::{self, ratio};
use feedbench_extents::Extent;
use feedbench_plan::dataset::Generate;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

const FILES_SAMPLED: u64 = 10_000;
const SUMMED: [&str; 4] = ["files", "bytes", "files_kept", "write_bytes"];

pub fn preview(plan: &Generate, session: &mut Session) -> Result<()> {
    let all = plan.datasets.iter().map(|wanted| Classes::new(&wanted.shape, &wanted.folder));
    let (files, bytes) = all.fold((0, 0u64), |sum, each| {
        (sum.0 + each.samples(), sum.1.saturating_add(each.need().bytes))
    });
    session.record.metrics = Metrics::default().with("files", files).with("bytes", bytes);
    Ok(())
}

/// Of files spread over the dataset; none where the filesystem does not tell.
fn extents_of_files(files: &Classes, root: &Path, session: &mut Session) -> Result<Vec<f64>> {
    session.begin_stage("looking at the files' extents");
    let count = files.samples().min(FILES_SAMPLED);
    let found =
        session.in_parallel((0..count).map(|n| n * files.samples() / count).collect(), |file| {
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

pub fn run(plan: &Generate, session: &mut Session) -> Result<()> {
    let (mut sums, mut extents) = ([0; SUMMED.len()], Vec::new());
    for wanted in &plan.datasets {
        let files = Arc::new(Classes::new(&wanted.shape, &wanted.folder));
        let earlier = std::mem::take(&mut session.record.metrics);
        let result = generating::generate(files.clone(), &wanted.storage, plan.writers, session);
        let record = &mut session.record;
        if record.metrics == Metrics::default() {
            record.metrics = earlier;
            return result;
        }
        for (sum, name) in sums.iter_mut().zip(SUMMED) {
            *sum += record.metrics.get(name).unwrap_or(0.0) as u64;
            record.metrics.set(name, *sum);
        }
        let (written, seconds) =
            (sums[3] as f64, record.phases.iter().map(|phase| phase.seconds).sum());
        record
            .metrics
            .set("write_bytes_per_second", ratio(written, seconds).filter(|_| written > 0.0));
        result?;
        if let Some(root) = wanted.storage.location.paths().first() {
            extents.extend(extents_of_files(&files, root, session)?);
        }
    }
    let fragmented = extents.iter().filter(|&&count| count > 1.0).count() as f64;
    session.record.metrics.set("extents_per_file", stats::mean(&extents));
    session
        .record
        .metrics
        .set("fragmented_percent", ratio(100.0 * fragmented, extents.len() as f64));
    Ok(())
}
