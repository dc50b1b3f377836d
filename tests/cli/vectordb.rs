use crate::{engines, feedbench};
use feedbench_testkit::{Ended, Feedbench, recall_of_answers};
use rustix::process::Signal;
use std::fs;
use std::os::unix::fs::FileExt;

const DATAGEN: &str =
    "vectordb datagen --data-dir data --num-queries 50 --max-degree 16 --build-list 32";
const SMALL: &str = "--num-vectors 600 --dimension 16";
const RUN: &str = "vectordb run --data-dir data --runs 1 --queries 50";
const FOLDER: &str = "data/feedbench_vectors";

type Damage = Box<dyn Fn(&Feedbench)>;

fn with_small_index() -> Feedbench {
    let feedbench = feedbench();
    feedbench.record(&format!("{DATAGEN} {SMALL}"));
    feedbench
}

fn stages(datagen: &Ended) -> Vec<&str> {
    datagen.json["phases"]
        .as_array()
        .unwrap()
        .iter()
        .map(|phase| phase["name"].as_str().unwrap())
        .collect()
}

fn open(feedbench: &Feedbench, name: &str) -> fs::File {
    fs::File::options().write(true).open(feedbench.path(&format!("{FOLDER}/{name}"))).unwrap()
}

#[test]
fn datasize_is_the_arithmetic_and_what_datagen_writes() {
    let feedbench = feedbench();
    let large = feedbench.record("vectordb datasize --preset 10m");
    assert_eq!(large.metric("vector_bytes"), 8.0 + 1e7 * 1536.0 * 4.0);
    assert_eq!(large.metric("index_bytes"), 4096.0 + 1e7 * 8192.0);
    let planned = feedbench.record(&format!("{DATAGEN} {SMALL} --dry-run"));
    let made = feedbench.record(&format!("{DATAGEN} {SMALL}"));
    assert_eq!(made.metric("files"), planned.metric("files"));
    made.assert_near("bytes", planned.metric("bytes"), 0.03);
}

#[test]
fn the_reported_recall_is_that_of_the_returned_ids_and_clustered_data_reaches_95() {
    for (distribution, least) in [("uniform", 50.0), ("clustered", 95.0)] {
        let feedbench = feedbench();
        feedbench.record(&format!("{DATAGEN} --num-vectors 5000 --dimension 128 --distribution {distribution} --pq-bytes 16"));
        for engine in engines(&feedbench) {
            let curve = feedbench.record(&format!("{RUN} --search-list 200,10 --save-answers --engine {engine} --result-folder-name {engine}"));
            let recalls = [10, 200].map(|list| {
                recall_of_answers(
                    &feedbench.path(FOLDER),
                    &feedbench.path(&format!("results/{engine}/answers-{list}.csv")),
                )
            });
            assert_eq!(
                [0, 1].map(|point| curve.json["trials"][point]["metrics"]["recall_percent"]
                    .as_f64()
                    .unwrap()),
                recalls
            );
            assert!(
                recalls[0] < recalls[1]
                    && recalls[1] >= least
                    && curve.metric("recall_percent") == recalls[1],
                "{recalls:?}"
            );
            assert_eq!(curve.json["conformance"]["parameters"], "custom");
        }
    }
}

#[test]
fn a_killed_build_goes_on_from_its_last_stage() {
    let feedbench = feedbench();
    let datagen = format!("{DATAGEN} --num-vectors 20000 --dimension 64");
    feedbench.signal_when(&datagen, Signal::KILL, || {
        feedbench
            .path(&format!(
                "{FOLDER}/.feedbench-build/index_mem.index_tempFiles_decoy_vectors.fbin"
            ))
            .exists()
    });
    feedbench.run(RUN).assert_error(2, &["has not been made"]);
    assert_eq!(stages(&feedbench.record(&datagen)), ["graph", "layout"]);
    assert!(stages(&feedbench.record(&datagen)).is_empty());
    feedbench.record(RUN);
    assert_eq!(feedbench.record("clean data").metric("files"), 7.0);
}

#[test]
fn another_dataset_or_index_replaces_the_first_only_by_force() {
    let feedbench = with_small_index();
    feedbench
        .run(&format!("{DATAGEN} {SMALL} --seed 1"))
        .assert_error(2, &["600 uniform vectors", "--force"]);
    feedbench
        .run(&format!("{DATAGEN} {SMALL} --pq-bytes 4"))
        .assert_error(2, &["--pq-bytes 16", "--force"]);
    assert_eq!(
        stages(&feedbench.record(&format!("{DATAGEN} {SMALL} --pq-bytes 4 --force"))),
        ["compression"]
    );
    feedbench.run(&format!("{RUN} --dimension 17")).assert_error(2, &["of 16 dimensions"]);
}

