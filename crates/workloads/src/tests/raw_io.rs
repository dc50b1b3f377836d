//! The records of `io` and `device`.

use super::*;
use feedbench_core::record::{Code, Device, SweepPoint};
use serde_json::Value;

fn drive(name: &str, iops: f64, filled: f64) -> Device {
    Device {
        name: name.into(),
        kind: "nvme".into(),
        model: Some("Acme".into()),
        filled_percent: Some(filled),
        metrics: Metrics::default().and("iops", iops).and("bytes_per_second", iops * 4096.0),
        ..Device::default()
    }
}

fn run(iops: f64) -> Record {
    let figures =
        [("iops", iops), ("bytes_per_second", iops * 4096.0), ("cpu_seconds_per_io", 0.128 / iops)];
    Record {
        plan: json!({
            "engine": "io-uring", "pattern": "randread", "block_bytes": 4096, "queue_depth": 32,
            "queues": null, "cpus": 1, "devices": 2, "stress": false, "io_mode": "direct",
            "read_percent": 50, "seconds": 5.0, "warm_up_seconds": 1.0,
        }),
        hosts: vec![Host::default()],
        devices: vec![drive("a", iops * 0.75, 100.0), drive("b", iops * 0.25, 99.9)],
        ..record("io", &figures)
    }
}

/// Each depth adds 256 IOPS, and the second is the knee.
fn sweep(depths: u64) -> Record {
    let point = |depth: u64| SweepPoint {
        settings: serde_json::from_value(
            json!({"engine": "psync", "block_bytes": 4096, "queue_depth": depth, "cpus": 1}),
        )
        .unwrap(),
        metrics: Metrics::default()
            .and("iops", 256 * depth)
            .and("bytes_per_second", depth << 20)
            .and("is_knee", (depth == 2).then_some(1u64)),
    };
    Record { command: "sweep".into(), points: (1..=depths).map(point).collect(), ..run(1.0) }
}

pub(super) fn says(record: &Record, parts: &[&str]) {
    let text = render(record);
    let squeezed = text.split_whitespace().collect::<Vec<_>>().join(" ");
    parts.iter().for_each(|part| assert!(squeezed.contains(part), "no {part:?} in\n{text}"));
}

#[test]
fn a_run_shows_each_device_and_the_total() {
    let expected = "\
4 KiB randread: 256,000 IOPS, 1,000 MiB/s.

  Device  Filled     IOPS    Bandwidth
  a         100%  192,000    750 MiB/s
  b          99%   64,000    250 MiB/s
  Total           256,000  1,000 MiB/s

  CPU           500 ns per I/O
  Settings      io-uring, depth 32, 1 CPU
  Measured      5.00 s after 1.00 s of warm-up
  Targets       2 × Acme, direct I/O
  Filled        99% to 100% of the sampled blocks held data
";
    assert_eq!(render(&run(256_000.0)), expected);
    assert_eq!(feedbench_core::metric::CPU_FREQUENCY_HERTZ.show(2.5e9), "2.50 GHz");
}

#[test]
fn a_long_sweep_keeps_its_best_point_and_its_knee() {
    let mut long = sweep(100);
    says(
        &long,
        &[
            "Best of 100 points: 25,600 IOPS, 100 MiB/s, with depth 100. Depth IOPS Bandwidth",
            "knee 2 512 2.00 MiB/s 82 20,992",
            "best 100 25,600 100 MiB/s and 80 more",
            "Knee depth 2, 1 CPU, 512 IOPS",
            "All points psync, 4 KiB, 1 CPU",
        ],
    );
    long.status = Status::Interrupted;
    long.metrics = Metrics::default().and("points_planned", 400u64);
    says(&long, &["(interrupted;", "100 points of 400"]);
    says(&sweep(0), &["measured no point"]);
}

#[test]
fn a_sweep_of_block_sizes_names_the_most_iops_and_the_most_bandwidth() {
    let mut mixed = sweep(2);
    mixed.points[0].settings["block_bytes"] = json!(1 << 20);
    mixed.points[0].metrics = Metrics::default().and("iops", 8u64).and("bytes_per_second", 8 << 20);
    says(
        &mixed,
        &[
            "Best of 2 points: 512 IOPS, with 4 KiB, depth 2; and 8.00 MiB/s, with 1 MiB, depth 1.",
            "most bandwidth 1 MiB 1 8",
            "most IOPS, knee 4 KiB 2 512",
        ],
    );
}

#[test]
fn a_dry_run_states_the_time_first() {
    let mut dry = Record { dry_run: true, ..sweep(0) };
    dry.metrics = Metrics::default().and("points_planned", 6u64).and("estimated_seconds", 30.0);
    dry.plan["axes"] = json!({"block_bytes": [512, 4608, 1 << 20], "queues": [null, 2]});
    says(&dry, &["io sweep: 6 points, about 30.0 s.", "512 B, 4,608 B, 1 MiB", "Queues auto, 2"]);
    dry.plan["find_knee"] = json!(true);
    says(&dry, &["up to 6 points, at most 30.0 s"]);
}

