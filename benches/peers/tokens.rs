//! How soon, and in how little memory, a run starts on 15 trillion tokens.

use crate::rig::{Rig, Target, print_figure};
use feedbench_core::units::MIB;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;

const FILES: u64 = 1000;
const DOCUMENTS: u64 = 15_000_000;
const DOCUMENT_TOKENS: u64 = 1000;
const TOKEN_BYTES: u64 = 4;

/// Makes the data and Megatron's indexes as holes, but for what a start reads of an index.
fn make_sparse_dataset(rig: &Rig) {
    fs::create_dir(rig.feedbench.path("data")).unwrap();
    let document_bytes = DOCUMENT_TOKENS * TOKEN_BYTES;
    let counts = [DOCUMENTS, DOCUMENTS + 1].map(u64::to_le_bytes).concat();
    let header = [&b"MMIDIDX\0\0"[..], &1u64.to_le_bytes(), &[4], &counts].concat();
    let lengths_end = header.len() as u64 + 4 * DOCUMENTS;
    let offsets_end = lengths_end + 8 * DOCUMENTS;
    for file in 0..FILES {
        let create = |extension| {
            File::create(rig.feedbench.path(&format!("data/{file}.{extension}"))).unwrap()
        };
        create("bin").set_len(DOCUMENTS * document_bytes).unwrap();
        let index = create("idx");
        index.set_len(offsets_end + 8 * (DOCUMENTS + 1)).unwrap();
        index.write_all_at(&header, 0).unwrap();
        index.write_all_at(&(DOCUMENT_TOKENS as u32).to_le_bytes(), lengths_end - 4).unwrap();
        let last_offset = (DOCUMENTS - 1) * document_bytes;
        index.write_all_at(&last_offset.to_le_bytes(), offsets_end - 8).unwrap();
    }
    rustix::fs::sync();
}

pub fn start(rig: &Rig) {
    make_sparse_dataset(rig);
    for (title, arguments) in [
        ("null://, 1,024 accelerators", "--data-dir null:// --num-accelerators 1024"),
        (
            "1,000 sparse files with indexes, mapped, 8 accelerators",
            "--data-dir data --num-accelerators 8 --params dataset.format=tokens",
        ),
    ] {
        let run = rig.feedbench.record(&format!(
            "training run -m llama3-8b --cpus 2 --duration 10s --no-diagnose {arguments}"
        ));
        assert!(run.metric("dataset_tokens") > 14.99e12);
        let before_epoch = run.json["elapsed_seconds"].as_f64().unwrap()
            - run.json["phases"][0]["seconds"].as_f64().unwrap();
        let first_step = before_epoch + run.metric("first_batch_wait_seconds");
        let memory = run.json["client"]["peak_rss_bytes"].as_f64().unwrap() / MIB as f64;
        println!("Llama 3 8B on 15 trillion tokens, two cores: {title}");
        print_figure("first step, s", first_step, Target::AtMost(1.0));
        print_figure("memory, MiB", memory, Target::AtMost(128.0));
    }
}
