//! What the diagnosis needs to know of a back end: its signs, its files and its settings.

use super::metric;
use super::plan::{Backend, Load};
use feedbench_core::Result;
use feedbench_core::record::{Cause, Metrics};
use feedbench_core::units::show_rate;
use feedbench_extents::Map;
use feedbench_harness::Job;
use feedbench_harness::diagnosis::{Direction, FileRig, FileSet, Finding, Knob, Rig, Subject};
use feedbench_harness::effort::Effort;
use feedbench_harness::signs::ClientSign;
use feedbench_harness::site::Site;
use feedbench_plan::StorageOptions;
use feedbench_raw::ByExtents;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

/// With this share of its reference, a GPU's link is full.
const FULL_LINK: f64 = 0.9;
const MOST_DEPTH: u64 = 16_384;

/// What one back end's pass showed. That of an outside program is empty.
#[derive(Default)]
pub struct Signs {
    pub effort: Effort,
    pub client: Option<ClientSign>,
    pub used_cache: bool,
}

struct Files(Arc<Map>);

impl FileSet for Files {
    fn used(&self) -> u64 {
        self.0.index.names.count()
    }

    fn name(&self, file: u64, out: &mut Vec<u8>) {
        self.0.index.names.name(file).clone_into(out);
    }

    fn bytes(&self, file: u64) -> u64 {
        self.0.index.sizes[file as usize]
    }
}

/// Probes read through the mounted `folder`, or by the back end's extents.
pub fn rig(
    plan: &Load,
    folder: &Path,
    (map, by_extents): (Arc<Map>, Option<ByExtents>),
    transfer_bytes: u64,
    job: &mut Job,
) -> Result<FileRig> {
    let storage = StorageOptions {
        data_dirs: vec![folder.into()],
        io_timeout_seconds: Some(plan.io_timeout_seconds.max(1.0)),
        cpus: Some(plan.cpus),
        ..StorageOptions::default()
    };
    let mut site = Site::open(&storage.resolve(plan.io_mode)?, "", job)?;
    site.check_reading(Path::new(OsStr::from_bytes(map.index.names.name(0))), job)?;
    Ok(FileRig::reading(&site.with_extents(by_extents), Arc::new(Files(map)), transfer_bytes, true))
}

fn full_link(metrics: &Metrics, job: &Job) -> Option<Finding> {
    let received = metrics.get(metric::GPU_PCIE_RX_BYTES_PER_SECOND)?;
    let most = job.gpu_link_reference().filter(|most| received >= FULL_LINK * most)?;
    let [received, most] = [received, most].map(show_rate);
    let evidence = format!("It carried {received}, and nvbandwidth got {most}.");
    Some(Finding::new(
        Cause::GpuLink,
        evidence,
        "Load into more GPUs; the storage may be able to deliver more.",
    ))
}

/// The back end's phase must be the record's last.
pub fn diagnose(
    plan: &Load,
    backend: Backend,
    signs: Signs,
    rig: Option<&mut dyn Rig>,
    job: &mut Job,
) -> Result<()> {
    let Signs { effort, client, used_cache } = signs;
    let knob =
        Knob { arguments: &["--queue-depth", ""], value: plan.queue_depth, most: MOST_DEPTH };
    let subject = Subject {
        used_cache,
        proven: job.record.phases.last().and_then(|phase| full_link(&phase.metrics, job)),
        client,
        unless_client: effort.pace.speed_change().map(Finding::unsteady),
        cut: job.concurrency_cut(),
        concurrency: matches!(backend, Backend::IoUring | Backend::Extent).then_some(knob),
        probing_command: job
            .probing_command()
            .filter(|_| plan.device.is_none() && !backend.is_filperf()),
        ..Subject::new(backend.name(), &effort, Direction::Reads)
    };
    job.diagnose(&subject, rig).map(drop)
}
