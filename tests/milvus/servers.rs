//! Real servers, which `scripts/test` has installed, each ended with all that it started.

use rustix::process::{Pid, Signal, kill_process_group};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;

const TOOLS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/.test-tools");
const LONGEST_START: Duration = Duration::from_secs(180);

pub struct Server {
    child: Child,
    pub uri: String,
    pub home: TempDir,
}

impl Server {
    fn start(
        program: &str,
        arguments: &str,
        uri: String,
        home: TempDir,
        is_ready: impl Fn() -> bool,
    ) -> Self {
        let routes = std::fs::read_to_string("/proc/net/route").unwrap();
        assert!(
            routes.lines().count() <= 1,
            "the servers listen everywhere; run `scripts/test milvus`"
        );
        let log = std::fs::File::create(home.path().join("log")).unwrap();
        let mut command = Command::new(format!("{TOOLS}/{program}"));
        command.args(arguments.split_whitespace()).current_dir(&home).process_group(0);
        let child = command
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap();
        let mut server = Self { child, uri, home };
        let began = Instant::now();
        while !is_ready() {
            let log = || std::fs::read_to_string(server.home.path().join("log")).unwrap();
            assert!(
                server.child.try_wait().unwrap().is_none() && began.elapsed() < LONGEST_START,
                "{}",
                log()
            );
            std::thread::sleep(Duration::from_millis(200));
        }
        server
    }

    pub fn lite(port: u16) -> Self {
        let arguments = format!("server --data-dir data --host 127.0.0.1 --port {port}");
        let uri = format!("http://127.0.0.1:{port}");
        let home = tempfile::tempdir().unwrap();
        Self::start("milvus-lite/bin/milvus-lite", &arguments, uri, home, || listens(port))
    }

    /// Asks for a token.
    pub fn standalone() -> Self {
        let arguments = "--data data --proxy-port 19530 --authorization-enabled true";
        let uri = "http://127.0.0.1:19530".into();
        let home = tempfile::tempdir().unwrap();
        Self::start("milvus/bin/milvus-server", arguments, uri, home, is_healthy)
    }

    /// Ends TLS in front of another server. Its certificate is `cert.pem` in its home.
    pub fn tls_in_front_of(port: u16) -> Self {
        let home = tempfile::tempdir().unwrap();
        let request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=localhost \
                       -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
        feedbench_testkit::run_tool(
            Command::new("openssl").args(request.split_whitespace()).current_dir(&home),
        );
        std::fs::write(home.path().join("proxy.py"), include_str!("tls_proxy.py")).unwrap();
        let own_port = port + 1;
        let uri = format!("https://127.0.0.1:{}", port + 1);
        Self::start(
            "milvus-lite/bin/python",
            &format!("proxy.py {own_port} {port}"),
            uri,
            home,
            || listens(own_port),
        )
    }

    pub fn signal(&self, signal: Signal) {
        let _ = kill_process_group(Pid::from_child(&self.child), signal);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        let _ = self.child.wait();
    }
}

fn listens(port: u16) -> bool {
    std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
}

fn is_healthy() -> bool {
    use std::io::{Read, Write};
    let mut answer = String::new();
    let asked = std::net::TcpStream::connect("127.0.0.1:9091").and_then(|mut stream| {
        stream.write_all(b"GET /healthz HTTP/1.0\r\n\r\n")?;
        stream.read_to_string(&mut answer)
    });
    asked.is_ok() && answer.ends_with("OK") && listens(19530)
}
