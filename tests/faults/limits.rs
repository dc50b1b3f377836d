//! What a container or a site allows a process: descriptors, threads, locked memory, io_uring.

use crate::for_every_workload;
use crate::scene::{Scene, Way, assert_failed};
use crate::workloads::{
    DATASET_LOAD, TRAINING_CHECKPOINTS, TRAINING_DATAGEN, TRAINING_RUN, VECTORDB_DATAGEN,
    WEIGHTS_MAPPED, Workload,
};
use feedbench_testkit::{Cgroup, Ended, run_tool};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

for_every_workload!(
    few_descriptors_are_named_or_suffice,
    few_threads_are_named_or_suffice,
    a_user_with_little_locked_memory_gets_a_result,
    half_a_processor_suffices,
    without_io_uring_only_asking_for_it_fails,
    a_limit_on_file_sizes_is_named,
);

/// Gives the scene to a user that no other test has: locked memory is counted by user.
pub fn new_owner(scene: &Scene) -> u32 {
    static MADE: AtomicU32 = AtomicU32::new(0);
    let user =
        1_000_000 + std::process::id() % 100_000 * 1000 + MADE.fetch_add(1, Ordering::Relaxed);
    run_tool(Command::new("chown").args(["-R", &user.to_string()]).arg(scene.path("")));
    user
}

/// The least limit must fail and the last suffice. Each failure on the way must name the limit.
fn climb(scene: &Scene, limits: &[u64], cause: &str, run: impl Fn(u64) -> Ended) -> Ended {
    // The reads and the checkpoints' writes each get half of the limit.
    let twice =
        limits.last().map(|last| 2 * last).filter(|_| scene.workload.is(&TRAINING_CHECKPOINTS));
    let limits: Vec<u64> = limits.iter().copied().chain(twice).collect();
    for (place, &limit) in limits.iter().enumerate() {
        scene.reset();
        let ended = run(limit);
        if place > 0 && ended.code == Some(0) || place == limits.len() - 1 {
            scene.assert_right(&ended);
            return ended;
        }
        assert_failed(&ended, &[cause]);
    }
    unreachable!()
}

fn few_descriptors_are_named_or_suffice(workload: &'static Workload) {
    let scene = Scene::new(workload);
    let enough = climb(&scene, &[4, 5, 6, 8, 12, 16, 26, 32, 40], "open files", |limit| {
        scene.run(&Way::default().launched_by(&format!("prlimit --nofile={limit}")))
    });
    if [&TRAINING_DATAGEN, &TRAINING_RUN, &DATASET_LOAD].iter().any(|many| workload.is(many)) {
        assert!(enough.warns("concurrency_cut"));
    }
}

fn few_threads_are_named_or_suffice(workload: &'static Workload) {
    let scene = Scene::new(workload);
    for engine in workload.engines {
        climb(&scene, &[1, 2, 3, 4, 6, 12, 26, 32, 48], "limit of threads", |limit| {
            let group = Cgroup::tasks(limit);
            scene.run(&Way::default().within(&group).with(engine))
        });
    }
}

fn a_user_with_little_locked_memory_gets_a_result(workload: &'static Workload) {
    let scene = Scene::new(workload);
    for bytes in [0, 64 << 10, 8 << 20] {
        scene.reset();
        let limited = Way::default().launched_by(&format!("prlimit --memlock={bytes}"));
        scene.right(&limited.by_user(new_owner(&scene)));
    }
}

fn half_a_processor_suffices(workload: &'static Workload) {
    let scene = Scene::new(workload);
    let quota = Cgroup::cpu(50);
    let run = scene.right(&Way::default().within(&quota));
    assert_eq!(run.json["hosts"][0]["usable_cpus"], 1);
}

fn without_io_uring_only_asking_for_it_fails(workload: &'static Workload) {
    let scene = Scene::new(workload);
    let way = Way { forbids_io_uring: true, ..Way::default() };
    let asked = scene.run(&way.clone().with(workload.engines[1]));
    let plain = workload.engines[0].replace("auto", "threads");
    asked.assert_error(2, &["io_uring is unavailable", "seccomp", &plain]);
    let run = scene.right(&way);
    // That one builds with plain calls, and so has no engine.
    if !workload.is(&VECTORDB_DATAGEN) {
        let name = match workload.is(&WEIGHTS_MAPPED) {
            true => "blocking",
            false => plain.rsplit(' ').next().unwrap(),
        };
        assert_eq!(run.json["hosts"][0]["engine"]["name"], name);
    }
}

fn a_limit_on_file_sizes_is_named(workload: &'static Workload) {
    let scene = Scene::new(workload);
    // The report is larger, and so is some file of each workload that writes.
    let ended = scene.run(&Way::default().launched_by("prlimit --fsize=16384"));
    assert!(matches!(ended.code, Some(1 | 2)), "{:?}: {}", ended.code, ended.stderr);
    assert!(ended.stderr.contains("File too large"), "{}", ended.stderr);
}

#[test]
fn results_are_read_without_a_second_thread() {
    let scene = Scene::new(&TRAINING_RUN);
    let alone = Cgroup::tasks(1);
    scene.right(&Way::default());
    let compared =
        scene.start_other("compare results results", &Way::default().within(&alone)).end();
    assert_eq!(compared.json["figures"][0]["sides"][1]["ratio"], 1.0, "{}", compared.stderr);
}

#[test]
fn a_workflow_names_the_limit_of_threads() {
    let scene = Scene::new(&TRAINING_DATAGEN);
    let steps = "doc: One step.\nsteps:\n- name: one\n  run: exit {{ 1 - 1 }}\n";
    std::fs::write(scene.path("task.yaml"), steps).unwrap();
    let run = |limit| {
        let group = Cgroup::tasks(limit);
        scene.start_other("workflow run task.yaml", &Way::default().within(&group)).end()
    };
    assert_failed(&run(1), &["limit of threads"]);
    for limit in 2..8 {
        assert!(matches!(run(limit).code, Some(0..=2)));
    }
    crate::scene::assert_completed(&run(32));
}
