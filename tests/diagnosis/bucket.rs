//! MinIO on the loopback, which tc can shape, and a proxy that delays the requests to it.

use crate::cases::Limit;
use crate::scene::Process;
use feedbench_testkit::{Disk, run_tool};
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const KEY_ID: &str = "AKIADUMMYKEYID012345";
const SECRET_KEY: &str = "dummy-secret-key-of-the-test";

pub struct Bucket {
    _server: Process,
    port: u16,
    delayed_port: Option<u16>,
}

/// Has `wait` called before each request is passed on.
fn start_proxy(port: u16, wait: impl Fn() + Send + Sync + Copy + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own_port = listener.local_addr().unwrap().port();
    let relay = move |client: TcpStream| -> io::Result<()> {
        let server = TcpStream::connect(("127.0.0.1", port))?;
        [&client, &server].iter().try_for_each(|end| end.set_nodelay(true))?;
        std::thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut &server, &mut &client));
            let mut bytes = vec![0; 1 << 16];
            while let Ok(len @ 1..) = (&client).read(&mut bytes) {
                if bytes.starts_with(b"GET ") {
                    wait();
                }
                let _ = (&server).write_all(&bytes[..len]);
            }
            server.shutdown(Shutdown::Both)
        })
    };
    std::thread::spawn(move || {
        listener
            .incoming()
            .flatten()
            .for_each(|client| drop(std::thread::spawn(move || relay(client))));
    });
    own_port
}

fn is_ready(port: u16) -> io::Result<bool> {
    let mut server = TcpStream::connect(("127.0.0.1", port))?;
    server.write_all(b"GET /minio/health/cluster HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")?;
    Ok(io::read_to_string(server)?.contains(" 200 "))
}

fn tc(words: &str) -> Command {
    let mut command = Command::new("tc");
    command.args(words.split(' '));
    command
}

impl Bucket {
    pub fn if_needed(limits: &[Limit], disk: &Disk) -> Option<Self> {
        limits
            .iter()
            .find(|limit| matches!(limit, Limit::BucketMbit(_) | Limit::BucketLatency(..)))?;
        let outside =
            std::env::var("OUTER_NAMESPACES").expect("scripts/test diagnosis gives it a network");
        assert!(
            !outside.contains(std::fs::read_link("/proc/self/ns/net").unwrap().to_str().unwrap())
        );
        run_tool(Command::new("ip").args(["link", "set", "lo", "up"]));
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let folder = disk.mount.path().join("minio");
        std::fs::create_dir_all(folder.join("bucket")).unwrap();
        let mut command = Command::new("minio");
        command.arg("server").arg(&folder).args(["--address", &format!("127.0.0.1:{port}")]);
        command.env("HOME", disk.mount.path()).stdout(Stdio::null()).stderr(Stdio::null());
        command.envs([("MINIO_ROOT_USER", KEY_ID), ("MINIO_ROOT_PASSWORD", SECRET_KEY)]);
        command.envs(
            ["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"].map(|name| (name, "off")),
        );
        let _server = Process(command.spawn().unwrap());
        let began = Instant::now();
        while !is_ready(port).unwrap_or(false) {
            assert!(began.elapsed() < Duration::from_secs(120), "MinIO does not answer");
            std::thread::sleep(Duration::from_millis(50));
        }
        let delayed_port = limits.iter().find_map(|limit| {
            let Limit::BucketLatency(least, jitter) = *limit else { return None };
            let draw = || u64::from(std::time::UNIX_EPOCH.elapsed().unwrap().subsec_micros());
            Some(start_proxy(port, move || {
                std::thread::sleep(Duration::from_millis(least + draw() % (jitter + 1)))
            }))
        });
        Some(Self { _server, port, delayed_port })
    }

    pub fn limit(&self, limits: &[Limit]) {
        for limit in limits {
            if let Limit::BucketMbit(mbit) = limit {
                run_tool(&mut tc(&format!(
                    "qdisc replace dev lo root tbf rate {mbit}mbit burst 256k limit 64m"
                )));
            }
        }
    }

    /// The bucket, and the flags that reach it.
    pub fn place(&self, is_limited: bool) -> String {
        let port = self.delayed_port.filter(|_| is_limited).unwrap_or(self.port);
        format!(
            "s3://bucket/data --data-endpoint http://127.0.0.1:{port} --data-parameter aws_region=us-east-1 \
             --data-parameter aws_access_key_id={KEY_ID} --data-parameter aws_secret_access_key={SECRET_KEY}"
        )
    }
}

impl Drop for Bucket {
    fn drop(&mut self) {
        let _ = tc("qdisc delete dev lo root").output();
    }
}
