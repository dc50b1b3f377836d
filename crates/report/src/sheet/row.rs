//! One result's cells: which columns each workload has, and where in the record they come from.

use super::Cell;
use crate::words::{division_words, status_word};
use crate::{Entry, gpu, sweep};
use feedbench_core::record::Record;
use feedbench_core::units::GIB;

const TIB: f64 = (1u64 << 40) as f64;
const PER_GIB: f64 = 1.0 / GIB as f64;

/// Columns stand in the order of these.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Identity,
    Figures,
    System,
    PerUnit,
    Provenance,
}

pub struct Row<'a> {
    record: &'a Record,
    part: Part,
    pub cells: Vec<(Part, String, Cell)>,
    /// The figures that grow with a system's size.
    pub extensive: Vec<(String, f64)>,
}

impl Row<'_> {
    fn text(&mut self, column: &str, text: Option<&str>) {
        self.cells.extend(text.map(|text| (self.part, column.into(), Cell::Text(text.into()))));
    }

    fn number(&mut self, column: &str, number: Option<f64>) {
        self.cells.extend(
            number
                .filter(|n| n.is_finite())
                .map(|number| (self.part, column.into(), Cell::Number(number))),
        );
    }

    fn metric(&mut self, column: &str, name: &str, factor: f64) {
        self.number(column, self.record.metrics.get(name).map(|value| value * factor));
    }

    fn extensive(&mut self, column: &str, name: &str, factor: f64) {
        self.metric(column, name, factor);
        self.extensive
            .extend(self.record.metrics.get(name).map(|value| (column.into(), value * factor)));
    }

    fn training(&mut self) {
        let plan = &self.record.plan;
        self.text("Accelerator Type", plan["accelerator"].as_str());
        if self.record.command == "search" {
            self.extensive("# Simulated Accelerators", "max_accelerators", 1.0);
            self.extensive("Read B/W (GiB/s)", "read_bytes_per_second", PER_GIB);
        } else {
            let count = plan["accelerators"].as_f64();
            self.number("# Simulated Accelerators", count);
            let fed = count.filter(|_| self.record.passed == Some(true));
            self.extensive.extend(fed.map(|count| ("# Simulated Accelerators".into(), count)));
            self.extensive("Read B/W (GiB/s)", "nominal_bytes_per_second", PER_GIB);
        }
        self.metric("AU (%)", "au_percent", 1.0);
    }

    fn checkpointing(&mut self) {
        let layout = |key: &str| self.record.plan["layout"][key].as_f64();
        let all: Option<f64> = ["tensor_parallel", "pipeline_parallel", "data_parallel"]
            .map(layout)
            .into_iter()
            .product();
        let (mode, groups) =
            (if layout("ranks") < all { "subset" } else { "default" }, layout("data_parallel"));
        self.text("Checkpoint Mode", Some(mode));
        self.number("DP Instances", groups);
        for (word, way) in [("Write", "write"), ("Read", "read")] {
            self.extensive(
                &format!("{word} B/W (GiB/s)"),
                &format!("{way}_bytes_per_second"),
                PER_GIB,
            );
            self.metric(&format!("{word} Duration (secs)"), &format!("{way}_seconds"), 1.0);
            self.metric(
                &format!("Rank 0 {word} B/W (GiB/s)"),
                &format!("{way}_rank0_bytes_per_second"),
                PER_GIB,
            );
            self.metric(
                &format!("Rank 0 {word} Duration (secs)"),
                &format!("{way}_rank0_seconds"),
                1.0,
            );
        }
    }

    fn kvcache(&mut self) {
        self.extensive("Most Users", "max_users", 1.0);
        for made in self.record.plan["configurations"].as_array().into_iter().flatten() {
            // A changed model or tier does not belong under the option's heading.
            let group = made["name"].as_str().map_or(String::new(), |name| format!("{name}: "));
            let lone = self.record.plan["configurations"][1].is_null();
            let group = if group.is_empty() && !lone {
                format!("Changed option {}: ", made["option"])
            } else {
                group
            };
            let metric = |name| {
                if lone { String::from(name) } else { format!("option{}_{name}", made["option"]) }
            };
            self.extensive(
                &format!("{group}Throughput (tok/s)"),
                &metric("tokens_per_second"),
                1.0,
            );
            self.extensive(
                &format!("{group}Read B/W (GiB/s)"),
                &metric("read_bytes_per_second"),
                PER_GIB,
            );
            self.extensive(
                &format!("{group}Write B/W (GiB/s)"),
                &metric("write_bytes_per_second"),
                PER_GIB,
            );
            self.metric(&format!("{group}P95 Read Latency (ms)"), &metric("read_p95_seconds"), 1e3);
        }
    }

    fn vectordb(&mut self, prefix: &str) {
        let name = |name: &str| format!("{prefix}{name}");
        self.metric("Vector Count", &name("vectors"), 1.0);
        self.metric("Dimension", &name("dimension"), 1.0);
        self.text("Index Type", self.record.plan["index_type"].as_str());
        self.extensive("Queries per Sec", &name("queries_per_second"), 1.0);
        self.metric("Recall Percentage", &name("recall_percent"), 1.0);
        self.metric("Query Latency (ms)", &name("latency_p99_seconds"), 1e3);
        self.extensive("Read B/W (GiB/s)", &name("read_bytes_per_second"), PER_GIB);
        self.extensive("Storage IOPs", &name("read_iops"), 1.0);
    }

    /// A sweep has the settings and figures of its best point.
    fn raw_io(&mut self) {
        let record = self.record;
        let settings = match sweep::is_sweep(record) {
            true => sweep::best(&record.points).map(|best| &best.settings),
            false => record.plan.as_object(),
        };
        let setting = |key: &str| settings.and_then(|settings| settings.get(key));
        self.metric("Sweep Points", "points", 1.0);
        for (column, key) in [("Engine", "engine"), ("Pattern", "pattern")] {
            self.text(column, setting(key).and_then(|value| value.as_str()));
        }
        for (column, key) in [
            ("Block Size (bytes)", "block_bytes"),
            ("Queue Depth", "queue_depth"),
            ("Queues", "queues"),
            ("CPUs", "cpus"),
            ("Devices", "devices"),
        ] {
            self.number(column, setting(key).and_then(|value| value.as_f64()));
        }
        self.extensive("IOPS", "iops", 1.0);
        self.extensive("B/W (GiB/s)", "bytes_per_second", PER_GIB);
        self.metric("P99 Latency (µs)", "latency_p99_seconds", 1e6);
        self.metric("CPU per I/O (µs)", "cpu_seconds_per_io", 1e6);
        self.number("Least Filled (%)", sweep::filled_percents(record).map(|range| range.0));
    }

    /// The figures are the first back end's; the others follow with their speed.
    fn dataset(&mut self) {
        let (record, plan) = (self.record, &self.record.plan);
        self.text("Back End", plan["backends"][0].as_str());
        self.text("Destination", plan["destination"].as_str());
        self.number("Batch Size", plan["batch_size"].as_f64());
        self.metric("Dataset Files", "dataset_files", 1.0);
        self.extensive("Files per Sec", "files_per_second", 1.0);
        self.extensive("Read B/W (GiB/s)", "read_bytes_per_second", PER_GIB);
        self.extensive("IOPS", "iops", 1.0);
        self.metric("P99 Batch Latency (ms)", "batch_latency_p99_seconds", 1e3);
        self.metric("CPU per File (µs)", "cpu_seconds_per_file", 1e6);
        for phase in gpu::backends(record).skip(1) {
            self.number(
                &format!("{}: Files per Sec", phase.name),
                phase.metrics.get("files_per_second"),
            );
        }
    }

    fn gpu(&mut self) {
        let record = self.record;
        self.text("GPU", record.gpu.as_ref().and_then(|gpu| gpu.name.as_deref()));
        for (column, rate) in [
            ("GPU PCIe RX (GiB/s)", gpu::mean(record, "pcie_rx_bytes_per_second")),
            ("GPU Link Reference (GiB/s)", gpu::reference(record)),
        ] {
            self.number(column, rate.map(|rate| rate * PER_GIB));
        }
    }

    fn quick(&mut self) {
        self.extensive("RetinaNet B200s", "retinanet_max_accelerators", 1.0);
        self.extensive("Unet3D B200s", "unet3d_max_accelerators", 1.0);
        self.metric("Extrapolated 8B Stall (secs)", "checkpoint_extrapolated_seconds", 1.0);
        self.extensive(
            "Extrapolated KV Cache (tok/s)",
            "kvcache_extrapolated_tokens_per_second",
            1.0,
        );
        self.vectordb("vectordb_");
    }

    fn system(&mut self, entry: &Entry) {
        let (system, clients) =
            (&entry.system, Some(self.record.hosts.len() as f64).filter(|&count| count > 0.0));
        let (capacity, currency) = (
            system.capacity_bytes.map(|bytes| bytes / TIB),
            system.currency.as_deref().unwrap_or("unit of price"),
        );
        self.part = Part::System;
        self.number("# Client Nodes", clients);
        for (column, text) in [
            ("Organization", &system.organization),
            ("Description", &system.description),
            ("Type", &system.kind),
            ("Access Protocol", &system.protocol),
            ("Availability", &system.availability),
        ] {
            self.text(column, text.as_deref());
        }
        self.number("RU's", system.rack_units);
        self.number("Provisioned Power (W)", system.watts);
        self.number("Usable Capacity (TiB)", capacity);
        self.number(
            "Integrated Client Storage (TiB)",
            system.client_storage_bytes.map(|bytes| bytes / TIB),
        );
        self.number(
            &system
                .currency
                .as_ref()
                .map_or("Price".into(), |currency| format!("Price ({currency})")),
            system.price,
        );
        self.part = Part::PerUnit;
        let clients = clients.filter(|_| *system != Default::default());
        let units = [
            ("rack unit", system.rack_units),
            ("kW", system.watts.map(|watts| watts / 1e3)),
            ("client", clients),
            ("TiB", capacity),
            (currency, system.price),
        ];
        for (column, figure) in self.extensive.clone() {
            units.iter().for_each(|(unit, count)| {
                self.number(&format!("{column} per {unit}"), count.map(|count| figure / count))
            });
        }
    }
}

