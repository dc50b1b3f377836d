//! Training's reads beside floor.c, the plainest direct-I/O reader.

use crate::rig::{Rig, Target, costed, make_cold, print_figure, print_ratio, print_turns};
use feedbench_core::stats;
use feedbench_core::units::MIB;
use feedbench_testkit::{Behaviour, SlowMount, run_tool};
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

/// One epoch as fast as the storage allows.
pub const FLAT_OUT: &str = "--params train.epochs=1 train.computation_time=0";

struct Floor<'a>(&'a Rig);

impl<'a> Floor<'a> {
    fn build(rig: &'a Rig) -> Self {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers/floor.c");
        run_tool(
            Command::new("cc")
                .args(["-O2", "-pthread", source, "-o"])
                .arg(rig.feedbench.path("floor")),
        );
        Self(rig)
    }

    /// Lists the files of `model`, to be read through `data_dir`.
    fn list(&self, model: &str, data_dir: &Path) {
        let train = Path::new(model).join("train");
        let entries = fs::read_dir(self.0.feedbench.path("data").join(&train)).unwrap().flatten();
        let lines = entries
            .map(|entry| format!("{}\n", data_dir.join(&train).join(entry.file_name()).display()));
        fs::write(self.0.feedbench.path("list"), lines.collect::<String>()).unwrap();
    }

    /// Returns files and bytes a second. The buffers rotate through `span` bytes, if there are any.
    fn read(&self, threads: u64, span: u64) -> (f64, f64) {
        let home = &self.0.feedbench;
        let mut floor = Command::new(home.path("floor"));
        floor.args([threads.to_string(), span.to_string()]).current_dir(home.path(""));
        let text = run_tool(floor.stdin(File::open(home.path("list")).unwrap()));
        let figures: Vec<f64> = text.split_whitespace().map(|word| word.parse().unwrap()).collect();
        (figures[0] / figures[2], figures[1] / figures[2])
    }
}

fn generate(rig: &Rig, model: &str, params: &str) {
    rig.feedbench.record(&format!("training datagen -m {model} --data-dir data --params {params}"));
}

/// A case is the reads in flight, the parameters that give as many, and floor.c's span. The span decides
/// the targets for the rate and the CPU.
fn cold_reads(
    rig: &Rig,
    model: &str,
    (files, shape): (u64, &str),
    cases: &[(u64, &str, u64)],
    targets: fn(u64) -> (Target, Target),
) {
    generate(rig, model, &format!("dataset.num_files_train={files} {shape}"));
    let floor = Floor::build(rig);
    floor.list(model, Path::new("data"));
    for (in_flight, params, span) in cases {
        let ours = || {
            make_cold();
            costed(|| {
                let run = rig.feedbench.record(&format!(
                    "training run -m {model} --data-dir data {FLAT_OUT} {params}"
                ));
                assert_eq!(run.metric("files_read"), files as f64);
                assert_eq!(run.metric("requests_in_flight_max"), *in_flight as f64);
                run.metric("read_bytes_per_second")
            })
        };
        let peer = || {
            make_cold();
            costed(|| floor.read(*in_flight, *span).1)
        };
        let buffers = if *span > 0 { " with rotating buffers" } else { "" };
        let title = format!(
            "{files} cold {model} files, {in_flight} reads in flight, beside floor.c{buffers}"
        );
        let (rate, cpu) = targets(*span);
        print_turns(&title, &rig.in_turns(ours, peer), rate, cpu);
    }
}

pub fn retinanet(rig: &Rig) {
    let rotation = 2 * feedbench_host::cpus::last_level_cache_bytes().unwrap();
    let cases = [
        (512, "", 0),
        (64, "reader.files_in_flight=8", 0),
        (64, "reader.files_in_flight=8", rotation),
        (32, "reader.files_in_flight=4", rotation),
        (8, "reader.files_in_flight=1", 0),
        (8, "reader.files_in_flight=1", rotation),
    ];
    let targets = |span| match span {
        0 => (Target::AtLeast(0.95), Target::AtMost(1.15)),
        _ => (Target::AtLeast(0.97), Target::AtMost(1.0)),
    };
    cold_reads(rig, "retinanet", (24_000, ""), &cases, targets);
}

fn rate_alone(_: u64) -> (Target, Target) {
    (Target::AtLeast(0.95), Target::None)
}

