//! `metadata run` against a server with known rations, and against the kernel's cache.

use crate::feedbench;
use feedbench_testkit::{Behaviour, Call, Disk, Ended, Mounted, SlowMount};

fn cached_operations(run: &Ended) -> Vec<&str> {
    let warnings = run.json["warnings"].as_array().unwrap().iter();
    let of_cache = warnings.filter(|warning| warning["code"] == "client_cache");
    of_cache.map(|warning| warning["subject"].as_str().unwrap()).collect()
}

#[test]
fn each_rate_is_the_servers_ration() {
    let feedbench = feedbench();
    // Every operation on a file looks it up first, so lookups have the highest ration.
    let rations = vec![
        (Call::Create, 400.0),
        (Call::Lookup, 800.0),
        (Call::Open, 500.0),
        (Call::List, 16.0),
        (Call::Rename, 300.0),
        (Call::Delete, 350.0),
    ];
    let mount = SlowMount::new(&feedbench.path(""), Behaviour { rations, ..Behaviour::default() });
    let run = feedbench.record(&format!(
        "metadata run --data-dir {} --files 800 --depth 1 --concurrency 16",
        mount.path().display()
    ));
    for (name, ration) in [
        ("creates_per_second", 400.0),
        ("stats_per_second", 800.0),
        ("opens_per_second", 500.0),
        // A folder of 80 files takes one call for its names, and one that finds its end.
        ("listed_per_second", 16.0 / 2.0 * 80.0),
        ("renames_per_second", 300.0),
        ("deletes_per_second", 350.0),
    ] {
        run.assert_near(name, ration, 0.05);
    }
    assert_eq!(cached_operations(&run), [""; 0]);
}

#[test]
fn stats_that_never_reach_the_server_are_said_to_be_the_caches() {
    let feedbench = feedbench();
    let mount = SlowMount::new(&feedbench.path(""), Behaviour::default());
    let run = feedbench
        .record(&format!("metadata run --data-dir {} --files 400", mount.path().display()));
    assert_eq!(cached_operations(&run), ["stat"]);
}

#[test]
fn a_local_disk_answers_from_the_cache_and_is_left_as_it_was() {
    let disk = Disk::ext4(64);
    let names = || std::fs::read_dir(disk.mount.path()).unwrap().count();
    let before = names();
    let run = feedbench().record(&format!(
        "metadata run --data-dir {} --files 1000 --depth 2 --branching 3 --file-size 3k",
        disk.mount.path().display()
    ));
    assert!(["stat", "open", "list"].iter().all(|name| cached_operations(&run).contains(name)));
    assert_eq!(run.metric("write_bytes"), 3072.0 * run.metric("create_operations"));
    assert_eq!(run.metric("list_operations"), 1000.0);
    assert_eq!(names(), before);
}

#[test]
fn direct_creates_reach_the_disk_and_memory_is_called_out() {
    let disk = Disk::ext4(64);
    let line = "metadata run --files 200 --concurrency 2";
    let direct = feedbench()
        .record(&format!("{line} --data-dir {} --file-size 64k --io-mode direct", disk.mount));
    assert_eq!(direct.metric("create_cached_percent"), 0.0);
    assert!(!cached_operations(&direct).contains(&"create") && !direct.warns("write_cache"));
    let memory = Mounted::new(&["-t", "tmpfs", "test"]);
    let run = feedbench().record(&format!("{line} --data-dir {memory}"));
    assert!(run.warns("memory_filesystem"));
    assert!(run.json["metrics"]["list_cached_percent"].is_null());
    assert!(
        run.metric("cpu_cores") <= 1.05 * run.json["hosts"][0]["usable_cpus"].as_f64().unwrap()
    );
}
