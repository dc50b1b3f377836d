//! `quick` takes long, so it meets its faults together, or early.

use crate::kills::{assert_cleaned, kill_in};
use crate::limits::new_owner;
use crate::scene::{Scene, USERS_FILE, Way};
use crate::workloads::QUICK;
use feedbench_testkit::{Call, Cgroup, Disk, Effect, Fault, Mounted};
use rustix::io::Errno;

#[test]
fn an_ordinary_user_in_a_tight_container_gets_an_answer_on_4096_byte_sectors() {
    let scene = Scene::on(Disk::new(320, 4096, &["mkfs.xfs", "-q"]), &QUICK);
    let memory = Cgroup::memory(384);
    let tasks = Cgroup::tasks(64);
    let way = Way { forbids_io_uring: true, ..Way::default() }.within(&memory).within(&tasks);
    let way = way.launched_by("prlimit --nofile=64 --memlock=0").by_user(new_owner(&scene));
    let quick = scene.right(&way);
    assert!(quick.metric("retinanet_max_accelerators") > 0.0);
    assert!(quick.metric("unet3d_max_accelerators") > 0.0);
    assert!(quick.metric("weights_mmap_seconds") > 0.0);
    assert!(quick.metric("weights_streamer_seconds") > 0.0);
    assert!(quick.warns("indicative") && quick.warns("files_shrunk") && !quick.warns("page_cache"));

    let record = serde_json::from_value(quick.json).unwrap();
    let text =
        feedbench_report::terminal::render(&record, feedbench_workloads::description_of(&record));
    let (_, commands) = text.split_once("For figures to decide on:").unwrap();
    let commands = commands.lines().filter_map(|line| line.trim().strip_prefix("feedbench "));
    assert_eq!(commands.clone().count(), 10);
    for words in commands {
        // The help is shown only after the arguments before it have been understood.
        let help = scene.start_other(&format!("{words} --help"), &Way::default()).end();
        assert_eq!(help.code, Some(0), "{words}");
    }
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
