//! Mounts that lack what a disk has, or misreport it.

use crate::for_every_workload;
use crate::scene::{Scene, USERS_FILE, Way, assert_completed};
use crate::workloads::{CHECKPOINTING, IO_RUN, KVCACHE, TRAINING_DATAGEN, Workload};
use feedbench_testkit::{Behaviour, SlowMount};
use std::fs;
use std::time::Duration;

for_every_workload!(a_mounted_bucket_serves_it_twice_and_is_cleaned, free_inodes_are_not_believed);

fn mounted_bucket(scene: &Scene) -> SlowMount {
    SlowMount::new(&scene.data, Behaviour { writes_once: true, ..Behaviour::default() })
}

fn a_mounted_bucket_serves_it_twice_and_is_cleaned(workload: &'static Workload) {
    let scene = Scene::new(workload);
    let mount = mounted_bucket(&scene);
    let way = Way::through(mount.path());
    if workload.is(&IO_RUN) {
        scene.run(&way).assert_error(2, &["cannot overwrite", "only read"]);
    } else {
        scene.right(&way);
        scene.right(&way);
    }
    assert_completed(&scene.start_other("clean DIR", &way).end());
    assert_eq!(scene.files_in(""), [scene.data.join(USERS_FILE)]);
    assert_eq!(mount.disorderly_writes(), 0);
}

#[test]
fn on_a_mounted_bucket_large_files_are_written_in_order() {
    let scene = Scene::new(&KVCACHE);
    let mount = mounted_bucket(&scene);
    for command in [
        // The tier holds one object at a time, so that its folder is often left without one.
        "kvcache run --data-dir DIR --trials 2 -m deepseek-v3 --trace trace.csv --replay-cycles 1 \
         --trace-speedup 0 --verify --storage-capacity 200k -p cache.transfer_size=16k",
        "checkpointing run -m llama3-8b --data-dir DIR --scale 1e-4 --verify --keep 1 \
         --num-checkpoints-write 3 --num-checkpoints-read 1 \
         -p checkpoint.time_between_checkpoints=0 checkpoint.transfer_size=64k",
        "training datagen -m unet3d --data-dir DIR -p dataset.num_files_train=3 \
         dataset.record_length_bytes=5m dataset.record_length_bytes_stdev=1m",
    ] {
        for mode in ["direct", "buffered"] {
            let way = Way::through(mount.path()).with(&format!("--io-mode {mode}"));
            let run = scene.start_other(command, &way).end();
            assert_completed(&run);
            assert!(run.metric("write_bytes") > 0.0);
            assert_completed(&scene.start_other("clean DIR", &Way::through(mount.path())).end());
        }
    }
    assert_eq!(mount.disorderly_writes(), 0);
}

#[test]
fn on_a_mounted_bucket_datagen_mends_a_short_file() {
    let scene = Scene::new(&TRAINING_DATAGEN);
    scene.right(&Way::default());
    let file = scene.data.join("retinanet/train/img_07_of_48.jpeg");
    fs::File::options().write(true).open(file).unwrap().set_len(10_000).unwrap();
    let mount = mounted_bucket(&scene);
    assert_eq!(scene.right(&Way::through(mount.path())).metric("files_kept"), 47.0);
}

#[test]
fn a_mount_that_cannot_delete_is_refused_before_the_work() {
    for workload in [&TRAINING_DATAGEN, &CHECKPOINTING, &KVCACHE] {
        let scene = Scene::new(workload);
        let behaviour =
            Behaviour { writes_once: true, forbids_deleting: true, ..Behaviour::default() };
        let mount = SlowMount::new(&scene.data, behaviour);
        scene.run(&Way::through(mount.path())).assert_error(2, &["--allow-delete"]);
        // The user's file, the marker and the file that was tried.
        assert_eq!(scene.files_in("").len(), 3);
    }
}

fn free_inodes_are_not_believed(workload: &'static Workload) {
    let scene = Scene::new(workload);
    let behaviour = Behaviour { claims_no_free_inodes: true, ..Behaviour::default() };
    let mount = SlowMount::new(&scene.data, behaviour);
    assert_eq!(rustix::fs::statvfs(mount.path()).unwrap().f_favail, 0);
    scene.right(&Way::through(mount.path()));
}

#[test]
fn a_second_mount_that_remembers_absence_is_waited_for() {
    for workload in [&TRAINING_DATAGEN, &CHECKPOINTING] {
        let scene = Scene::new(workload);
        let absence_ttl = Some(Duration::from_secs(2));
        let [first, second] = [(); 2].map(|()| {
            SlowMount::new(&scene.data, Behaviour { absence_ttl, ..Behaviour::default() })
        });
        let both =
            Way::through(first.path()).with(&format!("--data-dir {}", second.path().display()));
        scene.right(&both);
    }
}

#[test]
fn a_layout_that_renames_says_why_a_mounted_bucket_cannot_hold_it() {
    let scene = Scene::new(&crate::workloads::KVCACHE_CHUNKS);
    let mount = mounted_bucket(&scene);
    let command = crate::workloads::KVCACHE_CHUNKS.command.replace("lmcache", "sglang");
    let ended = scene.start_other(&command, &Way::through(mount.path())).end();
    assert_eq!(ended.code, Some(1));
    assert!(ended.stderr.contains("renames each file"), "{}", ended.stderr);
}