#[test]
fn damage_gives_an_error_and_no_figure_and_datagen_repairs_it() {
    let other = feedbench();
    other.record(&format!("{DATAGEN} {SMALL} --seed 1"));
    let swap = |name: &'static str| {
        let from = other.path(&format!("{FOLDER}/{name}"));
        Box::new(move |ours: &Feedbench| {
            fs::copy(&from, ours.path(&format!("{FOLDER}/{name}"))).unwrap();
        })
    };
    // With each, the file that is no longer feedbench's own, and that the user must remove.
    let damages: [(Damage, &str, Option<&str>); 6] = [
        (
            Box::new(|ours| open(ours, "index_disk.index").set_len(8192).unwrap()),
            "index_disk.index has 8,192 of its",
            None,
        ),
        (
            Box::new(|ours| {
                open(ours, "index_disk.index").write_all_at(&[0; 40_000], 8192).unwrap()
            }),
            "index_disk.index is damaged",
            None,
        ),
        (swap("truth.bin"), "truth.bin is damaged, or from other data", Some("truth.bin")),
        (swap("vectors.fbin"), "is from other data", Some("vectors.fbin")),
        (swap("index_pq_compressed.bin"), "or from other data", Some("index_pq_compressed.bin")),
        (swap("index_disk.index"), "from other data", Some("index_disk.index")),
    ];
    for (damage, cause, foreign) in damages {
        let feedbench = with_small_index();
        damage(&feedbench);
        let failed = feedbench.run(&format!("{RUN} --json"));
        assert!(
            failed.code != Some(0) && failed.stderr.contains(cause),
            "{cause} is not in {}",
            failed.stderr
        );
        assert!(failed.json["metrics"]["queries_per_second"].is_null());
        let repair = "vectordb datagen --data-dir data --verify";
        if let Some(name) = foreign {
            feedbench
                .run(repair)
                .assert_error(2, &[&format!("{name} is not what feedbench wrote")]);
            fs::remove_file(feedbench.path(&format!("{FOLDER}/{name}"))).unwrap();
        }
        assert!(!stages(&feedbench.record(repair)).is_empty());
        feedbench.record(&format!("{RUN} --verify"));
    }
}

#[test]
fn a_dataset_outlives_an_import_that_cannot_work_and_is_checked_before_it_is_built_on() {
    let feedbench = with_small_index();
    let own = format!("{FOLDER}/vectors.fbin");
    feedbench
        .run(&format!("{DATAGEN} --force --vector-file {own}"))
        .assert_error(2, &["would replace"]);
    let mut flawed = fs::read(feedbench.path(&own)).unwrap();
    flawed[4000..4004].copy_from_slice(&f32::NAN.to_le_bytes());
    fs::write(feedbench.path("nan.fbin"), flawed).unwrap();
    feedbench.run(&format!("{DATAGEN} --force --vector-file nan.fbin")).assert_error(2, &["NaN"]);
    feedbench.record(&format!("{RUN} --verify"));

    open(&feedbench, "vectors.fbin").write_all_at(&[0; 64], 20_000).unwrap();
    assert_eq!(stages(&feedbench.record(&format!("{DATAGEN} --pq-bytes 4 --force")))[0], "vectors");
}

#[test]
fn null_builds_an_index_of_its_own_and_can_take_its_time() {
    let run = feedbench().record(&format!(
        "vectordb run --data-dir null://?latency=2ms {SMALL} --runs 1 --queries 3 --search-list 10"
    ));
    assert!(run.metric("latency_p99_seconds") >= 0.002 * run.metric("hops_per_query"));
    assert!(run.metric("recall_percent") > 50.0);
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let feedbench = feedbench();
    for (command, cause) in [
        ("datagen --num-vectors 10", "give 256 to"),
        ("datagen --dimension 1", "--dimension"),
        ("datagen --preset 5m", "unknown preset"),
        (
            "datagen --num-vectors 2e9 --dimension 2 --build-memory 1m",
            "--build-memory must be at least",
        ),
        ("datagen --index-type hnsw", "needs --milvus"),
        ("datagen --collection ../up", "cannot name a file"),
        ("datagen --vector-file missing.npy", "cannot read missing.npy"),
        ("run", "vectordb datagen"),
        ("run --search-list 5", "give 10 to"),
        ("run --require pass", "--target-recall"),
    ] {
        feedbench.run(&format!("vectordb {command} --data-dir data")).assert_error(2, &[cause]);
    }
    assert!(!feedbench.path("data").exists());
}
