//! The embedded index beside diskannpy, and the ground truth beside numpy.

use crate::rig::{Rig, Target, print_figure, print_ratio};
use feedbench_core::units::MIB;
use feedbench_testkit::{Ended, run_tool};
use feedbench_vectors::files::VectorFile;
use feedbench_vectors::truth::Truth;
use serde_json::Value;
use std::process::Command;
use std::time::Instant;

const DATASET: &str = "data/feedbench_vectors";
const RUN: &str = "vectordb run --data-dir data --runs 1";

fn python(rig: &Rig, command: &str, numbers: &[u64]) -> Value {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers/vectors.py");
    let mut peer = Command::new("python3");
    peer.args([script, command])
        .arg(rig.feedbench.path(DATASET))
        .args(numbers.iter().map(u64::to_string));
    serde_json::from_str(run_tool(&mut peer).lines().last().unwrap()).unwrap()
}

fn peak_mib(run: &Ended) -> f64 {
    run.json["client"]["peak_rss_bytes"].as_f64().unwrap() / MIB as f64
}

fn build(rig: &Rig, vectors: u64) {
    let flags = format!("--num-vectors {vectors} --distribution clustered --force");
    let made = rig.feedbench.record(&format!("vectordb datagen --data-dir data {flags}"));
    println!("{vectors} clustered vectors of 1,536 dimensions");
    print_figure("datagen, s", made.json["elapsed_seconds"].as_f64().unwrap(), Target::None);
    print_figure("its MiB", peak_mib(&made), Target::None);
    print_figure("its budget", made.metric("build_memory_bytes") / MIB as f64, Target::None);
    print_figure(
        "search, MiB",
        peak_mib(&rig.feedbench.record(&format!("{RUN} --duration 3"))),
        Target::None,
    );
}

/// Both sides search the same files, so that the graph gives neither an edge.
pub fn beside_diskannpy(rig: &Rig) {
    build(rig, 10_000);
    build(rig, 100_000);
    for list in [20, 200] {
        let peer_with = |beam: u64| {
            let found = python(rig, "search", &[list, beam]);
            ["rate", "recall"].map(|name| found[name].as_f64().unwrap())
        };
        let rates = [2, 4, 8, 16, 32].map(|beam| (peer_with(beam)[0], beam));
        let beam = rates.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).unwrap().1;
        let matched = format!("{RUN} --queries 1000 --beam-width {beam} --search-list {list}");
        let ours = || {
            let run = rig.feedbench.record(&matched);
            ["queries_per_second", "recall_percent"].map(|name| run.metric(name))
        };
        let turns = rig.in_turns(ours, || peer_with(beam));
        println!("List {list}, beside diskannpy at its fastest beam width, {beam}");
        let pairs = |figure: usize| turns.iter().map(move |turn| (turn.0[figure], turn.1[figure]));
        print_ratio("queries/s", pairs(0), Target::AtLeast(1.2));
        print_ratio("recall, %", pairs(1), Target::AtLeast(0.999));
    }
    let open = |name| VectorFile::open(&rig.feedbench.path(DATASET).join(name)).unwrap();
    let ours = || {
        let watch = Default::default();
        let threads = std::thread::available_parallelism().unwrap();
        let queries = open("queries.fbin").read_all(&watch).unwrap();
        let began = Instant::now();
        Truth::compute(&open("vectors.fbin"), &queries, threads.get(), &watch).unwrap();
        began.elapsed().as_secs_f64()
    };
    println!(
        "Ground truth of 1,000 queries, with reading and ranking, beside numpy's product alone"
    );
    let turns = rig.in_turns(ours, || python(rig, "product", &[])["seconds"].as_f64().unwrap());
    print_ratio("seconds", turns.into_iter(), Target::AtMost(1.5));
}

pub fn null(rig: &Rig) {
    for (dimension, beam) in [(1536, 1), (1536, 4), (128, 1)] {
        let run = rig.feedbench.record(&format!(
            "vectordb run --data-dir null://?latency=1ms --cpus 2 --concurrency 256 --beam-width {beam} --dimension {dimension} --runs 1 --duration 10"
        ));
        println!(
            "null:// with 1 ms of latency, two cores, 256 queries, {dimension} dimensions, beam {beam}"
        );
        print_figure(
            "most reads out",
            run.metric("requests_in_flight_max"),
            Target::AtLeast(256.0),
        );
        print_figure("waiting on I/O", run.metric("queries_waiting_mean"), Target::None);
        let for_each_core = run.metric("queries_per_second") / run.metric("cpu_cores");
        print_figure("queries/s a core", for_each_core, Target::None);
        print_figure("recall, %", run.metric("recall_percent"), Target::None);
        print_figure("1,000 IOPS", run.metric("read_iops") / 1e3, Target::None);
        print_figure("cores used", run.metric("cpu_cores"), Target::None);
    }
}
