//! The workloads at a tiny size, and what a right result of each is.

use crate::scene::{Scene, USERS_FILE, Way, assert_completed};
use feedbench_testkit::Ended;

pub struct Workload {
    pub command: &'static str,
    /// Makes what it reads.
    pub maker: Option<&'static Workload>,
    /// Parts of the paths of files that it reads and writes.
    pub reads: Option<&'static str>,
    pub writes: Option<&'static str>,
    /// Whether it waits for each file that it writes to be durable.
    pub syncs: bool,
    /// The flags for its engine without io_uring, and with.
    pub engines: [&'static str; 2],
    pub check: fn(&Scene, &Ended),
}

impl Workload {
    pub fn is(&self, other: &Self) -> bool {
        self.command == other.command
    }

    pub fn is_raw(&self) -> bool {
        self.command.starts_with("io ")
    }
}

type Input = (&'static str, fn() -> String);

/// They lie in the working folder.
pub const INPUTS: [Input; 3] = [
    ("hashes.jsonl", || {
        let request = |number: u64| {
            format!(
                "{{\"timestamp\": 0, \"input_length\": 1024, \"output_length\": 1, \"hash_ids\": [0, {number}]}}\n"
            )
        };
        (1..=20).map(request).collect()
    }),
    ("trace.csv", || {
        "Timestamp,Request tokens,Response tokens\n".to_owned() + &"0,2,1\n".repeat(40)
    }),
    ("tiny.toml", || {
        "[datasets.tiny]\nnclasses = 2\nnfiles_min = 32\nnfiles_max = 32\n\
         filesize_min = 20000\nfilesize_max = 20000\n"
            .into()
    }),
];

const USUAL: Workload = Workload {
    command: "",
    maker: None,
    reads: None,
    writes: None,
    syncs: false,
    engines: ["--engine threads", "--engine io-uring"],
    check: |_, _| unreachable!(),
};
const RAW: Workload = Workload { engines: ["--engine psync", "--engine io-uring"], ..USUAL };

fn sizes(scene: &Scene, folder: &str, extension: &str) -> Vec<u64> {
    let files = scene.files_in(folder).into_iter();
    let wanted = files.filter(|file| file.extension().is_some_and(|found| found == extension));
    wanted.map(|file| file.metadata().unwrap().len()).collect()
}

/// Every byte that was written is checked by the workload that reads it.
fn read_back(scene: &Scene, reader: &Workload) {
    let read = scene.start_other(reader.command, &Way::default()).end();
    assert_completed(&read);
    (reader.check)(scene, &read);
}

fn leaves_nothing(scene: &Scene) {
    assert_eq!(scene.files_in(""), [scene.data.join(USERS_FILE)]);
}

pub const TRAINING_DATAGEN: Workload = Workload {
    command: "training datagen -m retinanet --data-dir DIR \
              --params dataset.num_files_train=48 dataset.record_length_bytes=40000",
    writes: Some("img_40_of_48.jpeg"),
    check: |scene, made| {
        assert_eq!(sizes(scene, "retinanet", "jpeg"), [40_000; 48]);
        assert_eq!(made.metric("bytes"), 48.0 * 40_000.0);
        read_back(scene, &TRAINING_READ);
    },
    ..USUAL
};

const TRAINING_READ: Workload = Workload {
    command: "training run -m retinanet --data-dir DIR --verify \
              --params train.epochs=1 train.computation_time=1ms",
    reads: Some("img_33_of_48.jpeg"),
    check: |_, run| {
        assert_eq!((run.metric("files_read"), run.metric("read_bytes")), (48.0, 48.0 * 40_000.0));
    },
    ..USUAL
};

pub const TRAINING_RUN: Workload = Workload { maker: Some(&TRAINING_DATAGEN), ..TRAINING_READ };

pub const TRAINING_SEARCH: Workload = Workload {
    command: "training search -m retinanet --data-dir DIR --verify --max-accelerators 1 \
              --duration 0.3 --params train.computation_time=10ms",
    maker: Some(&TRAINING_DATAGEN),
    reads: Some("img_"),
    check: |_, search| {
        assert!((0.0..=1.0).contains(&search.metric("max_accelerators")));
        assert!(search.metric("read_bytes") > 0.0 && search.metric("read_bytes") % 40_000.0 == 0.0);
    },
    ..USUAL
};

pub const TRAINING_CHECKPOINTS: Workload = Workload {
    command: "training run -m retinanet --data-dir DIR --checkpoint llama3-8b --checkpoint-mode async \
              --checkpoint-every 2ms --checkpoint-scale 1e-5 \
              --params train.epochs=2 train.computation_time=1ms checkpoint.transfer_size=64k",
    maker: Some(&TRAINING_DATAGEN),
    reads: Some("img_33_of_48.jpeg"),
    writes: Some("step1/zero_pp_rank_6_mp_rank_0_optim_states.pt"),
    syncs: true,
    check: |scene, run| {
        assert_eq!(run.metric("read_bytes"), 2.0 * 48.0 * 40_000.0);
        run.assert_near("write_bytes", 2.0 * 112_425_623_552.0 * 1e-5, 1e-3);
        assert!(sizes(scene, "", "pt").is_empty());
    },
    ..USUAL
};

const TOKENS_DATAGEN: Workload = Workload {
    command: "training datagen -m llama3-8b --data-dir DIR --params dataset.num_files_train=3 \
              dataset.num_samples_per_file=40 dataset.sequence_length=1000",
    ..USUAL
};

/// By calls, since `WEIGHTS_MAPPED` has the faults of a mapping.
pub const TRAINING_TOKENS: Workload = Workload {
    command: "training run -m llama3-8b --data-dir DIR --verify --params reader.batch_size=4 \
              train.epochs=1 train.computation_time=1ms reader.mmap=false --io-mode buffered",
    maker: Some(&TOKENS_DATAGEN),
    reads: Some("text_1_of_3.bin"),
    check: |_, run| assert_eq!(run.metric("read_bytes"), 120.0 * 1001.0 * 4.0),
    ..USUAL
};

const SHARDS_DATAGEN: Workload = Workload {
    command: "training datagen -m videomae --data-dir DIR --params dataset.num_files_train=8 \
              dataset.num_samples_per_file=4 dataset.record_length_bytes=30000",
    ..USUAL
};

pub const TRAINING_SHARDS: Workload = Workload {
    command: "training run -m videomae --data-dir DIR --verify --params reader.batch_size=4 \
              train.epochs=1 train.computation_time=1ms",
    maker: Some(&SHARDS_DATAGEN),
    reads: Some("5_of_8.tar"),
    check: |scene, run| {
        assert_eq!(run.metric("read_bytes"), sizes(scene, "", "tar").iter().sum::<u64>() as f64);
    },
    ..USUAL
};

pub const CHECKPOINTING: Workload = Workload {
    command: "checkpointing run -m llama3-8b --data-dir DIR --scale 1e-5 --verify \
              --num-checkpoints-write 2 --num-checkpoints-read 1 \
              --params checkpoint.time_between_checkpoints=0 checkpoint.transfer_size=64k",
    reads: Some("step1/zero_pp_rank_6_mp_rank_0_optim_states.pt"),
    writes: Some("step1/zero_pp_rank_6_mp_rank_0_optim_states.pt"),
    syncs: true,
    check: |scene, run| {
        let sizes = sizes(scene, "llama3-8b", "pt");
        let bytes = sizes.iter().sum::<u64>() as f64;
        assert_eq!(sizes.len(), 2 * 16);
        assert_eq!((run.metric("write_bytes"), run.metric("read_bytes")), (bytes, bytes / 2.0));
        run.assert_near("checkpoint_bytes", 112_425_623_552.0 * 1e-5, 1e-3);
    },
    ..USUAL
};

const WEIGHTS_DATAGEN: Workload =
    Workload { command: "weights datagen -m llama3-8b --scale 1e-4 --data-dir DIR", ..USUAL };

pub const WEIGHTS: Workload = Workload {
    command: "weights run --data-dir DIR --loader direct,eager",
    maker: Some(&WEIGHTS_DATAGEN),
    reads: Some("model-00002-of-00004.safetensors"),
    check: |scene, run| {
        let bytes: u64 = sizes(scene, "weights-llama3-8b", "safetensors").iter().sum();
        assert_eq!(run.metric("read_bytes"), bytes as f64);
    },
    ..USUAL
};

pub const WEIGHTS_MAPPED: Workload =
    Workload { command: "weights run --data-dir DIR --loader mmap", ..WEIGHTS };

pub const KVCACHE: Workload = Workload {
    command: "kvcache run --data-dir DIR --trials 1 -m deepseek-v3 --trace trace.csv \
              --replay-cycles 1 --trace-speedup 0 --disable-prefix-caching --verify",
    reads: Some(".kv"),
    writes: Some(".kv"),
    syncs: true,
    check: |scene, run| {
        // Each request stores two tokens, and reads them twice.
        let bytes = 40.0 * 2.0 * 70_272.0;
        assert_eq!((run.metric("write_bytes"), run.metric("read_bytes")), (bytes, 2.0 * bytes));
        leaves_nothing(scene);
    },
    ..USUAL
};

pub const KVCACHE_CHUNKS: Workload = Workload {
    command: "kvcache run --data-dir DIR --layout lmcache --trace hashes.jsonl --chunk-tokens 512 \
              --scale 0.0009765625 --verify",
    reads: Some(".pt"),
    writes: Some(".pt"),
    check: |scene, run| {
        // All 20 requests begin with the same chunk, and have one of their own.
        let bytes = (run.metric("write_bytes"), run.metric("read_bytes"));
        assert_eq!(bytes, (21.0 * 65_536.0, 19.0 * 65_536.0));
        leaves_nothing(scene);
    },
    ..USUAL
};

pub const VECTORDB_DATAGEN: Workload = Workload {
    command: "vectordb datagen --data-dir DIR --num-vectors 300 --dimension 8 --num-queries 20 \
              --max-degree 16 --build-list 32",
    reads: Some("index_mem.index"),
    writes: Some("index_disk.index"),
    syncs: true,
    check: |scene, _| {
        assert_eq!(sizes(scene, "feedbench_vectors", "fbin"), [8 + 20 * 8 * 4, 8 + 300 * 8 * 4]);
        // With the marker and the manifest.
        assert_eq!(scene.files_in("feedbench_vectors").len(), 6 + 2);
        read_back(scene, &VECTORDB_READ);
    },
    ..USUAL
};

const VECTORDB_READ: Workload = Workload {
    command: "vectordb run --data-dir DIR --runs 1 --queries 20 --search-list 32 \
              --concurrency 2 --verify",
    reads: Some("index_disk.index"),
    check: |_, run| {
        assert!(run.metric("recall_percent") >= 95.0);
        run.assert_near("read_bytes", 20.0 * 4096.0 * run.metric("reads_per_query"), 1e-6);
    },
    ..USUAL
};

pub const VECTORDB_RUN: Workload = Workload { maker: Some(&VECTORDB_DATAGEN), ..VECTORDB_READ };

pub const METADATA: Workload = Workload {
    command: "metadata run --data-dir DIR --files 40 --file-size 5000 --depth 1 --branching 2 --concurrency 4",
    writes: Some("files/d1/f33"),
    engines: ["--engine auto", "--engine io-uring"],
    check: |scene, run| {
        // Every tenth file is probed, and not timed.
        assert_eq!((run.metric("delete_operations"), run.metric("list_operations")), (36.0, 40.0));
        assert_eq!(run.metric("write_bytes"), 36.0 * 5000.0);
        leaves_nothing(scene);
    },
    ..USUAL
};

/// On a file that it makes, and that stays.
pub const IO_RUN: Workload = Workload {
    command: "io run DIR/target.bin --size 4m --pattern randrw --block-size 16k --queue-depth 4 \
              --duration 0.6 --warm-up 0 --verify",
    reads: Some("target.bin"),
    writes: Some("target.bin"),
    syncs: true,
    check: |scene, run| {
        assert_eq!(sizes(scene, "", "bin"), [4 << 20]);
        assert_eq!(run.json["devices"][0]["filled_percent"], 100.0);
        // Those that end outside the measured time are not counted.
        let requests = (run.metric("read_bytes") + run.metric("write_bytes")) / 16_384.0;
        assert!((1.0..=requests).contains(&run.metric("operations")) && requests.fract() == 0.0);
    },
    ..RAW
};

/// On a file without a name.
pub const IO_SWEEP: Workload = Workload {
    command: "io sweep DIR --size 4m --block-size 16k --queue-depth 1,32 --repetitions 1 \
              --duration 0.4 --warm-up 0 --verify",
    reads: Some(""),
    writes: Some(""),
    syncs: true,
    check: |scene, sweep| {
        let points = sweep.json["points"].as_array().unwrap().iter();
        assert!(points.map(|point| point["settings"]["queue_depth"].clone()).eq([1, 32]));
        assert!(sweep.metric("iops") > 0.0);
        sweep.assert_near("bytes_per_second", 16_384.0 * sweep.metric("iops"), 1e-6);
        leaves_nothing(scene);
    },
    ..RAW
};

pub const DATASET_GENERATE: Workload = Workload {
    command: "dataset generate --config-file tiny.toml --data-dir DIR",
    writes: Some("class002_00000007.bin"),
    check: |scene, made| {
        assert_eq!(sizes(scene, "tiny", "bin"), [20_000; 64]);
        assert_eq!(made.metric("bytes"), 64.0 * 20_000.0);
        read_back(scene, &DATASET_READ);
    },
    ..USUAL
};

const DATASET_READ: Workload = Workload {
    command: "dataset load --data-dir DIR/tiny --verify",
    reads: Some("class002_00000007.bin"),
    engines: ["--backend posix", "--backend io-uring"],
    check: |_, load| {
        assert_eq!((load.metric("files_read"), load.metric("read_bytes")), (64.0, 64.0 * 20_000.0));
    },
    ..USUAL
};

pub const DATASET_LOAD: Workload = Workload { maker: Some(&DATASET_GENERATE), ..DATASET_READ };

pub const QUICK: Workload = Workload {
    command: "quick DIR --duration 2",
    writes: Some("img_"),
    check: |scene, quick| {
        let rates = [
            "retinanet_read_bytes_per_second",
            "unet3d_read_bytes_per_second",
            "checkpoint_write_bytes_per_second",
            "kvcache_write_bytes_per_second",
            "vectordb_queries_per_second",
        ];
        rates.iter().for_each(|name| assert!(quick.metric(name) > 0.0, "{name}"));
        leaves_nothing(scene);
    },
    ..USUAL
};
