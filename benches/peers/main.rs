//! feedbench beside its peers, in turns on the same storage. See docs/performance.md.
//!
//! `scripts/bench DIR [NAME...]` installs the peers and starts this.

mod bucket;
mod checkpointing;
mod chunks;
mod dataset;
mod generating;
mod hosts;
mod kvcache;
mod metadata;
mod raw;
mod reading;
mod reports;
mod rig;
mod scaling;
mod tokens;
mod vectordb;
mod weights;
mod weights_fidelity;
mod workflow;

use rig::Rig;

type Benchmark = fn(&Rig);

const BENCHMARKS: &[(&str, Benchmark)] = &[
    ("retinanet", reading::retinanet),
    ("unet3d", reading::unet3d),
    ("shards", reading::shards),
    ("tokens", tokens::start),
    ("fuse", reading::fuse),
    ("null", reading::null),
    ("on-time", reading::on_time),
    ("payload", generating::payload),
    ("datagen", generating::datagen),
    ("checkpoint", checkpointing::beside_fio),
    ("checkpoint-null", checkpointing::null),
    ("training-checkpoints", checkpointing::during_training),
    ("kvcache", kvcache::beside_fio),
    ("kvcache-null", kvcache::null),
    ("kvcache-chunks", chunks::all),
    ("weights", weights::beside_peers),
    ("weights-fidelity", weights_fidelity::beside_real_loaders),
    ("vectordb", vectordb::beside_diskannpy),
    ("vectordb-null", vectordb::null),
    ("metadata", metadata::beside_fio),
    ("bucket", bucket::beside_peers),
    ("hosts", hosts::null),
    ("io", raw::file),
    ("io-null", raw::null),
    ("dataset", dataset::back_ends),
    ("dataset-index", dataset::index),
    ("workflow", workflow::over_ssh),
    ("report", reports::merge),
    ("tenfold", scaling::tenfold),
];

fn main() {
    let mut words = std::env::args().skip(1).filter(|word| word != "--bench");
    let Some(folder) = words.next() else {
        return println!("usage: scripts/bench DIR [NAME...]");
    };
    let chosen: Vec<String> = words.collect();
    let names: Vec<&str> = BENCHMARKS.iter().map(|benchmark| benchmark.0).collect();
    if let Some(unknown) = chosen.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("{}", feedbench_core::suggest::unknown("benchmark", unknown, &names));
        std::process::exit(2);
    }
    for (name, benchmark) in BENCHMARKS {
        if chosen.is_empty() || chosen.iter().any(|chosen| chosen == name) {
            benchmark(&Rig::new(&folder));
        }
    }
}
