//! What a step costs over SSH, beside a plain `ssh` for each command. The sshd is this benchmark's own.

use crate::rig::{Rig, Target, print_figure, print_ratio};
use feedbench_core::stats;
use feedbench_core::units::MIB;
use feedbench_testkit::run_tool;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

const STEPS: usize = 50;

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub fn over_ssh(rig: &Rig) {
    let path = |name: &str| rig.feedbench.path(name).display().to_string();
    let write = |name: &str, text: String| std::fs::write(path(name), text).unwrap();
    let key = path("key");
    let known = path("known");
    let home = path("");
    run_tool(Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f", &key]));
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    // With a home of its own, the user's start-up files are no part of the figure.
    write(
        "sshd",
        format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {key}\nAuthorizedKeysFile {key}.pub\nStrictModes no\nPidFile none\nSetEnv HOME={home}"
        ),
    );
    std::fs::create_dir_all("/run/sshd").unwrap();
    let _server =
        Server(Command::new("/usr/sbin/sshd").args(["-D", "-f", &path("sshd")]).spawn().unwrap());
    while TcpStream::connect(("127.0.0.1", port)).is_err() {
        std::thread::sleep(Duration::from_millis(20));
    }
    write(
        "target.toml",
        format!(
            "[cijoe.transport.t]\nhostname='127.0.0.1'\nport={port}\nkey_filename='{key}'\nknown_hosts='{known}'\naccept_new_host_key=true"
        ),
    );
    write(
        "trivial.yaml",
        (0..STEPS).fold("doc: x\nsteps:\n".into(), |text, n| {
            format!("{text}- {{name: s{n}, run: 'true'}}\n")
        }),
    );
    let timed = |count: usize, work: &dyn Fn()| {
        let began = Instant::now();
        work();
        began.elapsed().as_secs_f64() * 1e3 / count as f64
    };
    let ours =
        || timed(STEPS, &|| drop(rig.feedbench.record("workflow run -c target.toml trivial.yaml")));
    let plain =
        format!("-F /dev/null -p {port} -i {key} -o UserKnownHostsFile={known} 127.0.0.1 true");
    let turns = rig.in_turns(ours, || {
        timed(1, &|| drop(run_tool(Command::new("ssh").args(plain.split(' ')))))
    });
    println!(
        "A trivial step over SSH on loopback, with a share of connecting and of the report, beside one ssh"
    );
    print_figure(
        "ms a step",
        stats::median(&turns.iter().map(|turn| turn.0).collect::<Vec<_>>()).unwrap(),
        Target::AtMost(50.0),
    );
    print_ratio("ms", turns.into_iter(), Target::None);

    write("loud.yaml", "doc: x\nsteps:\n- {name: loud, run: head -c 2G /dev/zero}".into());
    let record = rig.feedbench.record("workflow run -c target.toml loud.yaml").json;
    println!("A step that prints 2 GiB");
    print_figure(
        "MiB of memory",
        record["client"]["peak_rss_bytes"].as_f64().unwrap() / MIB as f64,
        Target::None,
    );
    print_figure("seconds", record["elapsed_seconds"].as_f64().unwrap(), Target::None);
}
