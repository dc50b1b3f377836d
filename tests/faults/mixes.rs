//! A mix whose one member meets a fault. Each workload has its own faults in the other modules.

use crate::scene::{Scene, USERS_FILE, Way, assert_completed};
use crate::workloads::{KVCACHE_CHUNKS, METADATA};
use feedbench_testkit::{Call, Effect, Fault};
use rustix::io::Errno;

const MIX: &str = "mix mix.yaml --data-dir DIR";

fn scene() -> Scene {
    let scene = Scene::new(&METADATA);
    let member = |command: &str| format!("- command: {}\n", command.replace("--data-dir DIR", ""));
    let members = [KVCACHE_CHUNKS.command, METADATA.command].map(member).concat();
    std::fs::write(scene.path("mix.yaml"), members).unwrap();
    scene
}

fn assert_it_runs_and_leaves_nothing(scene: &Scene) {
    assert_completed(&scene.start_other(MIX, &Way::default()).end());
    assert_eq!(scene.files_in(""), [scene.data.join(USERS_FILE)]);
}

#[test]
fn a_members_failed_call_is_named_and_the_mix_can_be_repeated() {
    let scene = scene();
    let mount = scene.serve(Fault::on(Call::Write, "files/d1/f33", Effect::Fail(Errno::NOSPC)));
    let failed = scene.start_other(MIX, &Way::through(mount.path())).end();
    failed.assert_error(1, &["metadata", "files/d1/f33", "No space left on device"]);
    assert_eq!(failed.json["status"], "failed");
    assert_it_runs_and_leaves_nothing(&scene);
}

#[test]
fn a_killed_mixs_files_are_removed_by_the_next() {
    let scene = scene();
    let mount = scene.serve(Fault::on(Call::Write, "files/d1/f33", Effect::Stall));
    let mut running = scene.start_other(MIX, &Way::through(mount.path()));
    assert!(running.wait_for(|_| mount.injector.has_struck()));
    running.kill();
    mount.injector.release();
    running.end();
    drop(mount);
    assert!(scene.files_in("").len() > 1);
    assert_it_runs_and_leaves_nothing(&scene);
}
