//! A container's limit on memory. To be killed for it is never right.

use crate::for_every_workload;
use crate::scene::{Scene, Way, assert_completed};
use crate::workloads::{DATASET_LOAD, KVCACHE, TRAINING_RUN, VECTORDB_DATAGEN, Workload};
use feedbench_testkit::{Behaviour, Cgroup, Mounted, SlowMount, run_tool};
use std::process::Command;
use std::time::Duration;

for_every_workload!(a_small_container_suffices, a_crowded_container_is_not_overfilled);

fn a_small_container_suffices(workload: &'static Workload) {
    let scene = Scene::new(workload);
    let limit = Cgroup::memory(256);
    scene.right(&Way::default().within(&limit));
}

fn a_crowded_container_is_not_overfilled(workload: &'static Workload) {
    let scene = Scene::new(workload);
    let limit = Cgroup::memory(256);
    let neighbour = Mounted::new(&["-t", "tmpfs", "none"]);
    let [shell, joining @ ..] = limit.launcher();
    let mut take = Command::new(shell);
    run_tool(
        take.args(joining).args(["fallocate", "-l", "192M"]).arg(neighbour.path().join("file")),
    );
    let ended = scene.run(&Way::default().within(&limit));
    match workload.is(&VECTORDB_DATAGEN) {
        true => ended.assert_error(2, &["the build would take", "of memory is available"]),
        false => scene.assert_right(&ended),
    }
}

/// Down from what cannot fit, each size is refused with `cause` until one works.
fn descend(scene: &Scene, cause: &str, command: impl Fn(u64) -> String) {
    let limit = Cgroup::memory(128);
    for mib in (48..=128).rev().step_by(4) {
        let ended = scene.start_other(&command(mib), &Way::default().within(&limit)).end();
        if mib < 128 && ended.code == Some(0) {
            return assert_completed(&ended);
        }
        ended.assert_error(2, &[cause]);
    }
    panic!("even 48 MiB of 128 were refused");
}

#[test]
fn the_largest_memory_tier_that_is_accepted_fits() {
    descend(&Scene::new(&KVCACHE), "--cpu-mem-gb", |mib| {
        format!("{} --cpu-mem-gb {}", KVCACHE.command, mib as f64 / 1024.0)
    });
}

#[test]
fn the_largest_batch_that_is_accepted_fits_for_one_back_end_after_another() {
    descend(&Scene::new(&DATASET_LOAD), "--batch-size", |mib| {
        let files = (mib << 20) / 20_480;
        format!(
            "{} --backend io-uring,posix --batches 1 --batch-size {files}",
            DATASET_LOAD.command
        )
    });
}

#[test]
fn the_most_buffer_memory_that_is_accepted_fits() {
    descend(&Scene::new(&TRAINING_RUN), "--buffer-memory", |mib| {
        format!("{} reader.files_in_flight=512 --buffer-memory {mib}m", TRAINING_RUN.command)
    });
}

#[test]
fn the_threads_for_many_small_files_fit() {
    let scene = Scene::new(&KVCACHE);
    let shape = "-m retinanet --data-dir DIR --params dataset.num_files_train=3072 dataset.record_length_bytes=1000";
    assert_completed(
        &scene.start_other(&format!("training datagen {shape}"), &Way::default()).end(),
    );
    let behaviour = Behaviour { latency: Duration::from_millis(100), ..Behaviour::default() };
    let mount = SlowMount::new(&scene.data, behaviour);
    let limit = Cgroup::memory(64);
    let command = format!(
        "training run {shape} train.epochs=1 train.computation_time=0 reader.files_in_flight=384"
    );
    let run = scene.start_other(&command, &Way::through(mount.path()).within(&limit)).end();
    assert_completed(&run);
    assert!(run.warns("concurrency_cut") && run.metric("files_read") == 3072.0);
}
