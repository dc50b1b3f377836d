//! The summary of a result in the reference's form, which tells less than a record.

use super::page::{Page, joined};
use feedbench_core::units::{show_number, show_plural, show_rate, show_seconds, show_size};

pub fn summary(page: &mut Page) {
    let (count, figures) = if page.record.workload == "training" {
        let noun = page.record.plan["accelerator"]
            .as_str()
            .map_or("accelerator".into(), str::to_uppercase);
        let au = page.shown("au_percent", |au| format!("AU {au:.2}%"));
        let samples =
            page.shown("samples_per_second", |rate| format!("{} samples/s", show_number(rate)));
        (
            show_plural(page.plan_count("accelerators"), &noun),
            joined([au, samples, page.shown("nominal_bytes_per_second", show_rate)]),
        )
    } else {
        let way = |way: &str| {
            let seconds = page.shown(&format!("{way}_rank0_seconds"), show_seconds)?;
            page.shown(&format!("{way}_rank0_bytes_per_second"), |rate| {
                format!("a {way} takes {seconds} at {}", show_rate(rate))
            })
        };
        let ranks = page.record.plan["layout"]["ranks"].as_u64().unwrap_or(0);
        (
            show_plural(ranks, "rank"),
            joined([way("write"), way("read")]).map(|text| format!("by rank 0's clock, {text}")),
        )
    };
    page.line(format!(
        "{} on {count}: {}.",
        page.plan_text("model"),
        figures.unwrap_or("no figures".into())
    ));
    page.gap();
    page.row("Checkpoint", page.shown("checkpoint_bytes", show_size));
    let each = page.record.hosts.iter().map(|host| Some(host.memory_bytes? as f64));
    let memory: Option<f64> = each.sum();
    let memory = memory.map(|bytes| format!("{} of memory in all", show_size(bytes)));
    page.row(
        "Clients",
        joined([Some(show_plural(page.record.hosts.len() as u64, "host")), memory]),
    );
    let maker = if crate::mlperf::origin(page.record).is_some() {
        "feedbench's export"
    } else {
        "the reference's files"
    };
    page.row("Read from", String::from(maker));
}
