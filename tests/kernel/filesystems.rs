//! Filesystems and users that differ from the developer's.

use crate::{feedbench, feedbench_as_nobody, retinanet};
use feedbench_testkit::{Disk, Mounted};
use rustix::process::Signal;
use std::fs;
use std::os::unix::fs::PermissionsExt;

const BRIEFLY: &str = "train.epochs=1 train.computation_time=1ms";

#[test]
fn unaligned_files_verify_on_4096_byte_sectors() {
    let feedbench = feedbench();
    let disk = Disk::new(512, 4096, &["mkfs.ext4", "-q"]);
    feedbench.record(&retinanet("datagen", &disk.mount, 48));
    let run =
        feedbench.record(&format!("{} {BRIEFLY} --verify", retinanet("run", &disk.mount, 48)));
    assert_eq!(run.metric("read_bytes"), 48.0 * 322_624.0);
}

#[test]
fn an_interrupted_quick_removes_its_data() {
    let disk = Disk::ext4(1024);
    let entries = || fs::read_dir(disk.mount.path()).unwrap().count();
    let ended =
        feedbench().signal_when(&format!("quick {}", disk.mount), Signal::INT, || entries() > 1);
    assert_eq!((ended.code, entries()), (Some(130), 1));
}

#[test]
fn reads_from_the_page_cache_are_caught_and_earn_no_pass() {
    let feedbench = feedbench();
    let disk = Disk::ext4(256);
    feedbench.record(&retinanet("datagen", &disk.mount, 480));
    let run = format!(
        "{} {BRIEFLY} metric.au=0.001 reader.read_threads=1 storage.storage_options.prefetch_window=0 \
         --io-mode buffered",
        retinanet("run", &disk.mount, 480)
    );
    for entry in fs::read_dir(disk.mount.path().join("retinanet/train")).unwrap() {
        fs::read(entry.unwrap().path()).unwrap();
    }
    let cached = feedbench.record(&run);
    assert!(cached.warns("page_cache") && cached.json["passed"].is_null());
    // That run evicted what it read.
    let cold = feedbench.record(&run);
    assert!(!cold.warns("page_cache") && cold.json["passed"] == true);
}

#[test]
fn space_and_inodes_are_checked_first() {
    let feedbench = feedbench();
    let disk = Disk::new(64, 512, &["mkfs.ext4", "-q", "-N", "64"]);
    feedbench
        .run(&retinanet("datagen", &disk.mount, 1000))
        .assert_error(2, &["not enough space", "308 MiB"]);
    feedbench.run(&retinanet("datagen", &disk.mount, 100)).assert_error(2, &["not enough inodes"]);
    feedbench.run(&format!("quick {}", disk.mount)).assert_error(2, &["not enough space"]);
    assert!(!disk.mount.path().join("retinanet").exists());
}

#[test]
fn a_filesystem_without_direct_io_needs_buffered_mode_and_memory_is_called_out() {
    let feedbench = feedbench();
    let mount = Mounted::new(&["-t", "ramfs", "none"]);
    let datagen = retinanet("datagen", &mount, 48);
    for command in [&datagen, &format!("quick {mount}")] {
        feedbench.run(command).assert_error(2, &["ramfs", "no direct I/O", "--io-mode buffered"]);
        assert_eq!(fs::read_dir(mount.path()).unwrap().count(), 0);
    }
    feedbench.record(&format!("{datagen} --io-mode buffered"));
    let run =
        feedbench.record(&format!("{} {BRIEFLY} --io-mode buffered", retinanet("run", &mount, 48)));
    assert!(run.warns("memory_filesystem"));
    assert!(feedbench.run(&format!("doctor {mount}")).stdout.contains("Give --io-mode buffered"));
}

#[test]
fn a_user_without_permission_is_told_so() {
    let disk = Disk::ext4(128);
    let (nobody, copy) = feedbench_as_nobody();
    let results = format!("--results-dir {}/results", copy.path().display());
    feedbench().record(&retinanet("datagen", &disk.mount, 48));
    let run = format!("{} {BRIEFLY} {results}", retinanet("run", &disk.mount, 48));
    nobody.record(&run);

    let closed = disk.mount.path().join("retinanet/train/img_30_of_48.jpeg");
    fs::set_permissions(closed, fs::Permissions::from_mode(0o600)).unwrap();
    nobody.run(&run).assert_error(1, &["img_30_of_48.jpeg", "Permission denied"]);
    let datagen = retinanet("datagen", format!("{}/retinanet/valid", disk.mount), 48);
    nobody.run(&format!("{datagen} {results}")).assert_error(2, &["Permission denied"]);
}
