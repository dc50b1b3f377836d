//! What users stored with a release opens in this one. A release's folder is never changed.

use crate::feedbench;
use feedbench_testkit::{Feedbench, run_tool};
use serde_json::Value;
use std::fs;
use std::process::Command;

/// A copy of each release's files, to work in.
fn releases() -> Vec<Feedbench> {
    let all = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released")).unwrap();
    let folders = all.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir());
    let copies: Vec<Feedbench> = folders
        .map(|folder| {
            let feedbench = feedbench();
            run_tool(Command::new("cp").arg("-R").arg(folder.join(".")).arg(feedbench.path("")));
            feedbench
        })
        .collect();
    assert!(!copies.is_empty());
    copies
}

fn stored(feedbench: &Feedbench, name: &str) -> Value {
    serde_json::from_slice(&fs::read(feedbench.path(&format!("saved/{name}/result.json"))).unwrap())
        .unwrap()
}

/// The places in `old` whose values `new` lacks or has changed.
fn lost(old: &Value, new: &Value, place: String) -> Vec<String> {
    let below = |key: String, old, new| lost(old, new, format!("{place}/{key}"));
    match old {
        Value::Object(old) => {
            old.iter().flat_map(|(key, old)| below(key.clone(), old, &new[key])).collect()
        }
        Value::Array(old) => {
            old.iter().zip(0..).flat_map(|(old, at)| below(at.to_string(), old, &new[at])).collect()
        }
        _ if old == new => Vec::new(),
        _ => vec![place],
    }
}

#[test]
fn results_open_whole() {
    for feedbench in releases() {
        for entry in fs::read_dir(feedbench.path("saved")).unwrap() {
            let name = entry.unwrap().file_name().into_string().unwrap();
            let old = stored(&feedbench, &name);
            let record: feedbench_core::record::Record =
                serde_json::from_value(old.clone()).unwrap();
            assert_eq!(lost(&old, &serde_json::json!(record), name.clone()), [""; 0]);
            let shown = feedbench.run(&format!("report saved/{name} -o {name}.html"));
            assert_eq!(shown.code, Some(0), "{}", shown.stderr);
        }
        let compared = feedbench.run("compare saved/training saved/training");
        assert_eq!(compared.code, Some(0), "{}", compared.stderr);
    }
}

#[test]
fn datasets_are_what_their_manifests_say_byte_for_byte() {
    for feedbench in releases() {
        for model in ["retinanet", "unet3d", "resnet50", "dlrm"] {
            let read = feedbench.record(&format!(
                "training run -m {model} --data-dir data --verify --io-mode buffered \
                 --params train.epochs=1 train.computation_time=0 reader.batch_size=1"
            ));
            let files = fs::read_dir(feedbench.path(&format!("data/{model}/train"))).unwrap();
            let bytes: u64 = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();
            assert_eq!(read.metric("read_bytes"), bytes as f64, "{model}");
        }
        feedbench.record("clean data");
        assert_eq!(fs::read_dir(feedbench.path("data")).unwrap().count(), 0);
    }
}

#[test]
fn models_tokens_and_shards_are_read_whole_and_cleaned() {
    let mut checked = 0;
    for feedbench in releases().iter().filter(|release| release.path("llm").exists()) {
        for model in ["llama3-8b", "videomae"] {
            let read = feedbench.record(&format!(
                "training run -m {model} --data-dir llm --verify --io-mode buffered \
                 --params train.epochs=1 train.computation_time=0 reader.batch_size=1"
            ));
            assert_eq!(
                read.json["metrics"]["read_bytes"],
                stored(feedbench, model)["metrics"]["read_bytes"]
            );
        }
        let load = feedbench.record("weights run --data-dir llm --loader eager");
        assert_eq!(
            load.json["metrics"]["read_bytes"],
            stored(feedbench, "weights")["metrics"]["read_bytes"]
        );
        feedbench.record("clean llm");
        assert_eq!(fs::read_dir(feedbench.path("llm")).unwrap().count(), 0);
        checked += 1;
    }
    assert!(checked > 0);
}

#[test]
fn a_vector_index_gives_the_recall_that_it_gave() {
    for feedbench in releases() {
        let search = feedbench.record("vectordb run --data-dir data --runs 1 --queries 20");
        let then = stored(&feedbench, "vectordb")["metrics"]["recall_percent"].as_f64().unwrap();
        assert!(search.metric("recall_percent") >= then && then > 90.0);
    }
}

#[test]
fn a_workflow_goes_on_where_it_stopped() {
    for feedbench in releases() {
        fs::write(feedbench.path("mended"), "").unwrap();
        let resumed = feedbench.record(
            "workflow run -c workflow/config.toml workflow/task.yaml -o workflow/out --resume",
        );
        assert_eq!(resumed.metric("steps_passed"), 2.0);
        assert!(!feedbench.path("trace").exists(), "the first step ran again");
    }
}
