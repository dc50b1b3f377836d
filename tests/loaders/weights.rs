//! Our models under the safetensors package, and other people's under feedbench.

use feedbench_testkit::{Feedbench, run_tool};
use serde_json::Value;
use std::fs::File;
use std::process::Command;

fn feedbench() -> Feedbench {
    Feedbench::new(env!("CARGO_BIN_EXE_feedbench"), env!("CARGO_TARGET_TMPDIR"))
}

fn python(feedbench: &Feedbench, arguments: &[&str]) -> Value {
    let mut python = Command::new("python3");
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/loaders/real_weights.py"));
    serde_json::from_str(&run_tool(python.args(arguments).current_dir(feedbench.path("")))).unwrap()
}

#[test]
fn safetensors_opens_every_family_that_we_generate() {
    let feedbench = feedbench();
    let families = [
        ("llama3-8b", 291),
        ("qwen3-235b-a22b", 36_945),
        ("deepseek-v3", 91_991),
        ("gpt-oss-120b", 687),
    ];
    for (model, _) in families {
        feedbench.record(&format!("weights datagen -m {model} --scale 1e-9 --data-dir data"));
    }
    let opened = python(&feedbench, &["open_generated", "data"]);
    for (model, tensors) in families {
        let size = feedbench.record(&format!("weights datasize -m {model} --scale 1e-9"));
        let found = &opened[format!("weights-{model}")];
        assert_eq!(found["tensors"], tensors, "{model}");
        assert_eq!(found["bytes"].as_f64(), Some(size.metric("bytes")), "{model}");
    }
}

#[test]
fn a_real_model_is_loaded_out_of_the_hugging_face_cache() {
    const MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";
    let feedbench = feedbench();
    let cache = concat!(env!("CARGO_TARGET_TMPDIR"), "/huggingface");
    let real = python(&feedbench, &["download", cache, MODEL]);
    let line = format!("weights run --data-dir {cache} -m {MODEL}");
    let run = feedbench.record(&line);
    for metric in ["tensors", "model_bytes", "read_bytes"] {
        assert_eq!(Some(run.metric(metric)), real[metric].as_f64(), "{metric}");
    }
    assert_eq!(run.json["phases"].as_array().unwrap().len(), 5);
    feedbench.run(&format!("{line} --tensor-parallel 8")).assert_error(2, &["12 attention heads"]);
}

#[test]
fn every_type_of_gguf_has_the_size_that_the_gguf_package_gives_it() {
    let feedbench = feedbench();
    let written = python(&feedbench, &["write_each_type", "."]);
    let sizes = written.as_object().unwrap();
    assert!(sizes.len() > 30, "{written}");
    for (file, bytes) in sizes {
        let found = feedbench.record(&format!("weights run --dry-run --data-dir {file}"));
        assert_eq!(Some(found.metric("model_bytes")), bytes.as_f64(), "{file}");
    }
}

#[test]
fn gguf_is_loaded_whole_and_split_and_refused_if_cut_short() {
    let feedbench = feedbench();
    let written = python(&feedbench, &["write_gguf", "."]);
    for (place, kind, files) in [
        ("whole", "whole", 1.0),
        ("split", "split", 4.0),
        ("split/model-00001-of-00004.gguf", "split", 4.0),
    ] {
        let run = feedbench.record(&format!("weights run --data-dir {place}"));
        assert_eq!(run.json["plan"]["loaders"], serde_json::json!(["mmap", "direct"]));
        assert_eq!((run.metric("files"), run.metric("tensors")), (files, 6.0), "{place}");
        for metric in ["model_bytes", "read_bytes"] {
            assert_eq!(Some(run.metric(metric)), written[kind][metric].as_f64(), "{place}");
        }
    }
    let third = "split/model-00003-of-00004.gguf";
    let file = File::options().write(true).open(feedbench.path(third)).unwrap();
    for length in [file.metadata().unwrap().len() - 100, 50] {
        file.set_len(length).unwrap();
        feedbench.run("weights run --data-dir split").assert_error(2, &[third, "cut short"]);
    }
    std::fs::remove_file(feedbench.path(third)).unwrap();
    feedbench.run("weights run --data-dir split").assert_error(2, &[third, "is missing"]);
}
