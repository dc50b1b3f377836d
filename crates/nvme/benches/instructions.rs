//! Counts the instructions that the driver spends on one I/O, under callgrind.
//! usage: cargo bench -p feedbench-nvme --bench instructions
//!
//! The count covers submit, ring and reap against the in-memory controller, and the loop around
//! them. It has no clock reads, and says nothing of cache misses or of the doorbell's cost.

use feedbench_nvme::{Controller, Namespace, Queue};
use std::hint::black_box;
use std::process::{Command, ExitCode};

const DEPTH: u16 = 128;
const IOS: u64 = 128_000;
const TARGET: f64 = 200.0;
const NAMESPACE: Namespace =
    Namespace { id: 1, blocks: 1 << 32, block_bytes: 512, metadata_bytes: 0 };

/// Reads at random, with one ring and one reap for each `batch` commands.
#[inline(never)]
fn counted_reads(queue: &mut Queue, blocks: u32, batch: u16) {
    let mut random = 1u64;
    let mut slot = 0;
    let mut succeeded = 0;
    for _ in 0..IOS / u64::from(batch) {
        for _ in 0..batch {
            random = random.wrapping_mul(6364136223846793005).wrapping_add(1);
            queue.submit(slot, false, random >> 33, blocks);
            slot = (slot + 1) % DEPTH;
        }
        queue.ring();
        queue.reap(|_, status| succeeded += u64::from(status == 0));
    }
    assert_eq!(succeeded, IOS);
}

/// Runs this program again, counting from entry to one of `toggles` until entry to the next.
fn instructions_per_io(bytes: u32, batch: u16, toggles: &[&str]) -> f64 {
    let output = Command::new("valgrind")
        .args(["--tool=callgrind", "--callgrind-out-file=/dev/null", "--collect-atstart=no"])
        .args(toggles.iter().map(|function| format!("--toggle-collect=*{function}*")))
        .arg(std::env::current_exe().expect("the program knows its path"))
        .args(["count", &bytes.to_string(), &batch.to_string()])
        .output()
        .expect("this benchmark needs valgrind");
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{log}");
    let count = log.lines().find_map(|line| line.split_once("Collected :")?.1.trim().parse().ok());
    count.filter(|&count: &f64| count > 0.0).expect("callgrind counts something") / IOS as f64
}

fn main() -> ExitCode {
    if let [_, mode, bytes, batch] = &std::env::args().collect::<Vec<_>>()[..]
        && mode == "count"
    {
        let bytes: u32 = bytes.parse().unwrap();
        let controller = Controller::in_memory(NAMESPACE);
        let mut queue = controller.queue(NAMESPACE.id, DEPTH.into(), bytes as usize).unwrap();
        counted_reads(black_box(&mut queue), bytes / NAMESPACE.block_bytes, batch.parse().unwrap());
        return ExitCode::SUCCESS;
    }
    println!("instructions per I/O at depth {DEPTH}");
    println!(
        "{:>6} {:>14} {:>8} {:>26}",
        "bytes", "I/Os per ring", "driver", "with the fake controller"
    );
    let mut worst = 0f64;
    for (bytes, batch) in [(512, DEPTH), (4096, DEPTH), (512, 1), (4096, 1)] {
        let driver = instructions_per_io(bytes, batch, &["counted_reads", "play_controller"]);
        let all = instructions_per_io(bytes, batch, &["counted_reads"]);
        assert!(driver < all, "callgrind did not find the fake controller");
        println!("{bytes:>6} {batch:>14} {driver:>8.1} {all:>26.1}");
        worst = worst.max(driver);
    }
    let met = worst <= TARGET;
    println!("target <= {TARGET}: {}", if met { "met" } else { "MISSED" });
    if met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
