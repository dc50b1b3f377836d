//! A record as a few lines of plain text: the answer first, then the figures behind it.

mod checkpointing;
mod dataset;
mod device;
mod gpu;
pub(crate) mod hosts;
mod housekeeping;
mod imported;
mod io;
mod kvcache;
mod page;
mod quick;
mod training;
mod vectordb;

pub use page::printable;

use feedbench_core::record::{Division, Record, Status};
use feedbench_core::units::{show_count, show_rate, show_seconds, show_size};
use page::Page;

pub fn render(record: &Record) -> String {
    let Some(mut page) = summary(record) else { return String::new() };
    rules(&mut page);
    warnings(&mut page);
    page.finish()
}

/// What the summary says, for another renderer to lay out.
#[derive(Default)]
pub(crate) struct Digest {
    /// A sentence; empty if nothing was measured.
    pub answer: String,
    pub rows: Vec<(String, String)>,
    pub table: Vec<Vec<String>>,
    pub gpu_tables: Vec<Vec<Vec<String>>>,
}

pub(crate) fn digest(record: &Record) -> Digest {
    let Some(mut page) = summary(record) else { return Digest::default() };
    let (rows, table, own) =
        (std::mem::take(&mut page.rows), std::mem::take(&mut page.table), quick::sentence(&page));
    let gpu_tables = std::mem::take(&mut page.gpu_tables);
    let first_paragraph =
        page.finish().split("\n\n").next().unwrap_or_default().trim().replace('\n', " ");
    Digest { answer: own.unwrap_or(first_paragraph), rows, table, gpu_tables }
}

/// The summary's first sentence.
pub fn answer(record: &Record) -> String {
    digest(record).answer
}

fn summary(record: &Record) -> Option<Page<'_>> {
    let mut page = Page::new(record);
    match (record.workload.as_str(), record.command.as_str()) {
        _ if crate::mlperf::is_imported(record) => {
            imported::summary(&mut page);
            return Some(page);
        }
        ("doctor", _) => housekeeping::doctor(&mut page),
        ("clean", _) => housekeeping::clean(&mut page),
        ("device", _) => device::summary(&mut page),
        ("io", "sweep") if !record.points.is_empty() => io::sweep(&mut page),
        _ if record.metrics == Default::default() => return None,
        ("io", _) if record.dry_run => io::dry_run(&mut page),
        ("io", "sweep") => io::sweep(&mut page),
        ("io", _) => io::run(&mut page),
        ("publish", _) => housekeeping::publish(&mut page),
        ("training", "datasize") => training::datasize(&mut page),
        ("checkpointing", "datasize") => checkpointing::datasize(&mut page),
        ("kvcache", "datasize") => kvcache::datasize(&mut page),
        ("vectordb", command)
            if command == "datasize" || command == "datagen" && record.dry_run =>
        {
            vectordb::datasize(&mut page)
        }
        ("dataset", "load") if record.dry_run => dataset::dry_load(&mut page),
        _ if record.dry_run => dry_run(&mut page),
        ("dataset", "load") => dataset::load(&mut page),
        ("dataset", _) => dataset::generate(&mut page),
        ("checkpointing", _) => checkpointing::run(&mut page),
        ("kvcache", _) if record.plan["target"].is_object() => kvcache::search(&mut page),
        ("kvcache", _) => kvcache::run(&mut page),
        ("vectordb", "datagen") => vectordb::datagen(&mut page),
        ("vectordb", _) => vectordb::run(&mut page),
        ("quick", _) => quick::answer(&mut page),
        ("training", "datagen") => training::datagen(&mut page),
        ("training", "search") => training::search(&mut page),
        _ => training::run(&mut page),
    }
    hosts::rows(&mut page);
    gpu::summary(&mut page);
    Some(page)
}

fn dry_run(page: &mut Page) {
    let record = page.record;
    let model = page.plan_text("model");
    page.line(format!("Dry run of {} {} {model}", record.workload, record.command).trim_end());
    page.gap();
    if record.workload == "kvcache" {
        kvcache::dry_run(page);
    }
    page.row("Files", page.shown("files", |files| show_count(files as u64)));
    page.row("Data", page.shown("bytes", show_size));
    page.row("Space", page.shown("space_bytes", show_size));
    page.row("Pauses", page.shown("pause_seconds", show_seconds));
    page.row("Demand", page.shown("demand_bytes_per_second", show_rate));
    page.row("Buffers", page.shown("buffer_bytes", |bytes| format!("up to {}", show_size(bytes))));
    let time = |seconds| format!("about {}, if the storage keeps up", show_seconds(seconds));
    page.row("Publishing", record.output_location.clone());
    page.row("Time", page.shown("estimated_seconds", time));
    if record.workload == "training" && record.command != "datagen" {
        page.gap();
        page.line(
            "The storage was not looked at. A real run takes the dataset that it finds there.",
        );
    }
}

fn rules(page: &mut Page) {
    let Some(conformance) = &page.record.conformance else { return };
    page.gap();
    page.line(match conformance.parameters {
        Division::Closed => "MLPerf Storage rules: CLOSED parameters kept (not an official result)",
        Division::Open => "MLPerf Storage rules: OPEN parameters (not an official result)",
        Division::Custom => "MLPerf Storage rules: custom parameters",
    });
    for departure in &conformance.departures {
        page.bullet(&format!("{}; {}", departure.message, departure.remedy));
    }
}

fn warnings(page: &mut Page) {
    let record = page.record;
    if !record.warnings.is_empty() {
        page.gap();
        page.line("Warnings");
        record.warnings.iter().for_each(|warning| page.bullet(&warning.message));
    }
}

/// What to say in place of an answer, if the command did not complete.
fn unfinished(record: &Record) -> Option<&'static str> {
    match record.status {
        Status::Completed => None,
        Status::Interrupted => Some("interrupted; these figures cover the part that ran"),
        Status::Running => Some("unfinished; these figures cover the part that ran"),
        Status::Failed => Some("failed; these figures cover the part that ran"),
    }
}
