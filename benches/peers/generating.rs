//! Making and writing data, beside fio.

use crate::rig::{Rig, Target, costed, make_cold, print_ratio, print_turns};
use feedbench_core::payload::{Instructions, Payload};
use feedbench_core::units::{GIB, KIB, MIB, show_size};
use std::time::Instant;

const PAYLOAD_BYTES: u64 = 8 * GIB;

pub fn payload(rig: &Rig) {
    println!(
        "Payload in GiB/s on one core ({}), beside fio's refill_buffers",
        Instructions::best().name()
    );
    for size in [128 * KIB, 2 * MIB, 32 * MIB] {
        let mut buffer = vec![1; size as usize];
        let ours = || {
            let payload = Payload::new(1, 2);
            let began = Instant::now();
            for offset in (0..PAYLOAD_BYTES).step_by(size as usize) {
                payload.fill(offset, std::hint::black_box(&mut buffer));
            }
            (PAYLOAD_BYTES / GIB) as f64 / began.elapsed().as_secs_f64()
        };
        let peer = || {
            let report = rig.fio(&format!(
                "--ioengine=null --rw=write --refill_buffers --size={PAYLOAD_BYTES} --bs={size}"
            ));
            report["write"]["bw_bytes"].as_f64().unwrap() / GIB as f64
        };
        print_ratio(
            &show_size(size as f64),
            rig.in_turns(ours, peer).into_iter(),
            Target::AtLeast(1.5),
        );
    }
}

/// Both sides write as many fresh bytes, directly, with 32 requests of up to 2 MiB in flight.
pub fn datagen(rig: &Rig) {
    for (model, files) in [("unet3d", 32), ("retinanet", 12_000)] {
        let datagen = format!(
            "training datagen -m {model} --data-dir data --num-processes 32 --params dataset.num_files_train={files}"
        );
        let bytes = rig.feedbench.record(&format!("{datagen} --dry-run")).metric("bytes") as u64;
        let ours = || {
            make_cold();
            let turn = costed(|| rig.feedbench.record(&datagen).metric("write_bytes_per_second"));
            rig.feedbench.record("clean data");
            turn
        };
        let peer = || {
            make_cold();
            let job = format!(
                "--filename=fio.dat --size={bytes} --rw=write --bs=2m --direct=1 --ioengine=io_uring \
                 --iodepth=32 --refill_buffers --end_fsync=1"
            );
            let turn = costed(|| rig.fio(&job)["write"]["bw_bytes"].as_f64().unwrap());
            std::fs::remove_file(rig.feedbench.path("fio.dat")).unwrap();
            turn
        };
        let title =
            format!("datagen of {files} {model} files, beside fio's sequential write of one file");
        print_turns(&title, &rig.in_turns(ours, peer), Target::AtLeast(0.95), Target::None);
    }
}