pub fn unet3d(rig: &Rig) {
    cold_reads(rig, "unet3d", (42, ""), &[(42, "", 0)], rate_alone);
}

/// Shards of 75 MB, each streamed by one of as many workers as floor.c has threads.
pub fn shards(rig: &Rig) {
    let rotation = 2 * feedbench_host::cpus::last_level_cache_bytes().unwrap();
    let cases = [
        (8, "reader.batch_size=50", 0),
        (8, "reader.batch_size=50", rotation),
        (32, "reader.batch_size=50 reader.read_threads=32", 0),
    ];
    cold_reads(rig, "videomae", (96, "dataset.num_samples_per_file=50"), &cases, rate_alone);
}

/// Each file takes three round trips: lookup, open and read. The concurrency is twice what
/// io_uring allows two cores by default; at more, the server beside us saturates them.
pub fn fuse(rig: &Rig) {
    const LATENCY: Duration = Duration::from_millis(2);
    const IN_FLIGHT: u64 = 16;
    generate(rig, "retinanet", "dataset.num_files_train=6144 dataset.record_length_bytes=4096");
    let floor = Floor::build(rig);
    let allowed = IN_FLIGHT as f64 / (3.0 * LATENCY.as_secs_f64());
    let mount = || {
        SlowMount::new(
            &rig.feedbench.path("data"),
            Behaviour { latency: LATENCY, ..Behaviour::default() },
        )
    };
    for engine in ["auto", "io-uring"] {
        let ours = || {
            let mount = mount();
            let data_dir = mount.path().display();
            let run = format!("training run -m retinanet --engine {engine} --data-dir {data_dir}");
            rig.feedbench
                .record(&format!("{run} {FLAT_OUT} reader.files_in_flight=2"))
                .metric("files_per_second")
        };
        let peer = || {
            let mount = mount();
            floor.list("retinanet", mount.path());
            floor.read(IN_FLIGHT, 0).0
        };
        let turns = rig.in_turns(ours, peer);
        println!("Files/s on FUSE with 2 ms latency, {IN_FLIGHT} in flight, --engine {engine}");
        print_ratio(
            "to arithmetic",
            turns.iter().map(|turn| (turn.0, allowed)),
            Target::AtLeast(0.9),
        );
        print_ratio("to floor.c", turns.into_iter(), Target::None);
    }
}

pub fn null(rig: &Rig) {
    let run = rig.feedbench.record(
        "training run -m retinanet --data-dir null:// --num-accelerators 1024 --cpus 2 \
         --duration 60s --params dataset.num_files_train=100000000",
    );
    let before_epoch = run.json["elapsed_seconds"].as_f64().unwrap()
        - run.json["phases"][0]["seconds"].as_f64().unwrap();
    let first_step = before_epoch + run.metric("first_batch_wait_seconds");
    let memory = run.json["client"]["peak_rss_bytes"].as_f64().unwrap() / MIB as f64;
    println!("null://, RetinaNet, 1,024 accelerators, 100 million files, two cores, 60 s");
    for (label, value, target) in [
        ("first step, s", first_step, Target::AtMost(1.0)),
        ("AU, %", run.metric("au_percent"), Target::AtLeast(99.0)),
        ("memory, MiB", memory, Target::AtMost(128.0)),
        ("cores used", run.metric("cpu_cores"), Target::None),
    ] {
        print_figure(label, value, target);
    }
}

/// With no storage to wait for, all that is lost is the client's lateness.
pub fn on_time(rig: &Rig) {
    for (model, accelerators, files) in [("retinanet", 8192, 1_000_000_000), ("dlrm", 8, 100_000)] {
        let command = format!(
            "training run -m {model} --data-dir null:// --num-accelerators {accelerators} --cpus 2 \
             --duration 60s --params dataset.num_files_train={files}"
        );
        let runs: Vec<_> = (0..rig.rounds).map(|_| rig.feedbench.record(&command)).collect();
        let median = |name| {
            stats::median(&runs.iter().map(|run| run.metric(name)).collect::<Vec<_>>()).unwrap()
        };
        println!("null://, {model}, {accelerators} accelerators, two cores, 60 s");
        print_figure("AU, %", median("au_percent"), Target::AtLeast(99.0));
        print_figure("cores used", median("cpu_cores"), Target::None);
    }
}
