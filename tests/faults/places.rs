//! Folders that are full, read-only, foreign, busy or oddly named, and output that nobody reads.

use crate::for_every_workload;
use crate::limits::new_owner;
use crate::scene::{Scene, USERS_FILE, Way, assert_failed};
use crate::workloads::{IO_RUN, IO_SWEEP, TRAINING_CHECKPOINTS, TRAINING_DATAGEN, Workload};
use feedbench_testkit::{Call, Effect, Ended, Fault, Mounted};
use rustix::fs::{FallocateFlags, fallocate};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};

for_every_workload!(
    a_full_disk_can_only_be_read,
    a_read_only_mount_can_only_be_read,
    another_users_folder_can_only_be_read,
    a_second_run_is_refused_unless_both_can_share,
    odd_paths_work,
    a_closed_pipe_is_no_error,
);

fn assert_only_read(scene: &Scene, way: &Way, cause: &str) {
    let before = scene.files_in("");
    let ended = scene.run(way);
    match scene.workload.writes {
        Some(_) => ended.assert_error(2, &[cause]),
        None => scene.assert_right(&ended),
    }
    assert_eq!(scene.files_in(""), before);
}

fn a_full_disk_can_only_be_read(workload: &'static Workload) {
    let scene = Scene::new(workload);
    let elsewhere = Mounted::new(&["-t", "tmpfs", "none"]);
    let ballast = File::create(scene.path("ballast")).unwrap();
    let mut end = 0;
    for step in [1 << 20, 4096] {
        while fallocate(&ballast, FallocateFlags::empty(), end, step).is_ok() {
            end += step;
        }
    }
    let way = Way::default().with(&format!("--results-dir {elsewhere}"));
    assert_only_read(&scene, &way, "not enough space");
    assert_failed(&scene.run(&Way::default()), &["No space left on device"]);
}

fn a_read_only_mount_can_only_be_read(workload: &'static Workload) {
    let scene = Scene::new(workload);
    let mount = Mounted::new(&["-o", "bind,ro", scene.data.to_str().unwrap()]);
    assert_only_read(&scene, &Way::through(mount.path()), "Read-only file system");
}

fn another_users_folder_can_only_be_read(workload: &'static Workload) {
    let scene = Scene::new(workload);
    let way = Way::default().by_user(65_534).with("--results-dir own");
    assert_only_read(&scene, &way, "Permission denied");
    fs::set_permissions(&scene.data, fs::Permissions::from_mode(0o700)).unwrap();
    scene.run(&way).assert_error(2, &["Permission denied"]);
}

fn a_second_run_is_refused_unless_both_can_share(workload: &'static Workload) {
    let scene = Scene::new(workload);
    let (call, path) = match workload.writes {
        Some(path) if !workload.is_raw() => (Call::Write, path),
        _ => (Call::Read, workload.reads.unwrap()),
    };
    // Raw I/O's first reads only try the filesystem.
    let after = if workload.is_raw() { 20 } else { 0 };
    let mount = scene.serve(Fault { after, times: 1, ..Fault::on(call, path, Effect::Stall) });
    let way = Way::through(mount.path());
    let mut first = scene.start(&way);
    assert!(first.wait_for(|_| mount.injector.has_struck()), "{}", first.stderr());
    let busy = |ended: Ended| ended.assert_error(2, &["another feedbench is using"]);
    match workload.maker {
        Some(_) if workload.is(&TRAINING_CHECKPOINTS) => busy(scene.run(&way)),
        Some(maker) => {
            scene.right(&way);
            busy(scene.start_other(maker.command, &way).end());
        }
        // Each has a file of its own.
        None if workload.is(&IO_SWEEP) => drop(scene.right(&way)),
        None if workload.is(&IO_RUN) => {
            busy(scene.run(&way.clone().with("--destroy DIR/target.bin")));
        }
        None => busy(scene.run(&way)),
    }
    if !workload.is_raw() {
        busy(scene.start_other("clean DIR", &way).end());
    }
    mount.injector.release();
    scene.assert_right(&first.end());
}

fn odd_paths_work(workload: &'static Workload) {
    let mut scene = Scene::new(workload);
    // Latin-1, and so no UTF-8.
    let real = scene.path(OsStr::from_bytes(b"donn\xe9es\n d'hier"));
    fs::rename(&scene.data, &real).unwrap();
    scene.data = real;
    let link = scene.path("été 2026 (copie) #1 100%");
    symlink(&scene.data, &link).unwrap();
    let relative = "./été 2026 (copie) #1 100%/../été 2026 (copie) #1 100%/";
    let way = Way::through(relative.as_ref());
    let mut command = scene.command(workload.command, &way);
    command.args(["--results-dir", "résultats d'été", "--result-folder-name", "n° 1"]);
    command.stdout(File::create(scene.path("printed")).unwrap());
    let mut ended = scene.spawn(command).end();
    ended.json =
        serde_json::from_slice(&fs::read(scene.path("résultats d'été/n° 1/result.json")).unwrap())
            .unwrap();
    scene.assert_right(&ended);

    let gone = scene.path("gone");
    symlink("unmounted", &gone).unwrap();
    assert_failed(&scene.run(&Way::through(&gone)), &["No such file or directory"]);
    assert_failed(
        &scene.run(&Way::through(&link.join(USERS_FILE).join("x"))),
        &["Not a directory"],
    );
}

fn a_closed_pipe_is_no_error(workload: &'static Workload) {
    let scene = Scene::new(workload);
    let (_, writer) = std::io::pipe().unwrap();
    let mut command =
        scene.command(workload.command, &Way::default().with("--result-folder-name piped"));
    command.stdout(writer.try_clone().unwrap()).stderr(writer);
    let mut ended = scene.spawn(command).end();
    ended.json =
        serde_json::from_slice(&fs::read(scene.path("results/piped/result.json")).unwrap())
            .unwrap();
    scene.assert_right(&ended);
}

#[test]
fn a_folder_that_cannot_be_listed_is_not_taken_for_empty() {
    let scene = Scene::new(&TRAINING_DATAGEN);
    let own = scene.data.join("retinanet/train/img_40_of_48.jpeg");
    fs::create_dir_all(own.parent().unwrap()).unwrap();
    fs::write(&own, "a photograph").unwrap();
    let mount =
        scene.serve(Fault::on(Call::List, "retinanet", Effect::Fail(rustix::io::Errno::IO)));
    let ended = scene.run(&Way::through(mount.path()));
    assert!(fs::read(own).unwrap() == b"a photograph");
    ended.assert_error(2, &["Input/output error"]);
}

#[test]
fn what_another_users_killed_cache_left_is_no_obstacle() {
    let scene = Scene::new(&crate::workloads::KVCACHE);
    let user = new_owner(&scene);
    crate::kills::kill_in(&scene, Fault::on(Call::Write, ".kv", Effect::Stall));
    fs::set_permissions(&scene.data, fs::Permissions::from_mode(0o777)).unwrap();
    let left = scene.files_in("");
    let run = scene.run(&Way::default().by_user(user).with("--results-dir own"));
    crate::scene::assert_completed(&run);
    assert_eq!(scene.files_in(""), left);
}

#[test]
fn a_marker_that_cannot_be_looked_up_is_not_taken_for_absent() {
    let scene = Scene::new(&crate::workloads::TRAINING_RUN);
    let failure = Effect::Fail(rustix::io::Errno::IO);
    let mount = scene.serve(Fault::on(Call::Lookup, "retinanet/.feedbench.json", failure));
    let ended = scene.start_other("clean DIR", &Way::through(mount.path())).end();
    assert_failed(&ended, &["Input/output error"]);
}
