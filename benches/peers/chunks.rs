//! The KV cache in the engines' layouts: sizing, the cost of a chunk, and writes beside fio.

use crate::rig::{Rig, Target, costed, make_cold, print_figure, print_turns, warm_memory};
use feedbench_core::units::GIB;
use feedbench_testkit::Ended;
use std::fs::{self, File};
use std::io::{BufWriter, Write};

/// Mooncake's conversations have 24 blocks on average, of which 9 are hits.
pub fn write_trace(rig: &Rig, requests: u64, shared: u64, own: u64) {
    let mut file = BufWriter::new(File::create(rig.feedbench.path("trace")).unwrap());
    for request in 0..requests {
        let prefix = (0..shared).map(|block| request / 50 * shared + block);
        let hashes: Vec<u64> = prefix.chain((0..own).map(|block| request * own + block)).collect();
        let tokens = 512 * hashes.len();
        writeln!(
            file,
            r#"{{"timestamp": {request}, "input_length": {tokens}, "output_length": 1, "hash_ids": {hashes:?}}}"#
        )
        .unwrap();
    }
}

fn without_storage(rig: &Rig) {
    const LOAD: &str = "--layout lmcache --trace trace --chunk-tokens 512";
    write_trace(rig, 1_000_000, 9, 15);
    println!("KV cache chunks: a million requests of 24 chunks");
    let size = rig.feedbench.record(&format!("kvcache datasize {LOAD}"));
    let seconds = size.json["elapsed_seconds"].as_f64().unwrap();
    print_figure("datasize, s", seconds, Target::AtMost(5.0));

    let run = |requests| {
        write_trace(rig, requests, 9, 15);
        let flags = "--data-dir null:// --cpus 1 --trace-speedup 0 --no-diagnose";
        rig.feedbench.record(&format!("kvcache run {LOAD} {flags}"))
    };
    let [small, large] = [1000, 200_000].map(run);
    println!("null://, KV cache chunks, one core");
    let chunks = 24.0 * large.metric("requests_per_second");
    print_figure("thousands of chunks a second", chunks / 1e3, Target::AtLeast(200.0));
    let memory = |run: &Ended| run.json["client"]["peak_rss_bytes"].as_f64().unwrap();
    let stored = large.metric("chunks_written") - small.metric("chunks_written");
    let each = (memory(&large) - memory(&small)) / stored;
    print_figure("bytes for a stored chunk", each, Target::AtMost(64.0));
}

/// Both write 2 GiB of new files, until all of it has reached the disk. Neither flushes its cache.
fn beside_fio(rig: &Rig) {
    write_trace(rig, 8, 0, 4);
    fs::create_dir(rig.feedbench.path("fio")).unwrap();
    for (layout, threads, mib, mode) in [
        ("lmcache", 4, 32, "--sync_file_range=wait_before,write,wait_after:1"),
        ("vllm", 16, 8, "--direct=1"),
    ] {
        let prepare = || {
            make_cold();
            warm_memory(4 * GIB);
        };
        let ours = || {
            prepare();
            let flags = "--data-dir data --trace trace --trace-speedup 0 --no-diagnose";
            let command = format!("kvcache run --layout {layout} {flags}");
            costed(|| rig.feedbench.record(&command).metric("write_bytes_per_second"))
        };
        let peer = || {
            prepare();
            let files = 2048 / mib / threads;
            let options = format!(
                "--directory=fio --rw=write --bs={mib}m --filesize={mib}m --nrfiles={files} \
                 --numjobs={threads} --thread --ioengine=psync --file_service_type=sequential \
                 --openfiles=1 --create_on_open=1 --fallocate=none --refill_buffers --unlink=1 \
                 --group_reporting {mode}"
            );
            costed(|| rig.fio(&options)["write"]["bw_bytes"].as_f64().unwrap())
        };
        let title = format!("KV cache chunks, {layout}, files of {mib} MiB written beside fio");
        print_turns(&title, &rig.in_turns(ours, peer), Target::AtLeast(0.95), Target::None);
    }
}

pub fn all(rig: &Rig) {
    without_storage(rig);
    beside_fio(rig);
}
