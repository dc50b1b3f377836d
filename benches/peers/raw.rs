//! `io run` beside a tuned fio.

use crate::rig::{Rig, Target, Turn, costed, print_ratio};

const SECONDS: u32 = 4;
const TUNED: &str = "--thread --cpus_allowed=0 --time_based --ramp_time=1 --rw=randread --bs=4k --norandommap \
    --randrepeat=0 --lat_percentiles=1 --iodepth=128 --iodepth_batch_submit=128 --iodepth_batch_complete_min=1 \
    --iodepth_batch_complete_max=128";

const ON_FILE: &str =
    "--filename=data.bin --direct=1 --ioengine=io_uring --fixedbufs --registerfiles";

/// IOPS, CPU-seconds for each, and the median and p99 latencies.
type Figures = [f64; 4];

fn ours(rig: &Rig, target: &str) -> Figures {
    let run = rig.feedbench.record(&format!("io run {target} --duration {SECONDS} --warm-up 1"));
    ["iops", "cpu_seconds_per_io", "latency_p50_seconds", "latency_p99_seconds"]
        .map(|name| run.metric(name))
}

fn fio(rig: &Rig, arguments: &str) -> Figures {
    let job = rig.fio(&format!("{TUNED} --runtime={SECONDS} {arguments}"));
    let number =
        |path: &str| job.pointer(path).and_then(|value| value.as_f64()).unwrap_or(f64::NAN);
    let iops = number("/read/iops");
    let cores = (number("/usr_cpu") + number("/sys_cpu")) / 100.0;
    let latency = |percent: u32| number(&format!("/read/lat_ns/percentile/{percent}.000000")) / 1e9;
    [iops, cores / iops, latency(50), latency(99)]
}

fn print(turns: &[(Figures, Figures)], label: &str, (place, factor): (usize, f64), target: Target) {
    print_ratio(label, turns.iter().map(|(a, b)| (a[place] * factor, b[place] * factor)), target);
}

pub fn file(rig: &Rig) {
    rig.feedbench.record("device fill data.bin --size 2g");
    let peer = || fio(rig, ON_FILE);
    let turns = rig.in_turns(|| ours(rig, "data.bin"), peer);
    println!("4 KiB random reads of a file at depth 128, one core, beside fio");
    print(&turns, "k IOPS", (0, 1e-3), Target::AtLeast(1.0));
    print(&turns, "CPU µs an I/O", (1, 1e6), Target::AtMost(1.0));
    print(&turns, "median µs", (2, 1e6), Target::None);
    print(&turns, "p99 µs", (3, 1e6), Target::None);
    whole_process(rig);
}

/// In a short run, starting and reporting are a visible part of the cost.
fn whole_process(rig: &Rig) {
    let for_each = |turn: Turn| 1e6 * turn.cpu_seconds / (3.0 * turn.bytes_per_second / 4096.0);
    let ours = || {
        let run = "io run data.bin --duration 3 --warm-up 0";
        for_each(costed(|| rig.feedbench.record(run).metric("bytes_per_second")))
    };
    let peer = || {
        let options = format!("{TUNED} {ON_FILE} --ramp_time=0 --runtime=3");
        for_each(costed(|| rig.fio(&options)["read"]["bw_bytes"].as_f64().unwrap()))
    };
    println!("The same for 3 s without a warm-up, with the CPU of the whole process");
    print_ratio("CPU µs an I/O", rig.in_turns(ours, peer).into_iter(), Target::AtMost(0.95));
}

pub fn null(rig: &Rig) {
    for (title, more) in [("", ""), (", which measures no latency", "--gtod_reduce=1")] {
        let peer = || fio(rig, &format!("--ioengine=null --size=1t {more}"));
        let turns = rig.in_turns(|| ours(rig, "null://"), peer);
        println!("null://, one core, beside fio's null engine{title}");
        print(&turns, "M IOPS", (0, 1e-6), Target::AtLeast(5.0));
    }
}
