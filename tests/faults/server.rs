//! A file server that fails, fills, stalls or answers in part.

use crate::scene::{Scene, Way, assert_failed};
use crate::workloads::{WEIGHTS_MAPPED, Workload};
use crate::{draws, for_every_workload};
use feedbench_testkit::{Behaviour, Call, Effect, Fault, SlowMount};
use rustix::io::Errno;

for_every_workload!(
    a_failed_call_is_named_and_the_run_can_be_repeated,
    a_server_that_dies_is_blamed,
    a_stall_ends_in_a_failed_record,
    short_reads_are_resumed,
);

/// The calls that the workload makes on its data, and a part of the path of each.
fn transfers(workload: &Workload) -> impl Iterator<Item = (Call, &'static str)> {
    let synced = workload.writes.filter(|_| workload.syncs);
    let all = [(Call::Read, workload.reads), (Call::Write, workload.writes), (Call::Sync, synced)];
    all.into_iter().filter_map(|(call, path)| Some((call, path?)))
}

fn a_failed_call_is_named_and_the_run_can_be_repeated(workload: &'static Workload) {
    let scene = Scene::new(workload);
    for (call, path) in transfers(workload) {
        let (errno, verb, cause) = match call {
            Call::Read => (Errno::IO, "cannot read", "Input/output error"),
            Call::Write => (Errno::NOSPC, "cannot write", "No space left on device"),
            _ => (Errno::IO, "cannot fsync", "Input/output error"),
        };
        for engine in workload.engines {
            scene.reset();
            let mount = scene.serve(Fault::on(call, path, Effect::Fail(errno)));
            let failed = scene.run(&Way::through(mount.path()).with(engine));
            failed.assert_error(1, &[verb, path, cause]);
            assert_eq!(failed.json["status"], "failed");
        }
        if workload.is_raw() {
            // This server cannot keep the mark by which feedbench knows its file again.
            scene.reset();
        }
        scene.right(&Way::default());
    }
}

/// How many calls a run makes that nothing disturbs.
pub fn count_calls(scene: &Scene) -> u64 {
    let mount = scene.serve(Fault { times: 0, ..Fault::from_call(0, Effect::Stall) });
    scene.right(&Way::through(mount.path()));
    mount.injector.calls() as u64
}

/// The first calls claim the folder, and each differs. Of the later ones, a few are drawn.
pub fn moments(workload: &Workload, calls: u64, topic: &str) -> Vec<usize> {
    let drawn = |topic: &str, bound| draws(&format!("{topic} {}", workload.command), 3, bound);
    let all = drawn("early", calls.min(16)).chain(drawn(topic, calls));
    all.map(|moment| moment as usize).collect()
}

fn a_server_that_dies_is_blamed(workload: &'static Workload) {
    let scene = Scene::new(workload);
    // What is left after these may be calls that no result depends on.
    let calls = count_calls(&scene) / 2;
    for moment in moments(workload, calls, "death") {
        eprintln!("at call {moment}");
        scene.reset();
        let mount = scene.serve(Fault::from_call(moment, Effect::Fail(Errno::NOTCONN)));
        let ended = scene.run(&Way::through(mount.path()));
        // A run of a fixed time may make fewer calls than the one that was counted.
        match mount.injector.has_struck() {
            true => assert_failed(&ended, &["Transport endpoint is not connected"]),
            false => scene.assert_right(&ended),
        }
    }
}

fn a_stall_ends_in_a_failed_record(workload: &'static Workload) {
    let [plain, uring] = workload.engines;
    let stalls = transfers(workload).flat_map(|call| [(call, plain), (call, uring)]);
    // They only wait, so all at once.
    std::thread::scope(|scope| {
        for ((call, path), engine) in stalls.chain([((Call::Lookup, ""), plain)]) {
            scope.spawn(move || {
                let scene = Scene::new(workload);
                let mount = scene.serve(Fault::on(call, path, Effect::Stall));
                let way = Way::through(mount.path()).with(engine).with("--io-timeout 5s");
                let mut running = scene.start(&way);
                // The kernel keeps the process until the server has answered.
                running.wait_for(|running| running.stderr().contains("--io-timeout"));
                assert!(mount.injector.has_struck(), "{call:?}: {}", running.stderr());
                mount.injector.release();
                let failed = running.end();
                failed.assert_error(1, &["did not answer within 5", "--io-timeout"]);
                assert_eq!(failed.json["status"], "failed");
                if call == Call::Read && workload.command.starts_with("training") {
                    failed.assert_error(1, &[path]);
                }
            });
        }
    });
}

fn short_reads_are_resumed(workload: &'static Workload) {
    let scene = Scene::new(workload);
    for engine in workload.engines {
        scene.reset();
        let behaviour = Behaviour { longest_read: Some(5000), ..Behaviour::default() };
        let mount = SlowMount::new(&scene.data, behaviour);
        let ended = scene.run(&Way::through(mount.path()).with(engine));
        match workload.is_raw() {
            // It measures requests of one size, and two are not one.
            true => ended.assert_error(1, &["cannot read 16384 bytes", "only 5000 bytes"]),
            // FUSE takes a short read into the page cache for the file's end, so no mapping gets beyond it.
            false if workload.is(&WEIGHTS_MAPPED) => {
                ended.assert_error(1, &["model-00001-of-00004.safetensors"]);
            }
            false => scene.assert_right(&ended),
        }
    }
}
