//! Devices whose rate the kernel fixes, so that the right answer is known.

use crate::{feedbench, retinanet};
use feedbench_testkit::{Cgroup, Disk, Feedbench};

/// Half of what RetinaNet needs on a B200.
const HALF_A_B200: f64 = 24.0 * 322_624.0 / 0.04755 / 2.0;
const WRITE_RATE: u64 = 100 << 20;
const UNET3D_DEMAND: f64 = 7.0 * 146_600_628.0 / 0.162;

fn throttled(mib: u64, read_rate: f64, write_rate: Option<u64>) -> (Feedbench, Cgroup, Disk) {
    let mut feedbench = feedbench();
    let disk = Disk::ext4(mib);
    let throttle = Cgroup::throttle(&disk, Some(read_rate as u64), write_rate);
    feedbench.launch_with(throttle.launcher());
    (feedbench, throttle, disk)
}

#[test]
fn a_run_reports_the_throttles_rate_and_the_devices_bytes() {
    let (feedbench, _throttle, disk) = throttled(1024, HALF_A_B200, None);
    feedbench.record(&retinanet("datagen", &disk.mount, 1920));
    for way in ["--engine io-uring", "--engine threads", "--io-mode buffered"] {
        let before = disk.traffic().0;
        let run = feedbench.record(&format!(
            "{} train.epochs=1 reader.read_threads=1 storage.storage_options.prefetch_window=24 {way}",
            retinanet("run", &disk.mount, 1920)
        ));
        run.assert_near("read_bytes_per_second", HALF_A_B200, 0.05);
        run.assert_near("au_percent", 50.0, 0.05);
        run.assert_near("read_bytes", disk.traffic().0 - before, 0.01);
        assert_eq!(run.json["passed"], false);
        assert_eq!(run.json["evidence"][0]["source"], "block_device");
        assert_eq!(run.json["warnings"], serde_json::json!([]));
    }
}

#[test]
fn search_is_right_below_one_accelerator_and_above() {
    for (accelerators_worth, answer) in [(0.5, 0.5), (2.2, 2.0)] {
        let (feedbench, _throttle, disk) =
            throttled(512, accelerators_worth * 2.0 * HALF_A_B200, None);
        feedbench.record(&retinanet("datagen", &disk.mount, 500));
        let search =
            feedbench.record(&format!("{} --duration 4s", retinanet("search", &disk.mount, 500)));
        search.assert_near("max_accelerators", answer, 0.05);
    }
}

#[test]
fn quick_is_right_at_half_of_one_accelerator_and_leaves_nothing() {
    let (feedbench, _throttle, disk) = throttled(8192, HALF_A_B200, Some(WRITE_RATE));
    let quick = feedbench.record(&format!("quick {}", disk.mount));
    quick.assert_near("retinanet_max_accelerators", 0.5, 0.05);
    quick.assert_near("unet3d_max_accelerators", HALF_A_B200 / UNET3D_DEMAND, 0.08);
    quick.assert_near(
        "checkpoint_extrapolated_seconds",
        112_425_623_552.0 / WRITE_RATE as f64,
        0.05,
    );
    // A load lasts two seconds, and the throttle's first burst is up to a tenth of that.
    for load in ["weights_mmap_seconds", "weights_streamer_seconds"] {
        quick.assert_near(load, 141_107_412_992.0 / HALF_A_B200, 0.15);
    }
    // Its first moments only write.
    quick.assert_near("kvcache_read_bytes_per_second", HALF_A_B200, 0.15);
    assert!(quick.metric("kvcache_extrapolated_tokens_per_second") > 0.0);
    let record: feedbench_core::record::Record =
        serde_json::from_value(quick.json.clone()).unwrap();
    let undefined =
        |name: &&str| feedbench_workloads::description_of(&record).metric(name).is_none();
    assert_eq!(record.metrics.names().find(undefined), None, "no workload declares it");
    let causes: Vec<_> = record.limits.iter().map(|limit| limit.cause).collect();
    assert_eq!(causes[..3], [feedbench_core::record::Cause::Bandwidth; 3], "{:?}", record.limits);
    let probed = record.probes.iter().filter_map(|probe| probe.metrics.named("probe_seconds"));
    assert!((1.0..=30.0).contains(&probed.sum::<f64>()));
    assert!(quick.metric("retinanet_dataset_bytes") <= 819.2 * 1_048_576.0);
    assert_eq!(std::fs::read_dir(disk.mount.path()).unwrap().count(), 1, "only lost+found");
}
