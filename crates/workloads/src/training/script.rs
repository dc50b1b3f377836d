//! What all reactors need to know to play one epoch or one trial.

use super::Catalog;
use super::order::Order;
use super::pieces::Pieces;
use super::plan::{Feed, Format, Loader, RECORDS_BUFFERED, Workload};
use feedbench_core::clock::{self, NEVER, Nanos};
use feedbench_core::{Error, Result};
use feedbench_harness::budget::Demand;
use std::ops::Range;
use std::sync::Arc;

/// Room for a file's headers.
const FRAMING_BYTES: f64 = 512.0;

pub struct Script {
    pub catalog: Arc<Catalog>,
    pub order: Order,
    pub loader: Loader,
    /// This host's.
    pub accelerators: Range<u64>,
    pub threads: u64,
    pub pieces: Pieces,
    pub compute: Nanos,
    /// Thread `w` starts `w` times this late.
    pub stagger: Nanos,
    pub transfer_bytes: usize,
    pub verify: bool,
    /// Both from the start: no step begins after `time_limit`, and reads that complete between
    /// `steady_from` and `time_limit` are counted apart.
    pub time_limit: Nanos,
    pub steady_from: Nanos,
    pub stops: Option<super::checkpoints::Stops>,
    batch: u64,
    prefetch_batches: u64,
}

/// The requests and buffers that the accelerators would have in flight.
pub fn demand(
    workload: &Workload,
    loader: Loader,
    accelerators: u64,
    alignment: usize,
) -> Result<Demand> {
    let dataset = &workload.dataset;
    let transfer = workload.transfer_bytes as usize;
    if !transfer.is_multiple_of(alignment) {
        return Err(Error::input(format!(
            "reader.transfer_size must be a multiple of {alignment} for direct I/O here"
        )));
    }
    // A larger buffer than the files would be memory wasted; a rare larger file takes more reads.
    let large_sample = dataset.record_bytes + 4.0 * dataset.record_stdev_bytes + FRAMING_BYTES;
    let large_piece = match dataset.pieces_per_file() {
        1 if dataset.row_groups == 0 => large_sample * dataset.samples_per_file as f64,
        _ => {
            dataset.record_bytes * dataset.samples_per_piece() as f64
                + FRAMING_BYTES
                + 2.0 * alignment as f64
        }
    };
    let buffer_bytes = match dataset.format {
        // A part of a sample is one read, which direct I/O widens at both ends.
        Format::Tokens => {
            let tokens = (dataset.sequence_tokens + 1).div_ceil(dataset.reads_per_sample());
            (tokens * dataset.token_bytes) as usize + alignment
        }
        _ => large_piece.min(transfer as f64) as usize,
    };
    Ok(Demand {
        actors: accelerators.max(1),
        requests_per_actor: workload.read_threads * loader.in_flight(),
        // A thread that pauses within a file keeps its place, so others cannot borrow it.
        least_per_actor: if loader == Loader::Records { workload.read_threads } else { 0 },
        buffer_bytes: buffer_bytes.next_multiple_of(alignment),
    })
}

impl Script {
    pub fn new(
        feed: &Feed,
        catalog: Arc<Catalog>,
        order: Order,
        loader: Loader,
        accelerators: Range<u64>,
        demand: &Demand,
    ) -> Self {
        let workload = &feed.workload;
        let compute = clock::from_seconds(workload.computation_seconds);
        let staggered = workload.stagger && matches!(loader, Loader::Windows { .. });
        Self {
            catalog,
            order,
            loader,
            accelerators,
            threads: workload.read_threads,
            pieces: Pieces::of(&workload.dataset),
            compute,
            stagger: if staggered { compute } else { 0 },
            transfer_bytes: demand.buffer_bytes,
            verify: feed.verify,
            time_limit: NEVER,
            steady_from: NEVER,
            stops: None,
            batch: workload.batch_size,
            prefetch_batches: workload.batches_ahead(),
        }
    }

    /// Pieces that become available together, when the last of them has been read.
    pub fn group_pieces(&self) -> u64 {
        match self.loader {
            Loader::Windows { files, .. } => files,
            _ => self.order.files_per_turn(),
        }
    }

    /// The samples that a thread strives to have ready once `steps` batches were taken.
    pub fn samples_wanted(&self, thread: u64, steps: u64) -> u64 {
        match self.loader {
            Loader::Records if steps + self.prefetch_batches >= self.order.steps => u64::MAX / 2,
            Loader::Records => {
                self.order.samples(thread, steps + self.prefetch_batches) + RECORDS_BUFFERED
            }
            _ => self.order.samples(thread, steps) + self.prefetch_batches * self.batch,
        }
    }
}
