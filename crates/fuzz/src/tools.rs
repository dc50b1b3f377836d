//! What outside programs print. The reader's name is the engine's or the program's.

use crate::{assert_figures, reader_and_file};
use feedbench_core::Result;
use feedbench_plan::IoMode;
use feedbench_plan::io::{AxisWords, Options, Run, Targets};
use feedbench_tools::{Figures, Order, dcgmi, filperf, nvbandwidth};

const DEVICES: [&str; 2] = ["0000:4b:00.0", "0000:4c:00.0"];

/// Of random reads of 4 KiB, from two devices or else one file.
pub fn read(engine: &str, output: &str) -> Result<Figures> {
    let names = if ["fio", "gdsio-direct"].contains(&engine) { &["file"] } else { &DEVICES[..] };
    let names: Vec<String> = names.iter().map(|&name| name.into()).collect();
    let options = Options {
        targets: Targets { names: names.clone(), ..Targets::default() },
        read_percent: 50,
        seconds: 5.0,
        warm_up_seconds: 0.0,
        seed: 0,
        verify: false,
        io_mode: IoMode::Direct,
        io_timeout_seconds: 1.0,
        cpu_list: None,
    };
    let words = AxisWords { engine: vec![engine.into()], ..AxisWords::default() };
    let run = Run::new(options, &words).expect("a valid run");
    let targets = names.into_iter().map(|name| (name, 1 << 30)).collect();
    Order { options: &run.options, point: &run.point, targets, cpus: &[0], gpu: 0 }.parse(output)
}

pub fn check(input: &[u8]) -> Option<()> {
    let (reader, output) = reader_and_file(input)?;
    let output = &String::from_utf8_lossy(output);
    match reader {
        "fio" | "gdsio-direct" | "bdevperf" | "spdk_nvme_perf" | "xnvmeperf-upcie" => {
            let found = read(reader, output).ok()?;
            let parts: f64 = found.iops_of_targets.iter().sum();
            let rounding = 0.01 * output.len() as f64 + parts * 1e-9;
            assert!((parts - found.iops).abs() <= rounding, "{found:?} does not add up");
            let others = [found.latency_mean_seconds, found.latency_p99_seconds, found.cpu_cores];
            assert_figures(others.into_iter().flatten().chain([found.iops]));
        }
        "dcgmi" => assert_figures(dcgmi::parse_line(output, 0).ok()??.into_iter().flatten()),
        "nvbandwidth" => assert_figures([nvbandwidth::parse(output, 0).ok()?]),
        "filperf" => {
            let request = filperf::Request {
                device: DEVICES[0].into(),
                dataset: "d".into(),
                backend: "aisio-cpu".into(),
                batch_size: 8,
                batches: 4,
                queue_depth: 1,
                max_file_bytes: 0,
            };
            let found = request.parse(output).ok()?;
            assert!(found.seconds > 0.0);
            assert_figures([found.files_per_second, found.bytes_per_second, found.iops]);
        }
        _ => return None,
    }
    Some(())
}
