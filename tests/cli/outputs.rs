//! A file whose name feedbench chooses replaces only one whose content shows it to be feedbench's.

use crate::feedbench;
use feedbench_testkit::Feedbench;
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

const RUN: &str = "training run -m retinanet --data-dir null:// \
                   -p dataset.num_files_train=48 train.epochs=1 train.computation_time=1ms";
const EXPORT: &str = "report results --format mlperf -o out";
const THEIRS: &str = "another program's";

fn with_result() -> Feedbench {
    let feedbench = feedbench();
    feedbench.record(&format!("{RUN} --result-folder-name a"));
    feedbench
}

fn put(feedbench: &Feedbench, name: &str, text: &str) {
    fs::create_dir_all(feedbench.path(name).parent().unwrap()).unwrap();
    fs::write(feedbench.path(name), text).unwrap();
}

fn contents(feedbench: &Feedbench, folder: &str) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = walkdir::WalkDir::new(feedbench.path(folder)).into_iter().map(Result::unwrap);
    let files = entries.filter(|entry| entry.file_type().is_file());
    files.map(|file| (file.path().into(), fs::read(file.path()).unwrap())).collect()
}

#[track_caller]
fn succeed(feedbench: &Feedbench, command: &str) {
    let ended = feedbench.run(command);
    assert_eq!(ended.code, Some(0), "{}", ended.stderr);
}

/// The command ends with `code`, names the file, and changes nothing under `out`.
#[track_caller]
fn assert_refused(feedbench: &Feedbench, command: &str, code: i32, name: &str) {
    let before = contents(feedbench, "out");
    feedbench.run(command).assert_error(code, &[name]);
    assert!(contents(feedbench, "out") == before, "{command} changed a file");
}

#[test]
fn publishing_replaces_no_file_of_anothers() {
    for name in ["report.html", "result.json"] {
        let feedbench = with_result();
        put(&feedbench, "results/a/first.txt", "is sent first");
        put(&feedbench, &format!("out/a/{name}"), THEIRS);
        assert_refused(&feedbench, "publish results/a --output-location out", 1, name);
    }
}

#[test]
fn publishing_again_keeps_a_file_that_was_changed_there() {
    let feedbench = with_result();
    let publish = "publish results/a --output-location out";
    put(&feedbench, "results/a/notes.txt", "ours");
    succeed(&feedbench, publish);
    // As if the first try had been cut short.
    fs::remove_file(feedbench.path("out/a/result.json")).unwrap();
    succeed(&feedbench, publish);
    put(&feedbench, "out/a/notes.txt", "mine");
    assert_refused(&feedbench, publish, 1, "notes.txt");
}

#[test]
fn the_probe_before_a_run_replaces_no_file() {
    let feedbench = feedbench();
    put(&feedbench, "out/a/feedbench-probe.txt", THEIRS);
    let run = format!("{RUN} --result-folder-name a --output-location out");
    assert_refused(&feedbench, &run, 2, "feedbench-probe.txt");
}

#[test]
fn no_link_below_the_named_folder_is_followed() {
    let publish = "publish results/a --output-location out";
    for (command, code, link) in [(publish, 1, "out/a"), (EXPORT, 2, "out/whatif")] {
        let feedbench = with_result();
        succeed(&feedbench, command);
        fs::remove_dir_all(feedbench.path(link)).unwrap();
        fs::create_dir(feedbench.path("elsewhere")).unwrap();
        symlink(feedbench.path("elsewhere"), feedbench.path(link)).unwrap();
        assert_refused(&feedbench, command, code, link);
        assert_eq!(feedbench.path("elsewhere").read_dir().unwrap().count(), 0);
    }
}

#[test]
fn an_export_replaces_its_own_files_and_no_others() {
    let feedbench = with_result();
    succeed(&feedbench, EXPORT);
    let exported = contents(&feedbench, "out");
    assert_eq!(exported.len(), 6);
    // The reference's own files have its keys, and no stamp.
    let theirs = r#"{"1": {"block1": {"start": "01:00", "end": "01:01", "duration": "60.00"}}}"#;
    for (path, text) in &exported {
        fs::write(path, theirs).unwrap();
        assert_refused(&feedbench, EXPORT, 2, path.file_name().unwrap().to_str().unwrap());
        fs::write(path, text).unwrap();
    }
    for (path, text) in exported.iter().filter(|file| file.0.extension().unwrap() != "txt") {
        fs::write(path, [text, &b"\n"[..]].concat()).unwrap();
    }
    succeed(&feedbench, EXPORT);
    assert!(contents(&feedbench, "out") == exported);
}

#[test]
fn init_and_manual_pages_replace_their_own_files_and_no_others() {
    let commands =
        [("init Acme out", "feedbench-organization.json"), ("man-pages out", "feedbench-report.1")];
    for (command, name) in commands {
        let feedbench = feedbench();
        let path = feedbench.path(&format!("out/{name}"));
        succeed(&feedbench, command);
        let ours = fs::read_to_string(&path).unwrap();
        fs::write(&path, format!("{ours}\n")).unwrap();
        succeed(&feedbench, command);
        assert_eq!(fs::read_to_string(&path).unwrap(), ours);
        fs::write(&path, THEIRS).unwrap();
        assert_refused(&feedbench, command, 2, name);
    }
}

#[test]
fn a_workflow_takes_no_folder_for_its_own_by_the_names_in_it() {
    let feedbench = feedbench();
    put(&feedbench, "w.yaml", "doc: A test.\nsteps: [{name: a, run: 'true'}]\n");
    for name in ["task.orig", "task.state"] {
        put(&feedbench, &format!("out/{name}"), THEIRS);
        assert_refused(&feedbench, "workflow run w.yaml -o out", 2, "other files");
    }
}

#[test]
fn a_resumed_workflow_keeps_files_that_were_edited() {
    for name in ["task.orig", "config.orig", "report.html", "result.json"] {
        let feedbench = feedbench();
        put(&feedbench, "w.yaml", "doc: A test.\nsteps: [{name: a, run: 'false'}]\n");
        assert_eq!(feedbench.run("workflow run w.yaml -o out").code, Some(1));
        put(&feedbench, &format!("out/{name}"), THEIRS);
        assert_refused(&feedbench, "workflow run w.yaml -o out --resume", 2, name);
    }
}
