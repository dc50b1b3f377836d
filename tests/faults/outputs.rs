//! Results, copies, exports and workflows on a filesystem that has no rename and no hard links.

use feedbench_testkit::{Behaviour, Call, Effect, Fault, Feedbench, SlowMount};
use rustix::io::Errno;
use std::fs;

const RUN: &str = "training run -m retinanet --data-dir null:// \
                   -p dataset.num_files_train=48 train.epochs=1 train.computation_time=1ms";
const WORKFLOW: &str = "doc: A test.
steps:
- {name: fetch, uses: core.get, with: {src: results}}
- {name: check, run: test -e mended}
";

#[test]
fn all_are_written_and_no_draft_stays() {
    for errno in [Errno::NOSYS, Errno::OPNOTSUPP] {
        let backing = tempfile::tempdir().unwrap();
        let fault = Some(Fault::on(Call::Rename, "", Effect::Fail(errno)));
        let mount = SlowMount::new(backing.path(), Behaviour { fault, ..Behaviour::default() });
        let feedbench = Feedbench::new(env!("CARGO_BIN_EXE_feedbench"), mount.path());
        let expect = |command: &str, code| {
            let ended = feedbench.run(command);
            assert_eq!(ended.code, Some(code), "{command}: {}", ended.stderr);
        };
        let read = |name: &str| fs::read_to_string(feedbench.path(name)).unwrap();

        expect(&format!("{RUN} --result-folder-name a --output-location shelf"), 0);
        expect("publish results/a --output-location shelf", 0);
        assert!(read("results/a/result.json").contains(r#""status": "completed""#));
        assert_eq!(read("shelf/a/result.json"), read("results/a/result.json"));
        for _ in 0..2 {
            expect("report results --format mlperf -o export", 0);
        }

        fs::write(feedbench.path("w.yaml"), WORKFLOW).unwrap();
        expect("workflow run w.yaml -o out", 1);
        fs::write(feedbench.path("mended"), "").unwrap();
        expect("workflow run w.yaml -o out --resume", 0);
        assert_eq!(read("out/artifacts/results/a/report.html"), read("results/a/report.html"));
        assert!(feedbench.path("out/002_check.try1/cmd_01.state").is_file());
        let state = read("out/task.state");
        expect("workflow run w.yaml -o out", 0);
        let archived = feedbench.path("cijoe-archive").read_dir().unwrap().next().unwrap().unwrap();
        assert_eq!(fs::read_to_string(archived.path().join("task.state")).unwrap(), state);

        assert!(mount.injector.has_struck());
        let all = walkdir::WalkDir::new(backing.path()).into_iter().map(Result::unwrap);
        let hidden = all
            .filter(|entry| entry.depth() > 0 && entry.file_name().as_encoded_bytes()[0] == b'.');
        assert_eq!(hidden.count(), 0);
    }
}
