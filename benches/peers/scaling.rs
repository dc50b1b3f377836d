//! Each workload at one size and at ten times that: time and memory may grow no faster than the job.

use crate::reading::FLAT_OUT;
use crate::rig::{Rig, Target, costed, print_ratio};
use feedbench_core::units::MIB;

const GROWTH: u64 = 10;

struct Job {
    title: &'static str,
    usual: u64,
    /// The command for a size.
    command: fn(u64) -> String,
    /// The command that makes its data, which is not costed.
    data: Option<fn(u64) -> String>,
    /// The metric that tells how much was done.
    work: &'static str,
}

fn small_files(files: u64) -> String {
    format!(
        "training datagen -m retinanet --data-dir data --params dataset.record_length_bytes=4096 dataset.num_files_train={files}"
    )
}

/// On `null://` where that can be, so that the figures are the client's.
const JOBS: [Job; 16] = [
    Job {
        title: "training run, files",
        usual: 1_170_301,
        command: |files| {
            format!(
                "training run -m retinanet --data-dir null:// {FLAT_OUT} dataset.num_files_train={files}"
            )
        },
        data: None,
        work: "files_read",
    },
    Job {
        title: "training run, accelerators with 5,000 files each",
        usual: 128,
        command: |count| {
            format!(
                "training run -m retinanet --data-dir null:// --num-accelerators {count} {FLAT_OUT} dataset.num_files_train={}",
                count * 5000
            )
        },
        data: None,
        work: "files_read",
    },
    Job {
        title: "training datagen, files of 4 KiB",
        usual: 10_000,
        command: small_files,
        data: None,
        work: "files",
    },
    Job {
        title: "checkpointing run, checkpoints of the 1T layout",
        usual: 1,
        command: |count| {
            format!(
                "checkpointing run -m llama3-1t --data-dir null:// --num-checkpoints-write {count} --num-checkpoints-read {count} --params checkpoint.time_between_checkpoints=0"
            )
        },
        data: None,
        work: "read_bytes",
    },
    Job {
        title: "kvcache run, seconds with 100,000 users",
        usual: 1,
        command: |seconds| {
            format!(
                "kvcache run --option 1 --trials 1 --data-dir null:// --cpus 1 --scale 0.0003 --num-users 100000 --duration {seconds}"
            )
        },
        data: None,
        work: "read_bytes",
    },
    Job {
        title: "vectordb datagen, vectors of 128 dimensions",
        usual: 3000,
        command: |vectors| {
            format!(
                "vectordb datagen --data-dir data --dimension 128 --distribution clustered --num-vectors {vectors}"
            )
        },
        data: None,
        work: "bytes",
    },
    Job {
        title: "vectordb run, queries",
        usual: 5000,
        command: |queries| {
            format!(
                "vectordb run --data-dir null:// --dimension 128 --num-vectors 1000 --runs 1 --queries {queries}"
            )
        },
        data: None,
        work: "queries_answered",
    },
    Job {
        title: "dataset load, files of 4 KiB",
        usual: 10_000,
        command: |_| "dataset load --data-dir data --drop-caches".into(),
        data: Some(small_files),
        work: "files_read",
    },
    Job {
        title: "io run, seconds",
        usual: 1,
        command: |seconds| format!("io run null:// --warm-up 0 --duration {seconds}"),
        data: None,
        work: "operations",
    },
    Job {
        title: "training run, files of tokens",
        usual: 1,
        command: |files| {
            format!(
                "training run -m llama3-8b --data-dir null:// {FLAT_OUT} dataset.num_files_train={files}"
            )
        },
        data: None,
        work: "read_bytes",
    },
    Job {
        title: "training run, shards",
        usual: 10_000,
        command: |files| {
            format!(
                "training run -m videomae --data-dir null:// {FLAT_OUT} dataset.num_files_train={files}"
            )
        },
        data: None,
        work: "read_bytes",
    },
    Job {
        title: "training run, epochs with a 70B checkpoint after each",
        usual: 1,
        command: |epochs| {
            format!(
                "training run -m retinanet --data-dir null:// --checkpoint llama3-70b --params train.computation_time=0 checkpoint.epochs_between_checkpoints=1 train.epochs={epochs}"
            )
        },
        data: None,
        work: "write_bytes",
    },
    Job {
        title: "weights run, thousandths of DeepSeek-V3",
        usual: 100,
        command: |share| {
            format!(
                "weights run -m deepseek-v3 --data-dir null:// --tensor-parallel 8 --scale {share}e-3"
            )
        },
        data: None,
        work: "read_bytes",
    },
    Job {
        title: "kvcache run --layout, passes of a trace",
        usual: 1,
        command: |passes| {
            format!(
                "kvcache run --layout vllm --data-dir null:// --trace trace --trace-speedup 0 --storage-capacity 1t --replay-cycles {passes}"
            )
        },
        data: None,
        work: "chunks_written",
    },
    Job {
        title: "metadata run, files",
        usual: 100_000,
        command: |files| format!("metadata run --data-dir null:// --files {files}"),
        data: None,
        work: "create_operations",
    },
    Job {
        title: "mix, files of metadata and of training",
        usual: 100_000,
        command: |files| format!("mix mix-{files}.yaml --data-dir null://"),
        data: None,
        work: "overlap_seconds",
    },
];

/// Seconds, CPU-seconds, MiB of memory and the work done.
fn cost(rig: &Rig, job: &Job, size: u64) -> [f64; 4] {
    if let Some(make) = job.data {
        rig.feedbench.record(&make(size));
    }
    let mut ended = None;
    let turn = costed(|| {
        ended = Some(rig.feedbench.record(&(job.command)(size)));
        0.0
    });
    let _ = std::fs::remove_dir_all(rig.feedbench.path("data"));
    let run = ended.unwrap();
    let [seconds, peak] = ["/elapsed_seconds", "/client/peak_rss_bytes"]
        .map(|path| run.json.pointer(path).unwrap().as_f64().unwrap());
    [seconds, turn.cpu_seconds, peak / MIB as f64, run.metric(job.work)]
}

pub fn tenfold(rig: &Rig) {
    crate::chunks::write_trace(rig, 2000, 9, 15);
    for files in [100_000, 1_000_000] {
        let members = format!(
            "- command: metadata run --files {files}\n\
             - command: training run -m retinanet {FLAT_OUT} dataset.num_files_train={files}\n"
        );
        std::fs::write(rig.feedbench.path(&format!("mix-{files}.yaml")), members).unwrap();
    }
    for job in &JOBS {
        let turns =
            rig.in_turns(|| cost(rig, job, GROWTH * job.usual), || cost(rig, job, job.usual));
        println!("{}: {}, beside {} as the peer", job.title, GROWTH * job.usual, job.usual);
        let at_most = Target::AtMost(GROWTH as f64);
        let rows =
            [("seconds", at_most), ("CPU-s", at_most), ("MiB", at_most), (job.work, Target::None)];
        for (place, (label, target)) in rows.into_iter().enumerate() {
            print_ratio(
                label,
                turns.iter().map(|(large, small)| (large[place], small[place])),
                target,
            );
        }
    }
}
