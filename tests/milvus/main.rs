//! The real binary against Milvus and Milvus Lite. `scripts/test milvus` runs it, with loopback only.

mod servers;

use feedbench_milvus::Collection;
use feedbench_plan::vectors::{Metric, Milvus};
use feedbench_testkit::{Disk, Feedbench, recall_of_answers};
use rustix::process::Signal;
use servers::Server;
use std::time::Duration;

const DATA: &str = "--num-vectors 3000 --dimension 32 --num-queries 100 --distribution clustered";

fn feedbench() -> Feedbench {
    let mut feedbench =
        Feedbench::new(env!("CARGO_BIN_EXE_feedbench"), env!("CARGO_TARGET_TMPDIR"));
    feedbench.launch_with(["env", "MILVUS_TOKEN=root:Milvus"]);
    feedbench
}

fn datagen(uri: &str, flags: &str) -> String {
    format!("vectordb datagen --data-dir data --milvus {uri} {DATA} {flags}")
}

fn run(uri: &str, flags: &str) -> String {
    format!("vectordb run --data-dir data --milvus {uri} --runs 1 {flags}")
}

fn fill_and_search(feedbench: &Feedbench, uri: &str) {
    for (index, least_recall) in [("FLAT", 100.0), ("HNSW", 95.0)] {
        feedbench.record(&datagen(uri, &format!("--index-type {index} --force")));
        let flags =
            format!("--queries 200 --concurrency 20 --save-answers --result-folder-name {index}");
        let found = feedbench.record(&run(uri, &flags));
        let answers = feedbench.path(&format!("results/{index}/answers-200.csv"));
        found.assert_near(
            "recall_percent",
            recall_of_answers(&feedbench.path("data/feedbench_vectors"), &answers),
            1e-9,
        );
        assert!(
            found.metric("recall_percent") >= least_recall
                && found.metric("queries_answered") == 200.0
        );
        assert_eq!(found.json["plan"]["index_type"], index);
        assert!(
            found.json["metrics"]["read_bytes"].is_null() && !found.stdout.contains("root:Milvus")
        );
    }
    // The last batch is short, and each query must get its own part of the answer.
    let batched = feedbench.record(&run(uri, "--queries 100 --batch-size 8"));
    assert!(
        batched.metric("recall_percent") >= 95.0 && batched.metric("queries_answered") == 100.0
    );
    let again = feedbench.record(&datagen(uri, "--index-type HNSW"));
    assert!(!again.json["phases"].to_string().contains("inserting"));
    feedbench.run(&datagen(uri, "--index-type FLAT")).assert_error(2, &["--force"]);
}

#[test]
fn the_real_server_is_filled_and_searched_and_wants_its_token() {
    let server = Server::standalone();
    let mut feedbench = feedbench();
    fill_and_search(&feedbench, &server.uri);
    // This version accepts DISKANN, and then never builds it.
    let stuck =
        feedbench.run(&datagen(&server.uri, "--collection stuck --stage-timeout 20s --json"));
    stuck.assert_error(1, &["index"]);
    assert!(stuck.warns("server_overrides"));
    feedbench
        .run(&datagen(&server.uri, "--collection new --index-type AISAQ"))
        .assert_error(1, &["refused CreateIndex"]);
    feedbench.launch_with(["env", "MILVUS_TOKEN=root:wrong"]);
    feedbench.run(&run(&server.uri, "")).assert_error(2, &["MILVUS_TOKEN"]);
}

#[test]
fn lite_is_filled_and_searched_also_over_tls() {
    let server = Server::lite(19540);
    let feedbench = feedbench();
    fill_and_search(&feedbench, &server.uri);
    let tls = Server::tls_in_front_of(19540);
    feedbench.run(&run(&tls.uri, "--queries 10")).assert_error(2, &["certificate"]);
    let trusting = format!("--queries 10 --milvus-ca {}/cert.pem", tls.home.path().display());
    assert_eq!(feedbench.record(&run(&tls.uri, &trusting)).metric("queries_answered"), 10.0);

    let idle = Disk::ext4(64);
    let counted =
        feedbench.record(&run(&server.uri, &format!("--queries 10 --device {}", idle.node())));
    assert_eq!(counted.metric("read_bytes"), 0.0);
    feedbench.record(&format!("vectordb datagen --data-dir other {DATA} --seed 1"));
    let mixed_up = run(&server.uri, "").replace("dir data", "dir other");
    feedbench.run(&mixed_up).assert_error(2, &["other data"]);
}

#[test]
fn a_collection_that_is_not_ours_stays() {
    let server = Server::lite(19550);
    let feedbench = feedbench();
    let client = feedbench_milvus::Server::connect(
        &Milvus::new(&server.uri, None, 60.0).unwrap(),
        Duration::from_secs(60),
        1,
    );
    let theirs = Collection {
        server: client.unwrap(),
        name: "feedbench_vectors".into(),
        metric: Metric::L2,
    };
    let watch = Default::default();
    theirs.step("creating", &watch).create("precious", 32, 1).unwrap();
    feedbench.run(&datagen(&server.uri, "--force")).assert_error(2, &["did not make"]);
    assert_eq!(theirs.step("describing", &watch).describe().unwrap().unwrap().label, "precious");
}

#[test]
fn a_server_that_hangs_or_dies_gives_an_error_and_no_figure() {
    let server = Server::lite(19560);
    let feedbench = feedbench();
    feedbench.record(&datagen(&server.uri, "--index-type FLAT"));
    for (signal, name, cause) in
        [(Signal::STOP, "hung", "no answer within"), (Signal::KILL, "dead", "lost Milvus")]
    {
        let record = feedbench.path(&format!("results/{name}/result.json"));
        // The record is first saved again five seconds into the run.
        let is_searching =
            || std::fs::read_to_string(&record).is_ok_and(|text| text.contains("all_answered"));
        let command =
            run(&server.uri, &format!("--io-timeout 3s --json --result-folder-name {name}"));
        let ended = feedbench.meddle_when(&command, is_searching, |_| server.signal(signal));
        ended.assert_error(1, &[cause]);
        assert!(ended.json["metrics"]["queries_per_second"].is_null());
        server.signal(Signal::CONT);
    }
    feedbench.run(&run(&server.uri, "")).assert_error(2, &["cannot use Milvus at", "refused"]);
}
