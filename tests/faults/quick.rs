//! `quick` takes long, so it meets its faults together, or early.

use crate::kills::{assert_cleaned, kill_in};
use crate::limits::new_owner;
use crate::scene::{Scene, USERS_FILE, Way};
use crate::workloads::QUICK;
use feedbench_testkit::{Call, Cgroup, Effect, Fault, Mounted};
use rustix::io::Errno;

#[test]
fn a_tight_container_suffices() {
    let scene = Scene::new(&QUICK);
    let memory = Cgroup::memory(384);
    let tasks = Cgroup::tasks(64);
    let way = Way { forbids_io_uring: true, ..Way::default() }.within(&memory).within(&tasks);
    scene.right(&way.launched_by("prlimit --nofile=64 --memlock=0").by_user(new_owner(&scene)));
}

#[test]
fn storage_that_cannot_be_written_is_named_and_left_empty() {
    let scene = Scene::new(&QUICK);
    let mount = scene.serve(Fault::on(Call::Write, "img_", Effect::Fail(Errno::DQUOT)));
    scene.run(&Way::through(mount.path())).assert_error(1, &["img_", "Disk quota exceeded"]);
    let read_only = Mounted::new(&["-o", "bind,ro", scene.data.to_str().unwrap()]);
    scene.run(&Way::through(read_only.path())).assert_error(2, &["Read-only file system"]);
    assert_eq!(scene.files_in(""), [scene.data.join(USERS_FILE)]);
}

#[test]
fn what_a_kill_leaves_is_cleaned() {
    let scene = Scene::new(&QUICK);
    kill_in(&scene, Fault { after: 10, ..Fault::on(Call::Write, "img_", Effect::Stall) });
    assert!(scene.files_in("").len() > 2);
    assert_cleaned(&scene);
}
