//! Model loading: generated models, the places where users keep theirs, and damaged files.

use crate::feedbench;
use feedbench_testkit::{Ended, Feedbench};
use std::fs;
use std::path::PathBuf;

const DATAGEN: &str = "weights datagen -m llama3-8b --scale 5e-4 --data-dir data";
const MODEL: &str = "data/weights-llama3-8b";
const SECOND: &str = "model-00002-of-00004.safetensors";

fn with_model() -> Feedbench {
    let feedbench = feedbench();
    feedbench.record(DATAGEN);
    feedbench
}

/// Copies the model, as a user's own, without feedbench's marker and manifest.
fn copy_to(feedbench: &Feedbench, folder: &str) -> PathBuf {
    let folder = feedbench.path(folder);
    fs::create_dir_all(&folder).unwrap();
    for file in fs::read_dir(feedbench.path(MODEL)).unwrap().map(Result::unwrap) {
        if !file.file_name().to_string_lossy().contains("feedbench") {
            fs::copy(file.path(), folder.join(file.file_name())).unwrap();
        }
    }
    folder
}

fn shard_bytes(feedbench: &Feedbench) -> f64 {
    let files = fs::read_dir(feedbench.path(MODEL)).unwrap().map(|file| file.unwrap().path());
    let shards = files.filter(|path| path.extension().is_some_and(|it| it == "safetensors"));
    shards.map(|path| path.metadata().unwrap().len() as f64).sum()
}

fn loaders(run: &Ended) -> Vec<&str> {
    run.json["phases"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()).collect()
}

#[test]
fn every_loader_loads_a_generated_model_and_clean_removes_it() {
    let feedbench = with_model();
    for ranks in [1, 4] {
        let run =
            feedbench.record(&format!("weights run --data-dir data --tensor-parallel {ranks}"));
        assert_eq!(loaders(&run), ["mmap", "prefetch", "eager", "streamer", "direct"]);
        for phase in run.json["phases"].as_array().unwrap() {
            assert_eq!(phase["metrics"]["read_bytes"], shard_bytes(&feedbench), "{phase}");
        }
        assert_eq!(run.metric("load_seconds"), run.json["phases"][0]["seconds"]);
        assert_eq!((run.metric("tensors"), run.metric("files")), (291.0, 4.0));
    }
    let shown = feedbench.run("weights run --data-dir data -m llama3-8b --loader eager").stdout;
    for words in
        ["--safetensors-load-strategy eager", "--weight-loader-disable-mmap", "At full size"]
    {
        assert!(shown.contains(words), "{words}: {shown}");
    }
    assert!(shown.starts_with("llama3-8b at a scale of 0.0005 on 1 rank loads in"), "{shown}");
    let without_storage = feedbench.run("weights run --data-dir null:// -m llama3-8b").stdout;
    assert!(without_storage.contains("loads in") && !without_storage.contains("vLLM"));
    feedbench.record("clean data");
    assert_eq!(fs::read_dir(feedbench.path("data")).unwrap().count(), 0);
}

#[test]
fn datagen_mends_what_is_missing_or_short() {
    let feedbench = with_model();
    let path = feedbench.path(MODEL).join(SECOND);
    let whole = fs::read(&path).unwrap();
    fs::write(&path, &whole[..whole.len() / 2]).unwrap();
    fs::remove_file(feedbench.path(MODEL).join("model.safetensors.index.json")).unwrap();
    assert_eq!(feedbench.record(DATAGEN).metric("files_kept"), 3.0);
    assert!(fs::read(&path).unwrap() == whole);
    feedbench.run(&DATAGEN.replace("5e-4", "1e-3")).assert_error(2, &["--scale 0.0005"]);
    fs::remove_file(feedbench.path(MODEL).join("feedbench-manifest.json")).unwrap();
    feedbench.run("weights run --data-dir data").assert_error(2, &["is not whole"]);
}

