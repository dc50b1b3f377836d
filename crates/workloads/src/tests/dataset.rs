//! The records of `dataset`, and GPU telemetry.

use super::raw_io::says;
use super::*;
use feedbench_core::record::{Code, Gpu, Spread};

fn load() -> Record {
    let phase = |name: &str, files: f64, received: Option<f64>| Phase {
        kind: "backend".into(),
        name: name.into(),
        counted: true,
        seconds: 1.0,
        metrics: Metrics::default()
            .and("files_per_second", files)
            .and("read_bytes_per_second", files * 1048576.0)
            .and("gpu_pcie_rx_bytes_per_second", received),
    };
    let clock = Spread { mean: 2e9, p95: 2e9, min: 2e9, max: 2e9 };
    Record {
        command: "load".into(),
        plan: json!({"data_dir": "d", "backends": ["posix", "cufile"], "batch_size": 8,
            "batches": null, "destination": "gpu", "gpu": 0, "cufile_mode": "compatibility"}),
        phases: vec![phase("posix", 512.0, None), phase("cufile", 2048.0, Some(3.0 * GIB as f64))],
        gpu: Some(Gpu {
            source: "dcgm".into(),
            samples: 40,
            transferring_percent: Some(75.0),
            fields: [("sm_clock_hertz".into(), clock)].into(),
            link_reference_bytes_per_second: Some(4.0 * GIB as f64),
            ..Gpu::default()
        }),
        ..record("dataset", &[("posix_files_per_second", 512.0), ("dataset_files", 9.0)])
    }
}

#[test]
fn back_ends_share_a_table_and_a_chart_and_the_link_is_split() {
    says(
        &load(),
        &[
            "cufile is fastest: 2,048 files/s, 2.00 GiB/s, 4.00 times posix.",
            "Back end Files/s Bandwidth posix 512",
            "compatibility mode",
            "40 samples by DCGM, 75.0% of them transferring",
            "cufile 2.00 GiB/s 1.00 GiB/s 3.00 GiB/s 75.0%",
            "SM clock 2.00 GHz",
        ],
    );
    says(&Record { dry_run: true, gpu: None, ..load() }, &["posix, cufile", "one pass, 8 files"]);
    let page = html::render(&Collection { entries: vec![entry(load())], problems: Vec::new() });
    for part in ["<h3>Back ends", "width:50.0%", "width:25.0%", "nvbandwidth: 4.00", "SM clock"] {
        assert!(page.contains(part), "{part}");
    }
}

#[test]
fn generating_reports_fragmentation() {
    let figures = [("files", 9.0), ("extents_per_file", 1.5), ("fragmented_percent", 25.0)];
    let plan = json!({"datasets": [{"name": "a"}, {"name": "b"}]});
    let made = Record { command: "generate".into(), plan, ..record("dataset", &figures) };
    says(&made, &["a, b: 9 files.", "1.50 a file, 25.0% of the files in pieces"]);
}

#[test]
fn compare_heeds_the_gpu_and_refuses_other_work() {
    let mut slow = load();
    slow.warn(Code::GpuLink, String::new());
    slow.gpu.as_mut().unwrap().fields.get_mut("sm_clock_hertz").unwrap().mean = 1e9;
    let comparison = compared([load(), slow]);
    assert_eq!((comparison.cautions.len(), comparison.figures.len()), (2, 1));
    for (key, value) in [("destination", json!("host")), ("batch_size", json!(9))] {
        let mut other = load();
        other.plan[key] = value;
        assert!(compared([load(), other]).refusals[0].starts_with(key));
    }
}
