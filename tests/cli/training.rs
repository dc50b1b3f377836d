use crate::{READ_SMALL, SMALL, engines, feedbench, small_file, with_small_dataset};
use std::fs;

#[test]
fn every_engine_and_mode_reads_what_any_other_wrote() {
    let feedbench = feedbench();
    let engines = engines(&feedbench);
    let modes =
        |engine| ["direct", "buffered"].map(|mode| format!("--engine {engine} --io-mode {mode}"));
    let ways: Vec<String> = engines.iter().flat_map(modes).collect();
    for (writing, reading) in ways.iter().zip(ways.iter().rev()) {
        for (model, shape) in [
            ("unet3d", "dataset.record_length_bytes=300k dataset.record_length_bytes_stdev=100k"),
            ("resnet50", "dataset.num_samples_per_file=14 dataset.record_length_bytes=30000"),
        ] {
            let common =
                format!("-m {model} --data-dir data --params dataset.num_files_train=28 {shape}");
            let made = feedbench.record(&format!("training datagen {writing} {common}"));
            let read = feedbench.record(&format!(
                "training run {reading} --verify --num-accelerators 2 {common} reader.batch_size=7 \
                 train.epochs=2 train.computation_time=1ms reader.transfer_size=64k"
            ));
            assert_eq!(read.metric("read_bytes"), 2.0 * made.metric("bytes"), "{model} {reading}");
            assert_eq!(read.metric("files_read"), 56.0);
        }
        feedbench.record("clean data");
    }
}

#[test]
fn a_dataset_without_a_manifest_is_recognised_by_its_names() {
    let feedbench = feedbench();
    feedbench.record(&format!("{SMALL} dataset.num_subfolders_train=3"));
    for note in [".feedbench.json", "feedbench-manifest.json"] {
        fs::remove_file(feedbench.path("data/retinanet").join(note)).unwrap();
    }
    for data_dir in ["data", "data/retinanet"] {
        let read = feedbench.record(&READ_SMALL.replace("dir data", &format!("dir {data_dir}")));
        assert_eq!(read.metric("read_bytes"), 960_000.0);
        assert_eq!(read.json["plan"]["dataset"]["record_bytes"], 10_000.0);
    }
    feedbench.run(&format!("{READ_SMALL} --verify")).assert_error(2, &["--verify needs"]);
}

#[test]
fn a_users_own_files_are_read_whatever_their_names_and_sizes() {
    let feedbench = feedbench();
    fs::create_dir_all(feedbench.path("data/été 2026/raw")).unwrap();
    let sizes = (0..47).map(|n| 1 + n * 1001).chain([5_000_001]);
    for (n, size) in sizes.clone().enumerate() {
        let folder = ["data", "data/été 2026", "data/été 2026/raw"][n % 3];
        fs::write(feedbench.path(&format!("{folder}/scan {n}.dcm")), vec![7; size]).unwrap();
    }
    let read = feedbench.record(&format!("{READ_SMALL} dataset.format=files"));
    assert_eq!(
        (read.metric("files_read"), read.metric("read_bytes")),
        (48.0, sizes.sum::<usize>() as f64)
    );
    assert_eq!(read.json["conformance"]["parameters"], "custom");
    assert_eq!(fs::read_dir(feedbench.path("data")).unwrap().count(), 17);
}

#[test]
fn holes_are_called_out() {
    let feedbench = feedbench();
    fs::create_dir(feedbench.path("data")).unwrap();
    for n in 0..48 {
        fs::File::create(feedbench.path(&format!("data/{n}"))).unwrap().set_len(1 << 20).unwrap();
    }
    assert!(feedbench.record(&format!("{READ_SMALL} dataset.format=files")).warns("holes"));
}

#[test]
fn several_mounts_must_show_one_namespace() {
    let feedbench = with_small_dataset();
    std::os::unix::fs::symlink("data", feedbench.path("again")).unwrap();
    assert_eq!(
        feedbench.record(&format!("{READ_SMALL} --data-dir again --verify")).metric("files_read"),
        96.0
    );
    fs::create_dir(feedbench.path("other")).unwrap();
    feedbench.run(&format!("{READ_SMALL} --data-dir other")).assert_error(2, &["same namespace"]);
}

#[test]
fn a_run_takes_fewer_files_than_were_generated_but_not_more() {
    let feedbench = with_small_dataset();
    fs::remove_file(small_file(&feedbench, 50)).unwrap();
    assert_eq!(
        feedbench.record(&format!("{READ_SMALL} dataset.num_files_train=48")).metric("files_read"),
        48.0
    );
    feedbench
        .run(&format!("{READ_SMALL} dataset.num_files_train=97"))
        .assert_error(2, &["the dataset has 96"]);
}

#[test]
fn a_tight_buffer_budget_cuts_concurrency_with_a_warning() {
    let read = with_small_dataset().record(&format!("{READ_SMALL} --buffer-memory 200k"));
    assert!(read.warns("concurrency_cut") && read.metric("requests_in_flight_max") <= 16.0);
    assert_eq!(read.metric("files_read"), 96.0);
}