#[test]
fn a_model_is_found_in_a_folder_a_cache_and_as_one_file() {
    let feedbench = with_model();
    let blobs = copy_to(&feedbench, "cache/hub/models--org--name/blobs");
    let repository = blobs.parent().unwrap();
    for revision in ["0123abc", "4567def"] {
        fs::create_dir_all(repository.join("snapshots").join(revision)).unwrap();
    }
    for name in fs::read_dir(&blobs).unwrap().map(|file| file.unwrap().file_name()) {
        let link = repository.join("snapshots/4567def").join(&name);
        std::os::unix::fs::symlink(PathBuf::from("../../blobs").join(name), link).unwrap();
    }
    fs::create_dir(repository.join("refs")).unwrap();
    fs::write(repository.join("refs/main"), "4567def").unwrap();
    let own = copy_to(&feedbench, "own");
    // Mistral's repositories hold the model twice, and only the index tells which files count.
    fs::copy(own.join(SECOND), own.join("consolidated.safetensors")).unwrap();
    for (place, title) in [
        ("own", "own"),
        ("cache", "org/name"),
        ("cache -m org/name", "org/name"),
        ("cache/hub/models--org--name/snapshots/4567def", "org/name"),
        (MODEL, "llama3-8b"),
    ] {
        let run = feedbench.record(&format!("weights run --loader mmap --data-dir {place}"));
        assert_eq!(run.metric("read_bytes"), shard_bytes(&feedbench), "{place}");
        assert_eq!(run.json["plan"]["model"], title);
    }
    let one =
        feedbench.record("weights run --loader direct --data-dir own/consolidated.safetensors");
    assert_eq!(one.metric("read_bytes"), own.join(SECOND).metadata().unwrap().len() as f64);
    assert_eq!(fs::read_dir(own).unwrap().count(), 7, "nothing was written there");
}

#[test]
fn a_damaged_model_is_refused_with_the_name_of_the_file() {
    let feedbench = with_model();
    let own = copy_to(&feedbench, "own");
    let whole = fs::read(own.join(SECOND)).unwrap();
    let with_header =
        |text: &str| [&(text.len() as u64).to_le_bytes(), text.as_bytes(), &[0; 4]].concat();
    let run = || feedbench.run("weights run --data-dir own");
    for (bytes, cause) in [
        (whole[..whole.len() - 1].to_vec(), "cut short"),
        (whole[..100].to_vec(), "cut short"),
        (Vec::new(), "cut short"),
        ([&whole[..], b"x"].concat(), "beyond its last tensor"),
        (
            b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n".to_vec(),
            "Git LFS",
        ),
        ([&100_000_001u64.to_le_bytes()[..], &whole].concat(), "over the limit"),
        (
            with_header(r#"{"a":{"dtype":"U8","shape":[400],"data_offsets":[0,400]}}"#),
            "its header needs",
        ),
        (with_header(r#"{"a":{"dtype":"U8","shape":[4],"data_offsets":[400,404]}}"#), "offset"),
        (with_header("<html>"), "not that of safetensors"),
    ] {
        fs::write(own.join(SECOND), bytes).unwrap();
        run().assert_error(2, &[SECOND, cause]);
    }
    fs::remove_file(own.join(SECOND)).unwrap();
    run().assert_error(2, &[SECOND, "is missing"]);
    let index = own.join("model.safetensors.index.json");
    fs::write(&index, r#"{"weight_map": {"a": "../data/x.safetensors"}}"#).unwrap();
    run().assert_error(2, &["index.json", "within its folder"]);
    fs::remove_file(index).unwrap();
    run().assert_error(2, &[SECOND, "is missing"]);
}

#[test]
fn bad_flags_are_named() {
    let feedbench = with_model();
    fs::create_dir(feedbench.path("empty")).unwrap();
    for (flags, causes) in [
        ("data --tensor-parallel 3", &["32 attention heads", "config.json"][..]),
        ("data --tensor-parallel 0", &["--tensor-parallel"]),
        ("data -m llama3-70b", &["weights datagen --model llama3-70b"]),
        ("data --loader mmap,mmap", &["twice"]),
        ("data --io-mode direct", &["--loader"]),
        ("data --scale 0.5", &["--scale"]),
        ("empty", &["holds no .safetensors"]),
        ("null://", &["--model"]),
    ] {
        feedbench.run(&format!("weights run --data-dir {flags}")).assert_error(2, causes);
    }
    feedbench.record("weights datagen -m gpt-oss-120b --scale 1e-9 --data-dir null://");
    fs::create_dir(feedbench.path("data/weights-other")).unwrap();
    feedbench.run("weights run --data-dir data").assert_error(2, &["llama3-8b, other", "--model"]);
}

#[test]
fn shards_from_zero_and_a_configuration_of_pythons_are_read() {
    let feedbench = with_model();
    let own = copy_to(&feedbench, "own");
    fs::remove_file(own.join("model.safetensors.index.json")).unwrap();
    let name = |number, last| format!("model-0000{number}-of-0000{last}.safetensors");
    for number in 1..=4 {
        fs::rename(own.join(name(number, 4)), own.join(name(number - 1, 3))).unwrap();
    }
    fs::write(own.join("config.json"), r#"{"time_step_limit": [0.0, Infinity]}"#).unwrap();
    for number in [0, 2] {
        let run = feedbench.record(&format!(
            "weights run --loader direct --tensor-parallel 2 --data-dir own/{}",
            name(number, 3)
        ));
        assert_eq!(run.metric("read_bytes"), shard_bytes(&feedbench));
    }
}
