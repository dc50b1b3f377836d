//! `quick`'s short answer.

use super::page::{Page, joined};
use super::training::{capacity, limit};
use super::unfinished;
use super::vectordb::speed_and_recall;
use feedbench_core::units::{show_number, show_rate, show_seconds};

pub fn answer(page: &mut Page) {
    let folder = page.record.plan["storage"]["data_dirs"][0].as_str().unwrap_or_default();
    page.line(match unfinished(page.record) {
        Some(why) => format!("{folder}: {why}."),
        None => format!("{folder} can feed (indicative):"),
    });
    page.gap();
    for (label, prefix) in [("RetinaNet", "retinanet_"), ("Unet3D", "unet3d_")] {
        let rate = |name: &str| page.shown(&format!("{prefix}{name}"), show_rate);
        let reading = rate("read_bytes_per_second").zip(rate("demand_bytes_per_second_each"));
        let reading = reading.map(|(read, each)| format!("at {read} (each needs {each})"));
        let row = capacity(page, prefix, "B200")
            .and_then(|fed| joined([Some(format!("{fed} {}", reading?)), limit(page, prefix)]));
        page.row(label, row);
    }
    let stall = page.shown("checkpoint_extrapolated_seconds", |seconds| {
        let rate = page.shown("checkpoint_write_bytes_per_second", show_rate).unwrap_or_default();
        format!("Llama 3 8B would stall for {} at {rate} (extrapolated)", show_seconds(seconds))
    });
    page.row("Checkpoint", joined([stall, limit(page, "checkpoint_")]));
    let tokens = page.shown("kvcache_extrapolated_tokens_per_second", |tokens| {
        let rate = page.shown("kvcache_read_bytes_per_second", show_rate).unwrap_or_default();
        format!("Llama 3.1 8B would get {} tokens/s at {rate} (extrapolated)", show_number(tokens))
    });
    page.row("KV cache", joined([tokens, limit(page, "kvcache_")]));
    let searched =
        page.shown("vectordb_vectors", |count| format!("on only {} vectors", show_number(count)));
    let answers = speed_and_recall(&page.record.metrics, "vectordb_");
    page.row("Vector search", joined([answers, searched, limit(page, "vectordb_")]));
    page.gap();
    page.storage_row();
    page.client_row();
}

/// For a page, on which the other lines follow as figures.
pub fn sentence(page: &Page) -> Option<String> {
    let folder = page.record.plan["storage"]["data_dirs"][0].as_str()?;
    let [small, large] = ["retinanet_", "unet3d_"].map(|prefix| capacity(page, prefix, "B200"));
    let sentence = format!(
        "{folder} can feed {} on RetinaNet, and {} on Unet3D (indicative).",
        small?, large?
    );
    unfinished(page.record).is_none().then_some(sentence)
}
