//! Sets a case's limits, and runs feedbench under them.

use crate::bucket::Bucket;
use crate::cases::{Case, Limit, Neighbour};
use feedbench_testkit::{Behaviour, Call, Cgroup, Disk, Ended, Feedbench, SlowMount};
use serde_json::Value;
use std::process::{Child, Command};
use std::time::Duration;

pub const MIB: u64 = 1 << 20;

/// A process that ends when this is dropped.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn binary() -> String {
    std::env::var("FEEDBENCH").unwrap_or(env!("CARGO_BIN_EXE_feedbench").into())
}

pub fn feedbench() -> Feedbench {
    Feedbench::new(binary(), env!("CARGO_TARGET_TMPDIR"))
}

pub struct Scene {
    case: &'static Case,
    _neighbours: Vec<Process>,
    groups: Vec<Cgroup>,
    bucket: Option<Bucket>,
    mount: Option<SlowMount>,
    disk: Disk,
}

fn behaviour_of(limits: &[Limit]) -> Option<Behaviour> {
    let mut behaviour = Behaviour { delays_writes: true, ..Behaviour::default() };
    if !limits.iter().any(|limit| matches!(limit, Limit::NamesCached)) {
        // With a ration, the kernel remembers no name. Else the mount would get faster as it is read.
        behaviour.rations.push((Call::Rename, 1e6));
    }
    let mut is_needed = false;
    for limit in limits {
        match *limit {
            Limit::Latency(milliseconds) => behaviour.latency = Duration::from_millis(milliseconds),
            Limit::Jitter(milliseconds) => behaviour.jitter = Duration::from_millis(milliseconds),
            Limit::Ration(call, per_second) => behaviour.rations.push((call, per_second)),
            Limit::ServerMib(mib) => behaviour.bytes_per_second = Some((mib * MIB) as f64),
            _ => continue,
        }
        is_needed = true;
    }
    is_needed.then_some(behaviour)
}

fn start_neighbours(neighbour: Neighbour) -> Vec<Process> {
    let niceness = match neighbour {
        Neighbour::None => return Vec::new(),
        Neighbour::Idle => "19",
        Neighbour::Equal => "0",
    };
    let start = |_| {
        let mut command = Command::new("nice");
        Process(command.args(["-n", niceness, "sh", "-c", "while :; do :; done"]).spawn().unwrap())
    };
    (0..std::thread::available_parallelism().unwrap().get()).map(start).collect()
}

impl Scene {
    pub fn new(case: &'static Case) -> Self {
        let disk = Disk::ext4(2048);
        let bucket = Bucket::if_needed(case.limits, &disk);
        let mut scene =
            Self { case, _neighbours: Vec::new(), groups: Vec::new(), bucket, mount: None, disk };
        scene.prepare("");
        scene.mount =
            behaviour_of(case.limits).map(|it| SlowMount::new(scene.disk.mount.path(), it));
        scene.bucket.iter().for_each(|bucket| bucket.limit(case.limits));
        let throttled = Cgroup::throttle(&scene.disk, None, None);
        for limit in case.limits {
            match *limit {
                Limit::Disk(name, rate) => throttled.set_throttle(&scene.disk, name, rate),
                Limit::CpuPercent(percent) => scene.groups.push(Cgroup::cpu(percent)),
                _ => {}
            }
        }
        scene.groups.insert(0, throttled);
        scene._neighbours = start_neighbours(case.neighbour);
        scene
    }

    fn place(&self, is_limited: bool) -> String {
        let folder = self
            .mount
            .as_ref()
            .filter(|_| is_limited)
            .map_or(self.disk.mount.path(), SlowMount::path);
        self.bucket.as_ref().map_or(folder.display().to_string(), |bucket| bucket.place(is_limited))
    }

    /// Makes the data, with no limit on it.
    fn prepare(&self, more: &str) {
        if !self.case.prepare.is_empty() {
            feedbench().record(
                &format!("{} {more}", self.case.prepare).replace("DIR", &self.place(false)),
            );
        }
    }

    fn run(&self, words: &str) -> Ended {
        let mut feedbench = feedbench();
        feedbench.launch_with(self.groups.iter().flat_map(Cgroup::launcher));
        std::thread::scope(|scope| {
            for limit in self.case.limits {
                if let Limit::DiskLater(seconds, name, rate) = *limit {
                    scope.spawn(move || {
                        std::thread::sleep(Duration::from_secs(seconds));
                        self.groups[0].set_throttle(&self.disk, name, rate);
                    });
                }
            }
            feedbench.record(&words.replace("DIR", &self.place(true)))
        })
    }

    pub fn measure(&self) -> Value {
        self.run(&format!("{} --diagnose", self.case.command.replace(['[', ']'], ""))).json
    }

    /// Does what the record advises, and returns the bytes a second. The advice's arguments take the
    /// place of the command's in brackets.
    pub fn follow(&self, record: &Value) -> f64 {
        let limit = &record["limits"][0];
        let mut command = self.case.command.to_string();
        if let Some(words) = limit["arguments"].as_array() {
            let words: Vec<&str> = words.iter().map(|word| word.as_str().unwrap()).collect();
            command.replace_range(
                command.find('[').unwrap()..=command.find(']').unwrap(),
                &words.join(" "),
            );
        } else {
            self.write_larger_files(limit["advice"].as_str().unwrap());
            command = command.replace("DIR", "DIR/larger").replace(['[', ']'], "");
        }
        let metrics = &self.run(&command).json["metrics"];
        let rates = ["bytes_per_second", "read_bytes_per_second", "write_bytes_per_second"];
        rates.iter().find_map(|&name| metrics[name].as_f64()).unwrap()
    }

    fn write_larger_files(&self, advice: &str) {
        assert!(self.case.limits.iter().any(|limit| matches!(limit, Limit::Ration(Call::Open, _))));
        let (_, rest) = advice.split_once("files of ").unwrap();
        let size = rest.split_once(" would").unwrap().0.replace(' ', "");
        let bytes = feedbench_core::units::parse_size(&size).unwrap();
        feedbench().record(&format!(
            "training datagen -m retinanet --data-dir {}/larger -p dataset.record_length_bytes={bytes} \
             dataset.num_files_train={}",
            self.place(false),
            1024 * MIB / bytes
        ));
    }
}
