//! `metadata run` on the simulated store, against figures worked out by hand.

use super::plan::{Run, Shape};
use super::run;
use super::tree::Tree;
use crate::testing::assert_figure;
use feedbench_core::clock::MILLISECOND;
use feedbench_core::record::{Record, Status};
use feedbench_harness::Job;
use feedbench_harness::site::Site;
use feedbench_io::Operation;
use feedbench_io::simulated::{Errno, Fault, Simulator};
use feedbench_plan::{IoMode, StorageOptions};

const TREE: Tree =
    Tree { shape: Shape { files: 120, file_bytes: 0, depth: 2, branching: 2 }, seed: 1 };

fn store() -> Simulator {
    Simulator { open_time: 2 * MILLISECOND, metadata_time: 5 * MILLISECOND, ..Simulator::default() }
}

fn simulate(store: &Simulator, tree: Tree) -> Record {
    let storage = StorageOptions { data_dirs: vec!["/simulated".into()], ..Default::default() };
    let storage = storage.resolve(IoMode::Buffered).unwrap();
    let plan = Run { shape: tree.shape, concurrency: 4, drop_caches: false, storage };
    let mut job = Job::default();
    let outcome = run::measure(&plan, tree, &Site::simulated(store, &plan.storage), &mut job);
    job.conclude(outcome).0
}

#[test]
fn a_rate_is_the_operations_in_flight_over_the_time_of_one() {
    let store = store();
    let record = simulate(&store, TREE);
    for name in ["creates", "opens"] {
        assert_figure(&record, &format!("{name}_per_second"), 4.0 / 0.002);
    }
    for name in ["stats", "renames", "deletes"] {
        assert_figure(&record, &format!("{name}_per_second"), 4.0 / 0.005);
    }
    // The four folders are listed at once.
    assert_figure(&record, "listed_per_second", 120.0 / 0.005);
    assert!((record.metrics.named("stat_latency_p99_seconds").unwrap() - 0.005).abs() < 0.000_05);
    let ledger = store.ledger();
    assert_eq!((ledger.opened.len(), ledger.objects.len(), ledger.most_in_flight), (120, 0, 4));
}

#[test]
fn small_files_are_written_whole() {
    let store = store();
    let record = simulate(&store, Tree { shape: Shape { file_bytes: 3901, ..TREE.shape }, ..TREE });
    assert_figure(&record, "write_bytes", 120.0 * 3901.0);
    assert_eq!(store.ledger().written_bytes, 120 * 3901);
}

#[test]
fn a_failure_names_its_file_and_keeps_the_phases_before_it() {
    for (fault, error, phases) in [
        (Fault::Fails(Operation::Rename, Errno::IO), "cannot rename", 4),
        (Fault::HasSize(9), "shows 9 bytes, and 0 were written", 1),
    ] {
        let record = simulate(&Simulator { faults: vec![("f77".into(), fault)], ..store() }, TREE);
        assert_eq!(record.status, Status::Failed);
        let message = record.error.unwrap();
        assert!(message.contains(error) && message.contains("files/d1/d0/f77"), "{message}");
        assert_eq!(record.phases.iter().filter(|phase| phase.counted).count(), phases);
    }
}

#[test]
fn only_the_trees_own_names_may_be_deleted() {
    for name in ["files", "files/d1", "files/d1/d0", "files/d1/d0/f77", "files/d1/d0/r77"] {
        assert!(TREE.expected_at(name).is_some(), "{name}");
    }
    for name in [
        "notes",
        "files/d2",
        "files/d01",
        "files/d1/d0/d0",
        "files/f77",
        "files/d0/d0/f77",
        "files/d1/d0/f077",
        "files/d1/d0/f121",
        "files/d1/d0/f77.txt",
    ] {
        assert!(TREE.expected_at(name).is_none(), "{name}");
    }
}
