//! `quick`'s short answer.

use super::metric::{self, CHECKPOINT, KVCACHE, RETINANET, UNET3D, VECTORDB};
use crate::training::summary::capacity;
use crate::vectordb::summary::speed_and_recall;
use crate::{checkpointing, kvcache, training, vectordb};
use feedbench_core::suggest::shell_word;
use feedbench_core::units::{show_number, show_seconds};
use feedbench_report::summary::{Summary, joined};

/// Each one's label, name and prefix.
const MODELS: [(&str, &str, &str); 2] =
    [("RetinaNet", "retinanet", RETINANET), ("Unet3D", "unet3d", UNET3D)];

/// The full benchmarks on the same folder. `None` unless the record has sized their datasets.
fn next_commands(summary: &Summary, folder: &str) -> Option<Vec<String>> {
    let is_buffered = summary.record.plan["storage"]["io_mode"] == "buffered";
    let mode = if is_buffered { " --io-mode buffered" } else { "" };
    let place = format!("--data-dir {}{mode}", shell_word(folder));
    let advised = |subject: &str| -> String {
        let limits = summary.record.limits.iter().filter(|limit| limit.subject == subject);
        let words = limits.flat_map(|limit| &limit.arguments);
        words.map(|word| format!(" {}", shell_word(word))).collect()
    };
    let mut commands = Vec::new();
    for (_, model, prefix) in MODELS {
        let files = summary.metric(metric::FILES.behind(prefix))?;
        commands.push(format!(
            "feedbench training datagen --model {model} {place} -p dataset.num_files_train={files}"
        ));
        commands
            .push(format!("feedbench training search --model {model} {place}{}", advised(model)));
    }
    let arguments = advised(checkpointing::run::WRITES);
    commands.push(format!(
        "feedbench checkpointing run --model llama3-8b {place} --keep 2 --diagnose{arguments}"
    ));
    commands.push(format!("feedbench weights datagen --model llama3-70b {place}"));
    commands.push(format!(
        "feedbench weights run --model llama3-70b --data-dir {} --diagnose",
        shell_word(folder)
    ));
    commands.push(format!("feedbench kvcache run {place} --diagnose"));
    commands.push(format!("feedbench vectordb datagen {place}"));
    commands.push(format!("feedbench vectordb run {place} --diagnose"));
    Some(commands)
}

pub fn summarize(summary: &mut Summary) {
    if summary.record.dry_run {
        return summary.dry_run();
    }
    let folder = summary.record.plan["storage"]["data_dirs"][0].as_str().unwrap_or_default();
    let fed = [RETINANET, UNET3D].map(|prefix| capacity(summary, prefix, "B200"));
    match (summary.unfinished(), &fed) {
        (Some(why), _) => summary.answer(format!("{folder}: {why}.")),
        (None, [small, large]) => {
            summary.answer(format!("{folder} can feed (indicative):"));
            summary.standalone_answer = small.as_ref().zip(large.as_ref()).map(|(small, large)| {
                format!(
                    "{folder} can feed {small} on RetinaNet, and {large} on Unet3D (indicative)."
                )
            });
        }
    }
    for ((label, model, prefix), fed) in MODELS.into_iter().zip(fed) {
        let read = summary.shown(metric::READ_BYTES_PER_SECOND.behind(prefix));
        let each = summary.shown(training::metric::DEMAND_BYTES_PER_SECOND_EACH.behind(prefix));
        let row = fed.zip(read.zip(each)).and_then(|(fed, (read, each))| {
            joined([
                Some(format!("{fed} at {read} (each needs {each})")),
                summary.limited_by(model, prefix),
            ])
        });
        summary.row(label, row);
    }
    let stall = summary.worded(metric::CHECKPOINT_EXTRAPOLATED_SECONDS, |seconds| {
        let rate =
            summary.shown(metric::WRITE_BYTES_PER_SECOND.behind(CHECKPOINT)).unwrap_or_default();
        format!("Llama 3 8B would stall for {} at {rate} (extrapolated)", show_seconds(seconds))
    });
    summary.row(
        "Checkpoint",
        joined([stall, summary.limited_by(checkpointing::run::WRITES, CHECKPOINT)]),
    );
    let mapped = summary.worded(metric::WEIGHTS_MMAP_SECONDS, show_seconds);
    let both = mapped.zip(summary.worded(metric::WEIGHTS_STREAMER_SECONDS, show_seconds));
    let start = both.map(|(mapped, streamed)| {
        format!("Llama 3 70B would load in {mapped} with mmap, and in {streamed} with the streamer (extrapolated)")
    });
    summary.row("Cold start", joined([start, summary.limited_by("mmap", metric::WEIGHTS)]));
    let tokens = summary.worded(metric::KVCACHE_EXTRAPOLATED_TOKENS_PER_SECOND, |tokens| {
        let rate = summary.shown(metric::READ_BYTES_PER_SECOND.behind(KVCACHE)).unwrap_or_default();
        format!("Llama 3.1 8B would get {} tokens/s at {rate} (extrapolated)", show_number(tokens))
    });
    summary.row("KV cache", joined([tokens, summary.limited_by(kvcache::run::SAMPLE, KVCACHE)]));
    let vectors = vectordb::metric::VECTORS.behind(VECTORDB);
    let searched =
        summary.worded(vectors, |count| format!("on only {} vectors", show_number(count)));
    let answers = speed_and_recall(&summary.record.metrics, VECTORDB);
    summary.row(
        "Vector search",
        joined([answers, searched, summary.limited_by(vectordb::run::SUBJECT, VECTORDB)]),
    );
    summary.gap();
    summary.storage_row();
    summary.client_row();
    if summary.unfinished().is_none() && !folder.starts_with("null://") {
        let [small, large] = [RETINANET, UNET3D].map(|it| summary.shown(metric::BYTES.behind(it)));
        let sizes = small
            .zip(large)
            .map(|(small, large)| format!("RetinaNet would take {small}, and Unet3D {large}"));
        summary.row("Full datasets", sizes);
        summary.next_commands = next_commands(summary, folder).unwrap_or_default();
    }
}