pub fn row_of(entry: &Entry) -> Row<'_> {
    let (record, plan) = (&entry.record, &entry.record.plan);
    let mut row = Row { record, part: Part::Identity, cells: Vec::new(), extensive: Vec::new() };
    row.text("Name", record.systemname.as_deref().or(entry.system.name.as_deref()));
    row.text(
        "Benchmark Type",
        Some(format!("{} {}", record.workload, record.command).trim_end_matches(" run")),
    );
    let lone_model =
        plan["configurations"][0]["model"].as_str().filter(|_| plan["configurations"][1].is_null());
    row.text("Model", plan["model"].as_str().or(lone_model));
    let mount = record
        .hosts
        .first()
        .and_then(|host| host.mounts.first())
        .map(|mount| mount.filesystem.as_str());
    let absent = (plan["storage"]["data_dirs"][0] == "null://").then_some("none (null://)");
    let targets = sweep::targets(record);
    let storage = targets.as_deref().or(absent).or(mount);
    row.text("Storage", if plan["milvus"].is_object() { Some("Milvus") } else { storage });
    row.text("Status", Some(status_word(record)));
    row.text("Passed", record.passed.map(|passed| if passed { "yes" } else { "no" }));
    row.text("Division", division_words(record));
    row.number(
        "Scale",
        plan["layout"]["scale"]
            .as_f64()
            .or(plan["configurations"][0]["scale"].as_f64())
            .filter(|&scale| scale < 1.0),
    );
    row.part = Part::Figures;
    match (record.workload.as_str(), record.command.as_str()) {
        ("training", "run" | "search") => row.training(),
        ("checkpointing", "run") => row.checkpointing(),
        ("kvcache", "run") => row.kvcache(),
        ("vectordb", "run") => row.vectordb(""),
        ("io", _) => row.raw_io(),
        ("dataset", "load") => row.dataset(),
        ("quick", _) => row.quick(),
        _ => row.metric("Write B/W (GiB/s)", "write_bytes_per_second", PER_GIB),
    }
    row.metric("Fragmented (%)", "fragmented_percent", 1.0);
    row.gpu();
    row.system(entry);
    row.part = Part::Provenance;
    let mut codes: Vec<&str> =
        record.warnings.iter().map(|warning| warning.code.as_str()).collect();
    codes.dedup();
    row.text("I/O Mode", plan["storage"]["io_mode"].as_str().or(plan["io_mode"].as_str()));
    row.text("Warnings", (!codes.is_empty()).then(|| codes.join(" ")).as_deref());
    row.text("Started", Some(&record.started_at));
    row.text("Result", Some(&entry.source));
    row
}
