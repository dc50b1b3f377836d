//! The summaries of `dataset generate` and `dataset load`.

use super::page::{Page, joined};
use super::training::{files, generated};
use super::unfinished;
use crate::glossary::show;
use crate::gpu::backends;
use feedbench_core::record::Phase;
use feedbench_core::units::{show_count, show_number, show_rate, show_size};

const COLUMNS: [(&str, &str); 8] = [
    ("Files/s", "files_per_second"),
    ("Bandwidth", "read_bytes_per_second"),
    ("IOPS", "iops"),
    ("Batch p50", "batch_latency_p50_seconds"),
    ("Batch p99", "batch_latency_p99_seconds"),
    ("CPU/file", "cpu_seconds_per_file"),
    ("Cores", "cpu_cores"),
    ("Index", "index_seconds"),
];

pub fn generate(page: &mut Page) {
    let datasets = page.record.plan["datasets"].as_array().into_iter().flatten();
    let names: Vec<&str> = datasets.filter_map(|dataset| dataset["name"].as_str()).collect();
    generated(page, &names.join(", "));
    let extents = page.shown("extents_per_file", |mean| format!("{mean:.2} a file"));
    let split =
        page.shown("fragmented_percent", |share| format!("{share:.1}% of the files in pieces"));
    page.row("Extents", joined([extents, split]));
}

fn destination(page: &Page) -> String {
    match page.plan_text("destination") {
        "gpu" => format!("the memory of GPU {}", page.plan_count("gpu")),
        _ => "host memory".into(),
    }
}

fn batches(page: &Page) -> String {
    let size = page.metric("batch_size").unwrap_or(page.plan_count("batch_size") as f64);
    match page.record.plan["batches"].as_u64() {
        Some(count) => format!("{} of {}", show_count(count), files(size)),
        None => format!("one pass, {} at a time", files(size)),
    }
}

pub fn dry_load(page: &mut Page) {
    let names = page.record.plan["backends"].as_array().into_iter().flatten();
    let names: Vec<&str> = names.filter_map(|name| name.as_str()).collect();
    page.line(format!("Dry run of dataset load {}", page.plan_text("data_dir")));
    page.gap();
    page.row("Back ends", names.join(", "));
    page.row("Batches", batches(page));
    page.row("Into", destination(page));
}

fn answer(page: &Page, all: &[&Phase]) -> Option<String> {
    let speed = |phase: &Phase| phase.metrics.get("files_per_second");
    let measured = all.iter().filter_map(|phase| Some((*phase, speed(phase)?)));
    let (best, rate) = measured.max_by(|a, b| a.1.total_cmp(&b.1))?;
    let lead = speed(all[0]).filter(|&first| first > 0.0 && first < rate);
    let figures = joined([
        Some(format!("{} files/s", show_number(rate))),
        best.metrics.get("read_bytes_per_second").map(show_rate),
        lead.map(|first| format!("{:.2} times {}", rate / first, all[0].name)),
    ])?;
    let rank = if all.len() > 1 { " is fastest" } else { "" };
    let state = unfinished(page.record).map_or(String::new(), |why| format!(": {why}"));
    Some(format!("{}{rank}: {figures}{state}.", best.name))
}

pub fn load(page: &mut Page) {
    let all: Vec<&Phase> = backends(page.record).collect();
    page.line(answer(page, &all).unwrap_or("Nothing was loaded.".into()));
    page.gap();
    let is_known =
        |column: &&(&str, &str)| all.iter().any(|phase| phase.metrics.get(column.1).is_some());
    let columns: Vec<_> = COLUMNS.iter().filter(is_known).collect();
    let row = |phase: &&Phase| {
        let cell = |name| phase.metrics.get(name).map_or("-".into(), |value| show(name, value));
        std::iter::once(phase.name.clone())
            .chain(columns.iter().map(|column| cell(column.1)))
            .collect()
    };
    if !all.is_empty() {
        let headings = std::iter::once("Back end").chain(columns.iter().map(|column| column.0));
        let table: Vec<Vec<String>> = std::iter::once(headings.map(String::from).collect())
            .chain(all.iter().map(row))
            .collect();
        page.columns(&table, 1);
        page.table = table;
        page.gap();
    }
    let folder = Some(page.plan_text("data_dir").into());
    page.row(
        "Dataset",
        joined([
            folder,
            page.shown("dataset_files", files),
            page.shown("dataset_bytes", show_size),
        ]),
    );
    let verified = (page.record.plan["verify"] == true).then(|| "verified".into());
    page.row(
        "Batches",
        joined([Some(batches(page)), Some(format!("into {}", destination(page))), verified]),
    );
    let mode = page.record.plan["cufile_mode"].as_str().map(|mode| match mode {
        "direct" => "direct, by nvidia-fs's counters".into(),
        "compatibility" => "compatibility mode, through host memory".into(),
        _ => "not known to be direct".into(),
    });
    page.row("cuFile", mode);
    let mount = page.record.hosts.first().and_then(|host| host.mounts.first());
    let (plan, by_extents) = (&page.record.plan, all.iter().any(|phase| phase.name == "extent"));
    let storage = mount.map(|mount| format!("{} on {}", mount.filesystem, mount.source));
    let has_mode = all.iter().any(|phase| ["posix", "io-uring"].contains(&phase.name.as_str()));
    let storage = joined([
        storage.or(plan["device"].as_str().map(|device| format!("{device}, not mounted"))),
        has_mode.then(|| format!("{} I/O", page.plan_text("io_mode"))),
        by_extents.then(|| format!("extents through {}", page.plan_text("engine"))),
        plan["transfer_bytes"].as_f64().map(|bytes| format!("reads of up to {}", show_size(bytes))),
    ]);
    page.row("Storage", storage);
    let memory = page.record.client.peak_rss_bytes;
    page.row("Client", memory.map(|bytes| format!("{} of memory", show_size(bytes as f64))));
    page.evidence_rows();
}
