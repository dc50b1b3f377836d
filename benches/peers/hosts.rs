//! What it costs to keep processes in step, on `null://` under Open MPI.

use crate::rig::{Rig, Target, print_figure};
use feedbench_core::units::MIB;
use feedbench_testkit::run_tool;
use serde_json::Value;
use std::process::Command;

/// Open MPI counts each process's messages into a file.
fn launch(rig: &Rig, processes: u64, arguments: &str) -> Value {
    let mut mpirun = Command::new("mpirun.openmpi");
    let options = format!(
        "-np {processes} --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1,monitoring \
         --mca btl self,vader --mca pml_monitoring_enable 2 --mca pml_monitoring_enable_output 3 \
         --mca pml_monitoring_filename counts"
    );
    mpirun.args(options.split(' ')).arg(crate::rig::program());
    mpirun.args(
        format!("training run -m retinanet --data-dir null:// --json {arguments}").split(' '),
    );
    serde_json::from_str(&run_tool(mpirun.current_dir(rig.feedbench.path("")))).unwrap()
}

/// The messages and bytes that a process sent. `I` is within reductions, and `E` the rest.
fn sent(rig: &Rig, rank: u64, kind: &str) -> [f64; 2] {
    let text = std::fs::read_to_string(rig.feedbench.path(&format!("counts.{rank}.prof"))).unwrap();
    let rows = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    rows.filter(|row| row.first() == Some(&kind)).fold([0.0; 2], |[messages, bytes], row| {
        [messages + row[5].parse::<f64>().unwrap(), bytes + row[3].parse::<f64>().unwrap()]
    })
}

fn run_of(accelerators: u64, steps: u64) -> String {
    let files = accelerators * steps * 24;
    format!(
        "--num-accelerators {accelerators} --params train.epochs=1 dataset.num_files_train={files}"
    )
}

pub fn null(rig: &Rig) {
    let record = launch(rig, 2, &run_of(16, 400));
    let metric = |name: &str| record["metrics"][name].as_f64().unwrap();
    println!("RetinaNet on null://, 16 accelerators in 2 processes");
    print_figure("AU %", metric("au_percent"), Target::AtLeast(99.0));
    print_figure("barrier ms", 1e3 * metric("host_barrier_seconds"), Target::None);
    print_figure("cores each", metric("cpu_cores") / 2.0, Target::AtMost(0.1));

    println!(
        "What the busiest process sends. A step's part is the difference of 40 and 140 steps."
    );
    println!(
        "  processes  accelerators  messages a step  bytes a step  rank 0's MiB, short and long"
    );
    for (processes, accelerators) in [(2, 16), (2, 256), (4, 16), (8, 16), (16, 16), (16, 256)] {
        let [short, long] = [40, 140].map(|steps| {
            let record = launch(rig, processes, &run_of(accelerators, steps));
            let memory = record["hosts"][0]["share"]["peak_rss_bytes"].as_f64().unwrap();
            let all = (0..processes).map(|rank| sent(rig, rank, "I"));
            (all.max_by(|a, b| a[0].total_cmp(&b[0])).unwrap(), memory / MIB as f64)
        });
        let [messages, bytes] = [0, 1].map(|part| (long.0[part] - short.0[part]) / 100.0);
        println!(
            "  {processes:>9}  {accelerators:>12}  {messages:>15.1}  {bytes:>12.0}  {:>12.1}, {:.1}",
            short.1, long.1
        );
    }
}
