//! `dataset load`'s back ends beside its own `posix` baseline, and beside the device's limit.

use crate::rig::{Rig, Target, make_cold, print_figure, print_ratio};
use feedbench_core::units::MIB;
use feedbench_testkit::Disk;

/// Files a second, CPU-seconds for each, and bytes a second.
fn load(rig: &Rig, disk: &Disk, backend: &str) -> [f64; 3] {
    let command = format!(
        "dataset load --data-dir {}/imagenetish --drop-caches --backend {backend}",
        disk.mount
    );
    let run = rig.feedbench.record(&command);
    ["files_per_second", "cpu_seconds_per_file", "read_bytes_per_second"]
        .map(|name| run.metric(name))
}

pub fn back_ends(rig: &Rig) {
    let disk = Disk::direct(&rig.feedbench.path("image"), 5120, &["mkfs.xfs", "-q", "-mreflink=0"]);
    rig.feedbench.record(&format!(
        "dataset generate --preset imagenetish --scale 0.025 --data-dir {}",
        disk.mount
    ));
    for (backend, rate, cpu) in [
        ("io-uring", Target::AtLeast(3.0), Target::None),
        ("extent", Target::None, Target::AtMost(0.5)),
    ] {
        let turns = rig.in_turns(|| load(rig, &disk, backend), || load(rig, &disk, "posix"));
        println!(
            "{backend} beside posix: a fortieth of imagenetish, cold, on XFS on a loop device"
        );
        print_ratio("files/s", turns.iter().map(|(a, b)| (a[0], b[0])), rate);
        print_ratio("CPU µs a file", turns.iter().map(|(a, b)| (a[1] * 1e6, b[1] * 1e6)), cpu);
    }
    // A file, since the image's holes would flatter reads of the whole device.
    let file = format!("{}/peer.bin", disk.mount);
    rig.feedbench.record(&format!("device fill {file} --size 1g"));
    let fio = || {
        make_cold();
        let job = rig.fio(&format!(
            "--filename={file} --readonly --direct=1 --ioengine=io_uring --fixedbufs --registerfiles --rw=randread \
            --bs=112k --iodepth=128 --iodepth_batch_submit=128 --iodepth_batch_complete_max=128 --loops=3"
        ));
        job["read"]["bw_bytes"].as_f64().unwrap()
    };
    let turns = rig.in_turns(|| load(rig, &disk, "io-uring")[2], fio);
    println!("io-uring beside fio's random reads of that size, from one file there");
    print_ratio("MiB/s", turns.iter().map(|(a, b)| (a / MIB as f64, b / MIB as f64)), Target::None);
}

/// imagenetish's names, with files of one small block each.
pub fn index(rig: &Rig) {
    let disk = Disk::direct(
        &rig.feedbench.path("image"),
        4096,
        &["mkfs.xfs", "-q", "-bsize=1024", "-imaxpct=50"],
    );
    let shape =
        "nclasses=1000\nnfiles_min=1000\nnfiles_max=1400\nfilesize_min=1000\nfilesize_max=1000";
    std::fs::write(rig.feedbench.path("sets.toml"), format!("[datasets.imagenetish]\n{shape}"))
        .unwrap();
    rig.feedbench.record(&format!(
        "dataset generate -c sets.toml --io-mode buffered --data-dir {}",
        disk.mount
    ));
    for backend in ["io-uring", "extent"] {
        make_cold();
        let load = format!(
            "dataset load --data-dir {}/imagenetish --batches 1 --backend {backend}",
            disk.mount
        );
        let run = rig.feedbench.record(&load);
        let [peak, buffers] = ["/client/peak_rss_bytes", "/hosts/0/engine/buffer_bytes"]
            .map(|path| run.json.pointer(path).unwrap().as_f64().unwrap());
        println!("the index of {} files, for {backend}", run.metric("dataset_files"));
        print_figure("MiB but buffers", (peak - buffers) / MIB as f64, Target::AtMost(128.0));
        print_figure("seconds, cold", run.metric("index_seconds"), Target::None);
    }
}
