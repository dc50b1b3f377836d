//! Checkpoints during training on a filesystem with one budget for reads and writes, against arithmetic.

use crate::{feedbench, retinanet};
use feedbench_testkit::{Behaviour, Ended, SlowMount};

const BUDGET: f64 = 20e6;
const CHECKPOINT_BYTES: f64 = 30e6;
const INTERVAL: f64 = 3.0;

/// Reads `demand` bytes a second, for 5.9 s of compute. One checkpoint falls due, after 3 s.
fn train(demand: f64, flags: &str) -> Ended {
    let feedbench = feedbench();
    let file_bytes = demand / 100.0;
    feedbench.record(&format!(
        "{} dataset.record_length_bytes={file_bytes}",
        retinanet("datagen", "data", 590)
    ));
    let behaviour = Behaviour { bytes_per_second: Some(BUDGET), ..Behaviour::default() };
    let mount = SlowMount::new(&feedbench.path("data"), behaviour);
    feedbench.record(&format!(
        "{} train.epochs=1 train.computation_time=0.1 reader.batch_size=10 reader.read_threads=1 \
         workflow.checkpoint=true \
         model.model_size={CHECKPOINT_BYTES} checkpoint.transfer_size=512k \
         --checkpoint-every {INTERVAL} {flags}",
        retinanet("run", mount.path().display(), 590)
    ))
}

#[test]
fn a_synchronous_checkpoint_has_the_whole_budget() {
    let run = train(5e6, "--mtbf 1h");
    let write = CHECKPOINT_BYTES / BUDGET;
    run.assert_near("checkpoint_stall_seconds", write, 0.05);
    run.assert_near("checkpoint_restore_seconds", write, 0.05);
    run.assert_near("au_percent", 100.0 * 5.8 / (5.8 + write), 0.05);
    run.assert_near("au_whole_interval_percent", 100.0 * INTERVAL / (INTERVAL + write), 0.05);
    run.assert_near("best_checkpoint_interval_seconds", (2.0 * write * 3600.0).sqrt(), 0.05);
}

#[test]
fn an_asynchronous_checkpoint_gets_what_the_reads_leave() {
    // Eight reads in flight keep their demand beside the write, and do not finish the dataset early.
    let run = train(
        5e6,
        "--checkpoint-mode async --checkpoint-stage-time 0.5 --io-mode direct \
         -p storage.storage_options.prefetch_window=8",
    );
    let drain = CHECKPOINT_BYTES / (BUDGET - 5e6);
    run.assert_near("checkpoint_write_seconds", drain, 0.05);
    run.assert_near("checkpoint_durable_seconds", 0.5 + drain, 0.05);
    run.assert_near("au_during_checkpoint_percent", 100.0 * drain / (0.5 + drain), 0.05);
    run.assert_near("au_outside_checkpoint_percent", 100.0, 0.05);
}

#[test]
fn reads_that_need_the_whole_budget_lose_the_time_of_the_write() {
    // Four reads in flight keep the storage busy, and leave the write enough to end within the training.
    let run = train(
        BUDGET,
        "--checkpoint-mode async --checkpoint-stage-time 0 -p storage.storage_options.prefetch_window=4",
    );
    let write = CHECKPOINT_BYTES / BUDGET;
    run.assert_near("au_percent", 100.0 * 5.8 / (5.8 + write), 0.05);
    run.assert_near("au_whole_interval_percent", 100.0 * INTERVAL / (INTERVAL + write), 0.05);
}