#[test]
fn null_needs_no_dataset_and_reactors_share_the_accelerators() {
    let read = feedbench().record(
        "training run -m retinanet --data-dir null:// --num-accelerators 5 \
         --params train.epochs=1 train.computation_time=100us dataset.num_files_train=120000",
    );
    assert_eq!(read.metric("read_bytes"), 120_000.0 * 322_624.0);
    assert_eq!(read.json["phases"][0]["metrics"]["steps"], 1000);
    let parts = ["compute", "first_batch_wait", "storage_wait", "barrier_wait", "client_delay"];
    let seconds: f64 = parts.iter().map(|part| read.metric(&format!("{part}_seconds"))).sum();
    assert!(seconds <= read.json["phases"][0]["seconds"].as_f64().unwrap() * 1.000_001);
}

#[test]
fn a_client_that_cannot_keep_up_says_so() {
    let read = feedbench().record(
        "training run -m retinanet --data-dir null:// --num-accelerators 4 --duration 1s \
         --params train.computation_time=1us",
    );
    assert!(read.warns("client_limited") && read.metric("au_percent") < 50.0);
}

#[test]
fn a_model_of_ones_own_runs_from_the_example_file() {
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/examples/own-model.yaml");
    let feedbench = feedbench();
    fs::copy(example, feedbench.path("own.yaml")).unwrap();
    let size = feedbench.record("training datasize -c own.yaml --client-host-memory-in-gb 100");
    assert_eq!(size.metric("files"), 5.0 * 100.0 * 1024.0 / 4.0);
    assert_eq!(size.metric("demand_bytes_per_second"), 16.0 * 4.0 * 1_048_576.0 / 0.25);
}

const PARQUET: &str = "-m dlrm --data-dir data --params dataset.num_files_train=4 \
                       dataset.num_samples_per_file=1000 dataset.parquet.row_group_size=300 \
                       reader.batch_size=100 reader.read_threads=2 reader.transfer_size=64k";

#[test]
fn parquet_is_read_by_row_groups_and_verified() {
    let feedbench = feedbench();
    let bytes = feedbench.record(&format!("training datagen {PARQUET}")).metric("bytes");
    for engine in engines(&feedbench) {
        let run = format!("training run {PARQUET} train.epochs=2 --verify --engine {engine}");
        let buffered = feedbench.record(&format!("{run} --io-mode buffered"));
        assert_eq!(buffered.metric("read_bytes"), 2.0 * bytes);
        assert!(buffered.metric("files_read") == 8.0 && !buffered.warns("page_cache"));
        // Direct I/O reads twice the block at each of a file's three seams.
        let seams = 2.0 * 4.0 * 3.0 * rustix::param::page_size() as f64;
        assert_eq!(feedbench.record(&run).metric("read_bytes"), 2.0 * bytes + seams);
    }
    let file = feedbench.path("data/dlrm/train/img_2_of_4.parquet");
    let mut damaged = fs::read(&file).unwrap();
    damaged[500_000] ^= 1;
    fs::write(file, damaged).unwrap();
    feedbench.run(&format!("training run {PARQUET} --verify")).assert_error(1, &["offset 500000"]);
}

#[test]
fn foreign_parquet_may_vary_in_size_but_not_be_cut() {
    let feedbench = feedbench();
    let bytes = feedbench.record(&format!("training datagen {PARQUET}")).metric("bytes");
    for note in [".feedbench.json", "feedbench-manifest.json"] {
        fs::remove_file(feedbench.path("data/dlrm").join(note)).unwrap();
    }
    let file = feedbench.path("data/dlrm/train/img_2_of_4.parquet");
    let whole = fs::read(&file).unwrap();
    let run = format!("training run {PARQUET} --io-mode buffered");
    fs::write(&file, [&whole[..5000], &whole].concat()).unwrap();
    assert_eq!(feedbench.record(&run).metric("read_bytes"), bytes + 5000.0);
    feedbench.run("training run -m dlrm --data-dir data").assert_error(2, &["4,718,592 rows"]);
    for (kept, cause) in [(whole.len() - 1, "not a Parquet file"), (1000, "much shorter")] {
        fs::write(&file, &whole[..kept]).unwrap();
        feedbench.run(&run).assert_error(1, &["img_2_of_4", cause]);
    }
}

#[test]
fn pytorchs_loader_names_what_it_lacks() {
    let feedbench = with_small_dataset();
    for (flags, cause) in [
        ("--loader pytorch --python /no/python", "cannot start /no/python"),
        ("--loader pytorch --verify", "no --verify"),
        ("storage.storage_options.prefetch_window=8 --loader pytorch", "prefetch_window of 0"),
        ("--python python3", "needs --loader pytorch"),
    ] {
        feedbench.run(&format!("{READ_SMALL} {flags}")).assert_error(2, &[cause]);
    }
}
