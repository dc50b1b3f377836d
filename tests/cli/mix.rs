use crate::feedbench;
use feedbench_testkit::{Ended, Feedbench};
use serde_json::{Value, json};

const TRAINING: &str = "training run -m retinanet --data-dir null:// --duration 1.5";
const CHECKPOINTS: &str = "checkpointing run -m llama3-8b --scale 1e-5 --num-checkpoints-write 2 \
                           --num-checkpoints-read 0 -p checkpoint.time_between_checkpoints=0.1";

fn mix(feedbench: &Feedbench, members: Value, flags: &str) -> Ended {
    std::fs::write(feedbench.path("mix.yaml"), members.to_string()).unwrap();
    feedbench.run(&format!("mix mix.yaml --json {flags}"))
}

#[test]
fn members_without_a_storage_take_that_of_the_mix() {
    let elsewhere = format!("{CHECKPOINTS} --checkpoint-folder null://");
    let members = json!([{"command": TRAINING}, {"command": CHECKPOINTS}, {"name": "other", "command": elsewhere}]);
    let ended = mix(&feedbench(), members, "--data-dir data --dry-run");
    assert_eq!(ended.code, Some(0), "{}", ended.stderr);
    let place = |member: usize| {
        let line = ended.json["plan"]["members"][member]["command_line"].to_string();
        ["null://", "--data-dir=data"].map(|word| line.contains(word))
    };
    assert_eq!([0, 1, 2].map(place), [[true, false], [false, true], [true, false]]);
    feedbench()
        .run("mix mix.yaml --data-endpoint http://127.0.0.1:1")
        .assert_error(2, &["--data-dir"]);
}

#[test]
fn each_member_runs_alone_and_then_beside_the_others_from_its_start() {
    let feedbench = feedbench();
    let members = json!([
        {"command": format!("feedbench {TRAINING}")},
        {"name": "saves", "start": "300 ms", "command": format!("{CHECKPOINTS} --data-dir null://?latency=50ms")},
        {"command": "kvcache run --option 1 --trials 1 --duration 1.5 --scale 1e-5 --data-dir data"},
    ]);
    let ended = mix(&feedbench, members, "--result-folder-name r");
    assert_eq!(ended.code, Some(0), "{}", ended.stderr);
    let saves = &ended.json["members"][1];
    for run in ["alone", "together"] {
        assert_eq!(
            saves[run]["metrics"]["write_bytes"],
            saves["alone"]["metrics"]["checkpoint_bytes"].as_u64().unwrap() * 2
        );
    }
    let points = saves["together"]["series"]["points"].as_array().unwrap();
    let began = points.iter().find(|point| point["stage"] == 1).unwrap()["seconds"].as_f64();
    assert!(began > Some(0.4) && ended.metric("overlap_seconds") > 0.2, "{began:?}");
    let names: Vec<&Value> =
        ended.json["phases"].as_array().unwrap().iter().map(|it| &it["name"]).collect();
    assert_eq!(names, ["training", "saves", "kvcache"]);
    assert!(ended.json["phases"][1]["metrics"]["kept_percent"].is_number());
    let page = std::fs::read_to_string(feedbench.path("results/r/report.html")).unwrap();
    assert!(page.contains("in which all ran") && page.contains("<h3>All together"));
    assert_eq!(feedbench.path("data").read_dir().unwrap().count(), 0);
}

#[test]
fn members_that_do_not_meet_get_no_figure() {
    let members = json!([
        {"name": "first", "command": "io run null:// --duration 0.1 --warm-up 0"},
        {"name": "later", "command": "io run null:// --duration 0.1 --warm-up 0", "start": 3},
    ]);
    let ended = mix(&feedbench(), members, "");
    assert!(ended.warns("short_overlap") && ended.json["metrics"]["least_kept_percent"].is_null());
}

#[test]
fn a_member_that_fails_is_named_and_the_earlier_runs_are_kept() {
    let members = json!([
        {"command": "io run null:// --duration 0.1 --warm-up 0"},
        {"name": "lacking", "command": "training run -m retinanet --data-dir ."},
    ]);
    let ended = mix(&feedbench(), members, "");
    ended.assert_error(2, &["lacking: ", "datagen"]);
    assert_eq!(ended.json["status"], "failed");
    assert!(ended.json["members"][0]["alone"]["metrics"]["iops"].as_f64() > Some(0.0));
}

#[test]
fn mistakes_are_named_before_anything_runs() {
    let feedbench = feedbench();
    std::os::unix::fs::symlink(".", feedbench.path("link")).unwrap();
    let saves = format!("{CHECKPOINTS} --data-dir .");
    for (member, cause) in [
        (
            json!({"name": "b", "command": format!("{CHECKPOINTS} --data-dir link")}),
            "a and b would share link/llama3-8b",
        ),
        (json!({"name": "b", "command": "dataset load --data-dir ."}), "a and b would share"),
        (json!({"name": "a", "command": TRAINING}), "two members are called a"),
        (
            json!({"command": "training search -m retinanet --data-dir null://"}),
            "member 2: a member must do fixed work",
        ),
        (json!({"command": format!("{TRAINING} --hosts x,y")}), "takes no --hosts"),
        (json!({"command": format!("{TRAINING} --results-dir x")}), "takes no --results-dir"),
        (json!({"command": format!("{TRAINING} --duratio 3")}), "--duration"),
        (json!({"command": format!("{TRAINING} --cpu-list 0")}), "takes no --cpu-list"),
        (
            json!({"command": format!("{TRAINING} --data-parameter key hunter2")}),
            "a word that belongs to no flag",
        ),
        (json!({"command": "training"}), "give a whole command"),
        (json!({"command": "trainig run"}), "did you mean 'training'"),
        (json!({"command": "mix mix.yaml"}), "unknown workload 'mix'"),
        (json!({"command": TRAINING, "strat": 1}), "did you mean 'start'"),
        (json!({"command": TRAINING, "start": "soon"}), "start: "),
        (json!({"name": "b"}), "b: it needs a command"),
    ] {
        let ended = mix(&feedbench, json!([{"name": "a", "command": saves}, member]), "");
        ended.assert_error(2, &["mix.yaml", cause]);
    }
    mix(&feedbench, json!([{"command": TRAINING}]), "").assert_error(2, &["2 to 8 members"]);
    assert!(!feedbench.path("results").exists());
}

#[test]
fn a_members_credentials_reach_no_record() {
    let command = format!(
        "{CHECKPOINTS} --data-dir s3://bucket/a --data-parameter aws_access_key_id=dummy --data-parameter aws_secret_access_key=hunter2hunter2"
    );
    let members = json!([{"command": command}, {"command": TRAINING}]);
    let ended = mix(&feedbench(), members, "--dry-run");
    assert_eq!(ended.code, Some(0), "{}", ended.stderr);
    assert!(
        ended.stdout.contains("REDACTED") && !(ended.stdout + &ended.stderr).contains("hunter2")
    );
}
