//! The loader `direct` beside fio and the fastest real loaders, and the memory of many tensors.

use crate::rig::{
    Rig, Target, Turn, costed, make_cold, print_figure, print_turns, warm_memory, warmable,
};
use feedbench_core::stats;
use feedbench_core::units::{GIB, MIB};
use feedbench_testkit::{Ended, run_tool};
use std::path::{Path, PathBuf};
use std::process::Command;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const WARM_BYTES: u64 = 8 * GIB;
pub const FOLDER: &str = "weights-llama3-8b";

/// What a real loader measured of itself, without Python's start and imports.
pub struct RealLoad {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub tensor_bytes: f64,
}

/// The launcher is a command that runs its arguments.
pub fn real_load(
    launcher: &[String],
    loader: &str,
    model: &Path,
    ranks: u64,
    warm_bytes: u64,
) -> RealLoad {
    let mut python = Command::new("env");
    python.args(launcher).arg(format!("{ROOT}/.test-tools/loaders/bin/python"));
    python.arg(format!("{ROOT}/benches/peers/weights_peer.py"));
    let printed = run_tool(
        python.arg(loader).arg(model).args([ranks, warmable(warm_bytes)].map(|it| it.to_string())),
    );
    let found: serde_json::Value = serde_json::from_str(printed.lines().last().unwrap()).unwrap();
    let [seconds, cpu_seconds, tensor_bytes] =
        ["seconds", "cpu", "bytes"].map(|name| found[name].as_f64().unwrap());
    RealLoad { seconds, cpu_seconds, tensor_bytes }
}

pub fn shards(model: &Path) -> impl Iterator<Item = PathBuf> {
    let files = std::fs::read_dir(model).unwrap().map(|file| file.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|it| it == "safetensors"))
}

pub fn beside_peers(rig: &Rig) {
    rates(rig);
    memory(rig);
}

fn rates(rig: &Rig) {
    rig.feedbench.record("weights datagen -m llama3-8b --scale 0.3 --data-dir data");
    let model = rig.feedbench.path("data").join(FOLDER);
    let prepare = || {
        make_cold();
        warm_memory(WARM_BYTES);
    };
    let ours = || {
        prepare();
        costed(|| {
            let run = rig.feedbench.record("weights run --data-dir data --loader direct");
            run.metric("read_bytes_per_second")
        })
    };
    let names = shards(&model).map(|path| path.file_name().unwrap().display().to_string());
    let names = names.collect::<Vec<_>>().join(":");
    let fio = || {
        prepare();
        let job = format!(
            "--readonly --directory=data/{FOLDER} --filename={names} --file_service_type=sequential \
             --rw=read --bs=2m --direct=1 --ioengine=io_uring --iodepth=64"
        );
        costed(|| rig.fio(&job)["read"]["bw_bytes"].as_f64().unwrap())
    };
    let title = "Llama 3 8B at a scale of 0.3, direct beside";
    let turns = rig.in_turns(ours, fio);
    print_turns(&format!("{title} fio"), &turns, Target::AtLeast(0.95), Target::None);

    let beside = |loader| {
        let peer = || {
            make_cold();
            let mut cpu_seconds = 0.0;
            let turn = costed(|| {
                let load = real_load(&[], loader, &model, 1, WARM_BYTES);
                cpu_seconds = load.cpu_seconds;
                load.tensor_bytes / load.seconds
            });
            Turn { cpu_seconds, ..turn }
        };
        let turns = rig.in_turns(ours, peer);
        let rates: Vec<f64> = turns.iter().map(|turn| turn.1.bytes_per_second).collect();
        (stats::median(&rates).unwrap(), loader, turns)
    };
    let mut peers = ["runai", "fastsafetensors"].map(beside);
    peers.sort_by(|a, b| a.0.total_cmp(&b.0));
    let targets = [(Target::None, Target::None), (Target::AtLeast(1.0), Target::AtMost(0.5))];
    for ((_, loader, turns), (rate, cpu)) in peers.iter().zip(targets) {
        print_turns(
            &format!("{title} {loader}, whose CPU-s are of its load alone"),
            turns,
            rate,
            cpu,
        );
    }
    rig.feedbench.record("clean data");
}

/// The peak also counts the pages of mapped shards, which are the page cache's and not ours. At
/// this scale a shard has about 4 MiB, so they add little.
fn memory(rig: &Rig) {
    let print = |label: &str, run: Ended| {
        let peak = run.json["client"]["peak_rss_bytes"].as_f64().unwrap();
        let engine = &run.json["hosts"][0]["engine"];
        let reactors = engine["reactors"].as_u64().unwrap();
        // Each reactor's buffers lie on whole huge pages.
        let each = (engine["buffer_bytes"].as_u64().unwrap() / reactors).next_multiple_of(2 * MIB);
        let buffers = (reactors * each) as f64;
        print_figure(label, (peak - buffers) / MIB as f64, Target::AtMost(128.0));
    };
    println!("DeepSeek-V3's 91,991 tensors on 8 ranks: peak resident MiB beyond the buffers");
    let model = "-m deepseek-v3 --scale 0.001 --data-dir data";
    print("datagen", rig.feedbench.record(&format!("weights datagen {model}")));
    for loader in ["mmap", "prefetch", "eager", "streamer", "direct"] {
        let line = format!("weights run {model} --tensor-parallel 8 --loader {loader}");
        print(loader, rig.feedbench.record(&line));
    }
}
