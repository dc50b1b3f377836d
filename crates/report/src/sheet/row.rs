//! One result's cells: those that its workload describes, and those that all results have.

use super::Cell;
use crate::compare::Ranked;
use crate::words::{division_words, status_word};
use crate::{Entry, gpu, sweep};
use feedbench_core::metric::Metric;
use feedbench_core::record::Record;
use feedbench_core::units::GIB;

const TIB: f64 = (1u64 << 40) as f64;
pub const PER_GIB: f64 = 1.0 / GIB as f64;

/// Columns stand in the order of these.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Identity,
    Figures,
    System,
    PerUnit,
    /// Figures for each unit of price, which are too small for people to read.
    PerPrice,
    Prices,
    Provenance,
}

pub struct Row<'a> {
    pub record: &'a Record,
    /// These three name the result, and a workload may know them better than the plan's usual keys.
    pub model: Option<&'a str>,
    pub storage: Option<String>,
    pub scale: Option<f64>,
    part: Part,
    pub(super) cells: Vec<(Part, String, Cell)>,
    /// The figures that grow with a system's size.
    pub extensive: Vec<(String, f64)>,
}

impl Row<'_> {
    pub fn text(&mut self, column: &str, text: Option<&str>) {
        self.cells.extend(text.map(|text| (self.part, column.into(), Cell::Text(text.into()))));
    }

    pub fn number(&mut self, column: &str, number: Option<f64>) {
        let number = number.filter(|number| number.is_finite());
        self.cells.extend(number.map(|number| (self.part, column.into(), Cell::Number(number))));
    }

    /// `factor` turns the metric's unit into the column's.
    pub fn metric(&mut self, column: &str, metric: Metric, factor: f64) {
        self.number(column, self.record.metrics.get(metric).map(|value| value * factor));
    }

    /// As `metric`, for a figure that is also given for each rack unit, watt and so on.
    pub fn extensive(&mut self, column: &str, metric: Metric, factor: f64) {
        self.metric(column, metric, factor);
        let figure = self.record.metrics.get(metric);
        self.extensive.extend(figure.map(|value| (column.into(), value * factor)));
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

    fn system(&mut self, entry: &Entry) {
        let system = &entry.system;
        let clients = Some(self.record.hosts.len() as f64).filter(|&count| count > 0.0);
        let capacity = system.capacity_bytes.map(|bytes| bytes / TIB);
        let currency = system.currency.as_deref().unwrap_or("unit of price");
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
        ];
        for (column, figure) in self.extensive.clone() {
            units.iter().for_each(|(unit, count)| {
                self.number(&format!("{column} per {unit}"), count.map(|count| figure / count))
            });
            self.part = Part::PerPrice;
            let per_price = system.price.map(|price| figure / price);
            self.number(&format!("{column} per {currency}"), per_price);
            self.part = Part::PerUnit;
        }
        self.part = Part::Prices;
        for (price, words) in prices(entry) {
            self.number(&words, Some(price));
        }
    }
}

/// What the system costs for a unit of each headline.
pub fn prices(entry: &Entry) -> Vec<(f64, String)> {
    let price = |it: &Ranked| it.price(entry.record.metrics.get(it.metric)?, &entry.system);
    entry.system.price.map_or(Vec::new(), |_| entry.headlines().iter().filter_map(price).collect())
}

pub fn row_of(entry: &Entry) -> Row<'_> {
    let record = &entry.record;
    let plan = &record.plan;
    let mount = record.hosts.first().and_then(|host| host.mounts.first());
    let absent = (plan["storage"]["data_dirs"][0] == "null://").then(|| "none (null://)".into());
    let mut row = Row {
        record,
        model: plan["model"].as_str(),
        storage: sweep::targets(record).or(absent).or(mount.map(|mount| mount.filesystem.clone())),
        scale: None,
        part: Part::Figures,
        cells: Vec::new(),
        extensive: Vec::new(),
    };
    entry.description.columns(&mut row);
    row.gpu();

    row.part = Part::Identity;
    row.text("Name", entry.given_name());
    row.text("Benchmark Type", Some(&entry.kind()));
    row.text("Model", row.model);
    for (key, value) in &record.labels {
        row.text(&format!("Label: {key}"), Some(value));
    }
    row.text("Storage", row.storage.clone().as_deref());
    row.text("Status", Some(status_word(record)));
    row.text("Passed", record.passed.map(|passed| if passed { "yes" } else { "no" }));
    row.text("Division", division_words(record));
    row.number("Scale", row.scale.filter(|&scale| scale < 1.0));
    row.system(entry);

    row.part = Part::Provenance;
    let mut codes: Vec<&str> = record.warnings.iter().map(|warning| warning.code.name()).collect();
    codes.dedup();
    row.text("I/O Mode", plan["storage"]["io_mode"].as_str().or(plan["io_mode"].as_str()));
    row.text("Warnings", (!codes.is_empty()).then(|| codes.join(" ")).as_deref());
    row.text("Started", Some(&record.started_at));
    row.text("Result", Some(&entry.source));
    row
}