#[test]
fn device_commands_claim_only_what_they_did() {
    let device = |command: &str, devices: &[&Device]| Record {
        command: command.into(),
        plan: json!({"blacklist": ["0000:00:10.0"]}),
        hosts: Vec::new(),
        devices: devices.iter().copied().cloned().collect(),
        ..record("device", &[])
    };
    let controller = Device {
        kind: "controller".into(),
        pci_address: Some("0000:00:10.0".into()),
        driver: Some("nvme".into()),
        ..drive("0000:00:10.0", 0.0, 0.0)
    };
    let namespace = Device {
        name: "n1".into(),
        kind: "nvme".into(),
        block_bytes: Some(512),
        in_use: Some("mounted".into()),
        signatures: vec!["ext4".into()],
        ..controller.clone()
    };
    says(
        &device("list", &[&controller, &namespace]),
        &["0000:00:10.0 nvme Acme blacklisted n1 512 B in use: mounted, holds ext4"],
    );
    says(&device("bind", &[&controller]), &["Bound 0000:00:10.0 (Acme) to nvme."]);
    says(&device("restore", &[]), &["nothing to restore"]);
    says(
        &Record { dry_run: true, ..device("format", &[&namespace]) },
        &["Would format n1 (Acme) with blocks of 512 B, erasing ext4."],
    );
    let pages = [("huge_pages", 8.0), ("huge_pages_free", 6.0), ("huge_page_bytes", 2097152.0)];
    let metrics = record("device", &pages).metrics;
    says(&Record { metrics, ..device("hugepages", &[]) }, &["8 huge pages of 2 MiB, 6 free"]);
    let metrics = Metrics::default().and("write_bytes", GIB);
    let filled = Record { metrics, ..device("fill", &[&namespace]) };
    says(&filled, &["Filled 1 device: 1.00 GiB."]);
    says(&Record { status: Status::Interrupted, ..filled }, &["stopped after 1.00 GiB"]);
    for command in ["list", "bind", "restore", "hugepages", "format", "fill"] {
        let failed = Record { status: Status::Failed, ..device(command, &[]) };
        assert_eq!(render(&failed), "");
    }
}

fn on_null(mut record: Record) -> Record {
    record.devices.iter_mut().for_each(|device| device.kind = "null".into());
    record
}

fn warned(code: Code) -> Record {
    let mut record = run(1000.0);
    record.warn(code, String::new());
    record
}

#[test]
fn runs_of_the_same_work_are_ranked() {
    let with = |key: &str, value: Value| {
        let mut other = run(2000.0);
        other.plan[key] = value;
        compared([warned(Code::Unfilled), other])
    };
    let faster = with("engine", json!("userspace"));
    let ratios = faster.figures.iter().map(|one| (one.higher_is_better, one.sides[1].ratio));
    assert!(ratios.eq([(true, Some(2.0)), (true, Some(2.0)), (false, Some(0.5))]));
    assert!(
        failing(&faster, 1.0, &["iops", "cpu_seconds_per_io"]).is_empty()
            && faster.cautions[0].contains("unfilled")
    );
    for (key, value) in
        [("pattern", json!("read")), ("block_bytes", json!(512)), ("io_mode", json!("buffered"))]
    {
        assert!(with(key, value).refusals[0].starts_with(key));
    }
    assert!(compared([run(1.0), on_null(run(1.0))]).check_alike().is_err());
    assert!(compared([run(1.0), sweep(2)]).refusals[0].contains("feedbench report"));
}

#[test]
fn a_sweeps_row_is_its_best_point() {
    let sheet = Sheet::of(&[entry(run(1000.0)), entry(sweep(3))]);
    let column = sheet.columns.iter().position(|name| name == "Queue Depth").unwrap();
    assert_eq!([0, 1].map(|row| sheet.rows[row][column].clone()), [32.0, 3.0].map(Cell::Number));
}

#[test]
fn the_explorer_takes_any_number_of_results_and_any_name() {
    let mut entries: Vec<Entry> = (0..=html::MOST_SECTIONS).map(|_| entry(sweep(2))).collect();
    entries[0].record.systemname = Some("</script><!--".into());
    entries.push(entry(run(1234.56789)));
    let summary = html::render(&Collection { entries, problems: Vec::new() });
    let data = summary.split_once("id=\"points\">").unwrap().1.split_once('<').unwrap().0;
    let data: Value = serde_json::from_str(data).unwrap();
    let results = data["variables"][0]["levels"].as_array().unwrap();
    assert_eq!((results.len(), &results[0]["text"]), (22, &json!("</script><!--")));
    assert_eq!(data["metrics"][0]["figures"][42], 1234.568);
    let lone = html::render(&Collection { entries: vec![entry(run(1.0))], problems: Vec::new() });
    assert!(!lone.contains("id=\"explorer\""));
}
