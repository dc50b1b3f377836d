//! Members of a mix that share one budget of bytes, against arithmetic.

use crate::feedbench;
use feedbench_testkit::{Cgroup, Disk, Feedbench};
use serde_json::{Value, json};

const RATE: u64 = 64 << 20;

fn run(feedbench: &Feedbench, commands: &[String]) -> Value {
    let member = |(command, number)| json!({"name": format!("m{number}"), "command": command});
    let members: Vec<Value> = commands.iter().zip(1..).map(member).collect();
    std::fs::write(feedbench.path("mix.yaml"), json!(members).to_string()).unwrap();
    feedbench.record("mix mix.yaml").json
}

fn figures(record: &Value, name: &str) -> Vec<f64> {
    let members = record["phases"].as_array().unwrap().iter();
    members.map(|member| member["metrics"][name].as_f64().unwrap()).collect()
}

#[test]
fn readers_of_a_throttled_device_divide_its_rate() {
    let mut feedbench = feedbench();
    let disk = Disk::ext4(128);
    let throttle = Cgroup::throttle(&disk, Some(RATE), None);
    feedbench.launch_with(throttle.launcher());
    // The throttle works in slices of 0.1 s, so the overlap must be seconds long even if one member
    // gets ahead and slows the other's set-up.
    let reader = |name: &str| {
        std::fs::create_dir(disk.mount.path().join(name)).unwrap();
        format!(
            "io run {}/{name} --size 16m --block-size 128k --queue-depth 16 --duration 6",
            disk.mount
        )
    };
    let record = run(&feedbench, &["a", "b"].map(reader));
    let is_near = |found: f64, expected: f64| (found / expected - 1.0).abs() < 0.05;
    assert!(
        figures(&record, "alone_bytes_per_second").into_iter().all(|it| is_near(it, RATE as f64)),
        "{}",
        record["phases"]
    );
    assert!(
        is_near(figures(&record, "together_bytes_per_second").iter().sum(), RATE as f64),
        "{}",
        record["phases"]
    );
    assert!(is_near(figures(&record, "kept_percent").iter().sum(), 100.0), "{}", record["phases"]);
    assert_eq!(record["metrics"]["limited_by_client"], 0);
}

#[test]
fn members_that_share_too_little_processor_time_are_said_to_fight_over_the_client() {
    let mut feedbench = feedbench();
    let quota = Cgroup::cpu(50);
    feedbench.launch_with(quota.launcher());
    let flat_out = "training run -m retinanet --data-dir null:// --duration 2 \
                    -p train.computation_time=0 dataset.num_files_train=100000000";
    let record = run(&feedbench, &[flat_out.into(), flat_out.into()]);
    assert_eq!(
        record["metrics"]["limited_by_client"], 1,
        "{} {}",
        record["phases"], record["limits"]
    );
}

#[test]
fn members_that_share_nothing_lose_nothing_although_one_cuts_the_others_trial() {
    let members = [
        "kvcache run --option 1 --trials 1 --duration 8 --scale 1e-5 --data-dir null://",
        "training run -m retinanet --data-dir null:// --duration 4",
    ];
    let record = run(&feedbench(), &members.map(String::from));
    let kept = figures(&record, "kept_percent");
    assert!(kept.iter().all(|percent| (percent - 100.0).abs() < 10.0), "{kept:?}");
}
