//! SIGKILL at seeded moments, and then the same command again or `clean`.

use crate::scene::{Scene, USERS_FILE, USERS_TEXT, Way, assert_completed};
use crate::server::{count_calls, moments};
use crate::workloads::Workload;
use crate::{draws, for_every_workload};
use feedbench_testkit::{Effect, Fault};
use std::fs;
use std::path::PathBuf;
use std::time::Instant;

for_every_workload!(killed_at_any_time_it_resumes, killed_in_any_call_it_resumes_or_is_cleaned);

fn killed_at_any_time_it_resumes(workload: &'static Workload) {
    let scene = Scene::new(workload);
    let began = Instant::now();
    let whole = scene.run(&Way::default());
    let length = began.elapsed();
    scene.assert_right(&whole);
    for thousandths in draws(workload.command, 3, 1000) {
        scene.reset();
        let mut running = scene.start(&Way::default());
        std::thread::sleep(length * thousandths as u32 / 1000);
        running.kill();
        running.end();
        scene.right(&Way::default());
    }
}

/// The server carries the call out, and the process never hears of it. False if it is not made.
fn kill_if_in(scene: &Scene, fault: Fault) -> bool {
    scene.reset();
    let mount = scene.serve(fault);
    let mut running = scene.start(&Way::through(mount.path()));
    let has_struck = running.wait_for(|_| mount.injector.has_struck());
    running.kill();
    mount.injector.release();
    running.end();
    has_struck
}

pub fn kill_in(scene: &Scene, fault: Fault) {
    assert!(kill_if_in(scene, fault), "the call was never made");
}

/// With a user's file in every folder, `clean` must leave those and no others.
pub fn assert_cleaned(scene: &Scene) {
    let entries = walkdir::WalkDir::new(&scene.data).into_iter().map(Result::unwrap);
    let folders = entries.filter(|entry| entry.file_type().is_dir());
    let mut planted: Vec<PathBuf> = folders.map(|folder| folder.path().join(USERS_FILE)).collect();
    planted.sort();
    planted.iter().for_each(|path| fs::write(path, USERS_TEXT).unwrap());
    let is_unmarked = |path: &PathBuf| {
        let marker = path.with_file_name(".feedbench.json").metadata();
        marker.is_ok_and(|marker| marker.len() == 0)
    };
    // A folder whose marker is still empty holds nothing else, unless a user has added it.
    for path in planted.extract_if(.., |path| is_unmarked(path)) {
        fs::remove_file(path).unwrap();
    }
    assert_completed(&scene.start_other("clean DIR", &Way::default()).end());
    assert_eq!(scene.files_in(""), planted);
}

fn killed_in_any_call_it_resumes_or_is_cleaned(workload: &'static Workload) {
    let scene = Scene::new(workload);
    for moment in moments(workload, count_calls(&scene), "kill") {
        eprintln!("at call {moment}");
        let stall = Fault::from_call(moment, Effect::Stall);
        // The number of calls varies from run to run, so the last may not be reached.
        kill_if_in(&scene, stall);
        if workload.is_raw() {
            // This server can neither make a file without a name nor mark one. So the file may
            // stay, half filled, for the user to remove.
            scene.reset();
        }
        scene.right(&Way::default());
        if workload.writes.is_some() && !workload.is_raw() {
            kill_if_in(&scene, stall);
            assert_cleaned(&scene);
        }
    }
}

mod before_the_marker_is_written {
    use super::*;
    use crate::workloads::{CHECKPOINTING, KVCACHE, TRAINING_DATAGEN};
    use feedbench_testkit::Call;

    #[test]
    fn it_resumes_or_is_cleaned() {
        let stall = Fault::on(Call::Create, ".feedbench.json", Effect::Stall);
        for workload in [&TRAINING_DATAGEN, &CHECKPOINTING, &KVCACHE] {
            let scene = Scene::new(workload);
            kill_in(&scene, stall);
            scene.right(&Way::default());
            kill_in(&scene, stall);
            assert_cleaned(&scene);
        }
    }
}

#[test]
fn a_trial_file_that_a_kill_left_is_no_part_of_the_dataset() {
    use feedbench_testkit::Call;
    let scene = Scene::new(&crate::workloads::DATASET_GENERATE);
    kill_in(&scene, Fault::on(Call::Write, ".feedbench-probe-", Effect::Stall));
    scene.right(&Way::default());
}

#[test]
fn a_raw_file_that_was_killed_while_it_was_filled_is_made_again() {
    use feedbench_testkit::Cgroup;
    let scene = Scene::new(&crate::workloads::IO_RUN);
    rustix::fs::syncfs(fs::File::open(&scene.data).unwrap()).unwrap();
    let slow = Cgroup::throttle(&scene.disk, None, Some(2 << 20));
    let before = scene.disk.traffic();
    let mut running = scene.start(&Way::default().within(&slow));
    assert!(running.wait_for(|_| scene.disk.traffic().1 - before.1 >= 500_000.0));
    running.kill();
    running.end();
    scene.right(&Way::default());
}
