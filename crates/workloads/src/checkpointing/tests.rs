//! Checkpointing on the simulated store, against figures worked out by hand.

use super::plan::{Run, Selection};
use super::run;
use crate::testing::assert_figure;
use feedbench_core::clock::SECOND;
use feedbench_core::record::{Record, Status};
use feedbench_harness::Job;
use feedbench_harness::site::Site;
use feedbench_io::Operation;
use feedbench_io::simulated::{Errno, Fault, Simulator};
use feedbench_plan::{StorageOptions, settings};

const BYTES_8B: f64 = 112_425_623_552.0;

fn simulate(store: &Simulator, model: &str, [writes, reads]: [u64; 2], params: &str) -> Record {
    let counts = format!(
        "checkpoint.num_checkpoints_write={writes} checkpoint.num_checkpoints_read={reads}"
    );
    let params = counts
        .split(' ')
        .chain(params.split_whitespace())
        .map(|p| settings::from_param(p).unwrap());
    let workload =
        Selection { params: params.collect(), ..Selection::of(model) }.resolve().unwrap();
    let storage = StorageOptions { data_dirs: vec!["/simulated".into()], ..Default::default() };
    let plan = Run::new(workload, storage, None, None, false).unwrap();
    let mut job = Job::default();
    let outcome = run::measure(&plan, &mut Site::simulated(store, &plan.storage), &mut job);
    job.conclude(outcome).0
}

#[test]
fn a_checkpoint_takes_its_size_over_the_bandwidth() {
    let store = Simulator::with_bandwidth(1e9);
    let record = simulate(&store, "llama3-8b", [2, 3], "");
    for direction in ["write", "read"] {
        assert_figure(&record, &format!("{direction}_seconds"), BYTES_8B / 1e9);
        assert_figure(&record, &format!("{direction}_bytes_per_second"), 1e9);
    }
    assert_figure(&record, "write_bytes", 2.0 * BYTES_8B);
    assert_figure(&record, "read_bytes", 3.0 * BYTES_8B);
    let ledger = store.ledger();
    assert_eq!((ledger.syncs, ledger.objects.len(), ledger.most_in_flight), (32, 32, 8 * 4));
    // Two writes and three pauses lie before the first read.
    assert_eq!(ledger.opened[0].0, 2 * BYTES_8B as u64 + 15 * SECOND);
    assert!(ledger.opened[32].1.starts_with("llama3-8b/global_epoch1_step1/"));
}

#[test]
fn the_headline_waits_for_the_slowest_rank_and_rank_0_is_shown_apart() {
    // Only fsync takes time, a second for each file. Of the 1T model's stages the last has five
    // files (two blocks, head, norm, optimizer), the first has four, and the others three.
    let store = Simulator { sync_time: SECOND, ..Simulator::default() };
    let record = simulate(&store, "llama3-1t", [1, 0], "checkpoint.transfer_size=1g");
    assert_figure(&record, "write_seconds", 5.0);
    assert_figure(&record, "write_rank0_seconds", 4.0);
    assert_figure(&record, "write_rank0_bytes_per_second", 16_564_174_094_592.0 / 4.0);
    // The second group writes only its optimizer.
    assert_figure(&record, "write_rank_min_seconds", 1.0);
    // Among ranks that write weights too, the first and last stages lag.
    assert_figure(&record, "write_stragglers", 16.0);
    assert_figure(&record, "fsync_seconds", 2072.0 / 1024.0);
    assert_eq!(record.phases[0].metrics.named("slowest_rank"), Some(504.0));
    assert_eq!(record.metrics.named("read_seconds"), None);
}

#[test]
fn a_shifted_rank_reads_anothers_shards() {
    let store = Simulator::with_bandwidth(1e9);
    let record = simulate(&store, "llama3-8b", [1, 1], "checkpoint.recovery_rank_shift=3");
    assert_figure(&record, "read_bytes", BYTES_8B);
    let ledger = store.ledger();
    assert!(ledger.opened[0].1.ends_with("zero_pp_rank_3_mp_rank_0_model_states.pt"));
    assert!(ledger.opened[7].1.ends_with("zero_pp_rank_2_mp_rank_0_model_states.pt"));
}

#[test]
fn a_fault_names_the_file_and_keeps_the_checkpoints_before_it() {
    let file = "step2/zero_pp_rank_5_mp_rank_0_optim_states.pt";
    for (fault, cause) in [
        (Fault::Fails(Operation::Write, Errno::NOSPC), "cannot write"),
        (Fault::Fails(Operation::Sync, Errno::IO), "cannot fsync"),
        (Fault::Fails(Operation::Open, Errno::NOENT), "checkpoint 2 is not whole"),
        (Fault::HasSize(7), "has 7 of its 12,045,637,632 bytes"),
    ] {
        let store =
            Simulator { faults: vec![(file.into(), fault)], ..Simulator::with_bandwidth(1e9) };
        let record = simulate(&store, "llama3-8b", [2, 2], "");
        let error = record.error.clone().unwrap();
        assert!(error.contains(file) && error.contains(cause), "{error}");
        assert_eq!(record.status, Status::Failed);
        assert_figure(&record, "write_seconds", BYTES_8B / 1e9);
    }
}

#[test]
fn pytorchs_write_ends_with_the_commit_and_its_coordinator_is_no_straggler() {
    // The ranks' fsyncs go side by side. That of `.metadata` follows, and then the rename.
    let store = Simulator { sync_time: SECOND, metadata_time: SECOND / 4, ..Simulator::default() };
    let record = simulate(&store, "llama3-8b", [2, 0], "checkpoint.layout=pytorch");
    assert_figure(&record, "write_seconds", 2.25);
    assert_figure(&record, "commit_seconds", 1.25);
    assert_figure(&record, "write_rank_max_seconds", 1.0);
    assert_figure(&record, "write_stragglers", 0.0);
    let ledger = store.ledger();
    assert_eq!((ledger.syncs, ledger.objects.len()), (18, 18));
    assert!(ledger.objects.contains_key("llama3-8b/global_epoch1_step2/.metadata"));
}

#[test]
fn loading_on_four_times_the_ranks_takes_four_times_as_long() {
    let store = Simulator::with_bandwidth(1e9);
    let params = "checkpoint.layout=pytorch model.num_layers=2 checkpoint.num_processes_read=32";
    let record = simulate(&store, "llama3-8b", [1, 1], params);
    // The embedding and the head, and two blocks, in three copies of four bytes.
    let seconds = (2.0 * 128_256.0 * 4096.0 + 2.0 * 218_112_000.0) * 12.0 / 1e9;
    for (name, due) in [("write_seconds", seconds), ("read_seconds", 4.0 * seconds)] {
        let found = record.metrics.named(name).unwrap();
        assert!((found / due - 1.0).abs() < 0.002, "{name} is {found}, not {due}");
    }
    assert_eq!(store.ledger().most_in_flight, 32);
}

#[test]
fn a_checkpoint_with_a_failed_file_is_never_committed() {
    let fault = Fault::Fails(Operation::Sync, Errno::IO);
    let store = Simulator { faults: vec![("__5_0".into(), fault)], ..Simulator::default() };
    let record = simulate(&store, "llama3-8b", [1, 0], "checkpoint.layout=pytorch");
    assert!(record.error.unwrap().contains("__5_0.distcp"));
    assert!(!store.ledger().objects.keys().any(|name| name.contains(".metadata")));
}
