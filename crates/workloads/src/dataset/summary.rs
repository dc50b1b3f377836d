//! The summaries of `dataset generate` and `dataset load`.

use super::metric::{self, Metric};
use feedbench_core::record::Phase;
use feedbench_core::units::{show_count, show_number, show_rate, show_size};
use feedbench_report::summary::{Summary, files, grid, joined};

const COLUMNS: [(&str, Metric); 8] = [
    ("Files/s", metric::FILES_PER_SECOND),
    ("Bandwidth", metric::READ_BYTES_PER_SECOND),
    ("IOPS", metric::IOPS),
    ("Batch p50", metric::BATCH_LATENCY_P50_SECONDS),
    ("Batch p99", metric::BATCH_LATENCY_P99_SECONDS),
    ("CPU/file", metric::CPU_SECONDS_PER_FILE),
    ("Cores", metric::CPU_CORES),
    ("Index", metric::INDEX_SECONDS),
];

pub fn summarize(summary: &mut Summary) {
    match (summary.record.command.as_str(), summary.record.dry_run) {
        ("load", true) => dry_load(summary),
        ("load", false) => load(summary),
        (_, true) => summary.dry_run(),
        (_, false) => generate(summary),
    }
}

fn generate(summary: &mut Summary) {
    let datasets = summary.record.plan["datasets"].as_array().into_iter().flatten();
    let names: Vec<&str> = datasets.filter_map(|dataset| dataset["name"].as_str()).collect();
    summary.generated(&names.join(", "));
    let extents = summary.worded(metric::EXTENTS_PER_FILE, |mean| format!("{mean:.2} a file"));
    let split = summary
        .worded(metric::FRAGMENTED_PERCENT, |share| format!("{share:.1}% of the files in pieces"));
    summary.row("Extents", joined([extents, split]));
}

fn destination(summary: &Summary) -> String {
    match summary.plan_text("destination") {
        "gpu" => format!("the memory of GPU {}", summary.plan_count("gpu")),
        _ => "host memory".into(),
    }
}

fn batches(summary: &Summary) -> String {
    let size =
        summary.metric(metric::BATCH_SIZE).unwrap_or(summary.plan_count("batch_size") as f64);
    match summary.record.plan["batches"].as_u64() {
        Some(count) => format!("{} of {}", show_count(count), files(size)),
        None => format!("one pass, {} at a time", files(size)),
    }
}

fn dry_load(summary: &mut Summary) {
    let names = summary.record.plan["backends"].as_array().into_iter().flatten();
    let names: Vec<&str> = names.filter_map(|name| name.as_str()).collect();
    summary.answer(format!("Dry run of dataset load {}", summary.plan_text("data_dir")));
    summary.row("Back ends", names.join(", "));
    summary.row("Batches", batches(summary));
    summary.row("Into", destination(summary));
}

fn answer(summary: &Summary, all: &[&Phase]) -> Option<String> {
    let speed = |phase: &Phase| phase.metrics.get(metric::FILES_PER_SECOND);
    let measured = all.iter().filter_map(|phase| Some((*phase, speed(phase)?)));
    let (best, rate) = measured.max_by(|a, b| a.1.total_cmp(&b.1))?;
    let lead = speed(all[0]).filter(|&first| first > 0.0 && first < rate);
    let figures = joined([
        Some(format!("{} files/s", show_number(rate))),
        best.metrics.get(metric::READ_BYTES_PER_SECOND).map(show_rate),
        lead.map(|first| format!("{:.2} times {}", rate / first, all[0].name)),
    ])?;
    let rank = if all.len() > 1 { " is fastest" } else { "" };
    let state = summary.unfinished().map_or(String::new(), |why| format!(": {why}"));
    Some(format!("{}{rank}: {figures}{state}.", best.name))
}

fn load(summary: &mut Summary) {
    let all: Vec<&Phase> = summary.record.phases_of("backend").collect();
    summary.answer(answer(summary, &all).unwrap_or("Nothing was loaded.".into()));
    if !all.is_empty() {
        let rows = all.iter().map(|phase| (vec![phase.name.clone()], &phase.metrics));
        summary.table(grid(&["Back end"], &COLUMNS, rows.collect()));
        summary.gap();
    }
    let folder = Some(summary.plan_text("data_dir").into());
    summary.row(
        "Dataset",
        joined([
            folder,
            summary.worded(metric::DATASET_FILES, files),
            summary.shown(metric::DATASET_BYTES),
        ]),
    );
    let verified = (summary.record.plan["verify"] == true).then(|| "verified".into());
    summary.row(
        "Batches",
        joined([Some(batches(summary)), Some(format!("into {}", destination(summary))), verified]),
    );
    let mode = summary.record.plan["cufile_mode"].as_str().map(|mode| match mode {
        "direct" => "direct, by nvidia-fs's counters".into(),
        "compatibility" => "compatibility mode, through host memory".into(),
        _ => "not known to be direct".into(),
    });
    summary.row("cuFile", mode);
    let mount = summary.record.hosts.first().and_then(|host| host.mounts.first());
    let plan = &summary.record.plan;
    let by_extents = all.iter().any(|phase| phase.name == "extent");
    let storage = mount.map(|mount| format!("{} on {}", mount.filesystem, mount.source));
    let has_mode = all.iter().any(|phase| ["posix", "io-uring"].contains(&phase.name.as_str()));
    let storage = joined([
        storage.or(plan["device"].as_str().map(|device| format!("{device}, not mounted"))),
        has_mode.then(|| format!("{} I/O", summary.plan_text("io_mode"))),
        by_extents.then(|| format!("extents through {}", summary.plan_text("engine"))),
        plan["transfer_bytes"].as_f64().map(|bytes| format!("reads of up to {}", show_size(bytes))),
    ]);
    summary.row("Storage", storage);
    let memory = summary.record.client.peak_rss_bytes;
    summary.row("Client", memory.map(|bytes| format!("{} of memory", show_size(bytes as f64))));
    summary.evidence_rows();
}
