//! What all jobs of one feedbench process share.

use crate::Workload;
use crate::diagnosis::Probing;
use crate::hosts::Communicator;
use feedbench_core::record::Record;
use std::path::PathBuf;

/// How far the current stage has come.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub stage: String,
    pub elapsed_seconds: f64,
    /// From 0 to 1, where the end is known.
    pub fraction: Option<f64>,
    pub bytes: u64,
    pub files: u64,
}

/// Shows and stores what the jobs report. Every call also tells that the workload is alive.
pub trait Observer: Send + Sync {
    fn progress(&self, _progress: Progress) {}

    fn notice(&self, _text: String) {}

    fn snapshot(&self, _record: Record) {}

    fn is_interrupted(&self) -> bool {
        false
    }
}

/// Nobody is watching.
impl Observer for () {}

pub struct Process {
    /// The registry, by which any workload's marked folders are understood.
    pub workloads: &'static [Workload],
    pub observer: Box<dyn Observer>,
    /// The channel of the main job.
    pub comm: Communicator,
    /// Where the record is saved, if anywhere.
    pub results_folder: Option<PathBuf>,
    /// The index of the GPU that receives reads and is sampled for telemetry.
    pub gpu: u32,
    pub probing: Probing,
}

impl Default for Process {
    /// Makes a process that runs on one host, with nobody watching.
    fn default() -> Self {
        Self {
            workloads: &[],
            observer: Box::new(()),
            comm: Communicator::default(),
            results_folder: None,
            gpu: 0,
            probing: Probing::Off,
        }
    }
}
