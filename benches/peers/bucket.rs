//! Reads and writes of a local MinIO, beside s3dlio and rclone.

use crate::reading::FLAT_OUT;
use crate::rig::{Rig, Target, Turn, costed, print_figure, print_turns};
use feedbench_core::units::MIB;
use feedbench_testkit::{Ended, run_tool};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const IN_FLIGHT: u64 = 32;
const KEY: [&str; 2] = ["benchkey", "benchsecret"];

/// Keeps its objects in memory, so that the clients and not a disk are compared.
struct Minio {
    child: Child,
    endpoint: String,
    objects: tempfile::TempDir,
}

impl Minio {
    fn start() -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let objects = tempfile::tempdir_in("/dev/shm").unwrap();
        std::fs::create_dir(objects.path().join("bench")).unwrap();
        let mut server = Command::new("minio");
        server.arg("server").arg(objects.path()).args(["--address", &address.to_string()]);
        server.envs([("MINIO_ROOT_USER", KEY[0]), ("MINIO_ROOT_PASSWORD", KEY[1])]);
        server.envs(
            ["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"].map(|name| (name, "off")),
        );
        let child = server.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let minio = Self { child, endpoint: format!("http://{address}"), objects };
        let listens = |_| {
            std::thread::sleep(Duration::from_secs(1));
            TcpStream::connect(address).is_ok()
        };
        assert!((0..60).any(listens), "MinIO did not start");
        minio
    }

    fn run(&self, mut command: Command) -> String {
        run_tool(command.envs([
            ("AWS_ACCESS_KEY_ID", KEY[0]),
            ("AWS_SECRET_ACCESS_KEY", KEY[1]),
            ("AWS_REGION", "us-east-1"),
            ("AWS_ENDPOINT_URL", &self.endpoint),
            ("AWS_EC2_METADATA_DISABLED", "true"),
        ]))
    }

    fn feedbench(&self, rig: &Rig, arguments: &str) -> Ended {
        let stdout = self.run(rig.feedbench.command(&format!("{arguments} --json")));
        let json = serde_json::from_str(&stdout).unwrap();
        Ended { code: Some(0), stdout, stderr: String::new(), json }
    }

    /// Neither Python's start nor the listing counts against it.
    fn s3dlio(&self, arguments: &str, bytes: f64) -> Turn {
        let mut python = Command::new(format!("{ROOT}/.test-tools/s3dlio/bin/python"));
        python.arg(format!("{ROOT}/benches/peers/bucket_peer.py")).args(arguments.split(' '));
        let mut cpu_seconds = 0.0;
        let turn = costed(|| {
            let text = self.run(python);
            let (seconds, cpu) = text.lines().last().unwrap().split_once(' ').unwrap();
            cpu_seconds = cpu.parse().unwrap();
            bytes / seconds.parse::<f64>().unwrap()
        });
        Turn { cpu_seconds, ..turn }
    }

    /// MinIO keeps deleted objects for minutes, which would use up the memory.
    fn empty_trash(&self) {
        let trash = std::fs::read_dir(self.objects.path().join(".minio.sys/tmp/.trash")).unwrap();
        trash.flatten().for_each(|entry| drop(std::fs::remove_dir_all(entry.path())));
    }

    fn rclone(&self, arguments: &str) {
        let mut rclone = Command::new("rclone");
        rclone.args(arguments.split(' ')).args([
            "--config=",
            "--s3-env-auth",
            "--s3-provider=Minio",
        ]);
        rclone.args(["--s3-endpoint", &self.endpoint]).env_remove("AWS_CA_BUNDLE");
        self.run(rclone);
    }
}

impl Drop for Minio {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

pub fn beside_peers(rig: &Rig) {
    for (model, files, shape) in
        [("retinanet", 4800, "reader.batch_size=24"), ("unet3d", 32, "reader.batch_size=1")]
    {
        let minio = Minio::start();
        let place = format!("-m {model} --data-dir s3://bench/ours");
        let datagen = format!(
            "training datagen {place} --num-processes {IN_FLIGHT} --params dataset.num_files_train={files} \
             dataset.record_length_bytes={} dataset.record_length_bytes_stdev=0",
            if model == "unet3d" { 64 * MIB } else { 322_957 }
        );
        let bytes = minio.feedbench(rig, &format!("{datagen} --dry-run")).metric("bytes");
        let compare = |title: &str, turns: Vec<(Turn, Turn)>| {
            let title = format!("{files} {model} objects, {IN_FLIGHT} in flight: {title}");
            print_turns(&title, &turns, Target::AtLeast(1.0), Target::AtMost(1.0));
        };
        let ours = || {
            let turn = costed(|| minio.feedbench(rig, &datagen).metric("write_bytes_per_second"));
            minio.feedbench(rig, "clean s3://bench/ours");
            minio.empty_trash();
            turn
        };
        let peer = || {
            let each = bytes as u64 / files;
            let turn =
                minio.s3dlio(&format!("write s3://bench/peer/ {IN_FLIGHT} {files} {each}"), bytes);
            minio.rclone("delete :s3:bench/peer");
            minio.empty_trash();
            turn
        };
        compare("writes, beside s3dlio", rig.in_turns(ours, peer));

        minio.feedbench(rig, &datagen);
        let run = format!(
            "training run {place} {FLAT_OUT} {shape} reader.read_threads=1 reader.files_in_flight={IN_FLIGHT}"
        );
        let ours = || {
            costed(|| {
                let run = minio.feedbench(rig, &run);
                assert_eq!((run.metric("read_bytes"), run.metric("retries")), (bytes, 0.0));
                run.metric("read_bytes_per_second")
            })
        };
        let train = format!("bench/ours/{model}/train/");
        let s3dlio = || minio.s3dlio(&format!("read s3://{train} {IN_FLIGHT}"), bytes);
        compare("reads, beside s3dlio", rig.in_turns(ours, s3dlio));
        let rclone = || {
            let began = Instant::now();
            costed(|| {
                minio.rclone(&format!(
                    "copy :s3:{train} :memory,discard:sink --transfers={IN_FLIGHT} --ignore-checksum \
                     --no-check-dest --s3-no-head-object --use-server-modtime"
                ));
                bytes / began.elapsed().as_secs_f64()
            })
        };
        compare("reads, beside rclone", rig.in_turns(ours, rclone));
        let peak = minio.feedbench(rig, &run).json["client"]["peak_rss_bytes"].as_f64().unwrap();
        print_figure("MiB of memory", peak / MIB as f64, Target::None);
    }
}
