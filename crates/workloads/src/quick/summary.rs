//! `quick`'s short answer.

use super::metric::{self, CHECKPOINT, KVCACHE, RETINANET, UNET3D, VECTORDB};
use crate::training::summary::capacity;
use crate::vectordb::summary::speed_and_recall;
use crate::{training, vectordb};
use feedbench_core::units::{show_number, show_seconds};
use feedbench_report::summary::{Summary, joined};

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
    for ((label, prefix), fed) in
        [("RetinaNet", RETINANET), ("Unet3D", UNET3D)].into_iter().zip(fed)
    {
        let read = summary.shown(metric::READ_BYTES_PER_SECOND.behind(prefix));
        let each = summary.shown(training::metric::DEMAND_BYTES_PER_SECOND_EACH.behind(prefix));
        let row = fed.zip(read.zip(each)).and_then(|(fed, (read, each))| {
            joined([
                Some(format!("{fed} at {read} (each needs {each})")),
                summary.limited_by(prefix),
            ])
        });
        summary.row(label, row);
    }
    let stall = summary.worded(metric::CHECKPOINT_EXTRAPOLATED_SECONDS, |seconds| {
        let rate =
            summary.shown(metric::WRITE_BYTES_PER_SECOND.behind(CHECKPOINT)).unwrap_or_default();
        format!("Llama 3 8B would stall for {} at {rate} (extrapolated)", show_seconds(seconds))
    });
    summary.row("Checkpoint", joined([stall, summary.limited_by(CHECKPOINT)]));
    let tokens = summary.worded(metric::KVCACHE_EXTRAPOLATED_TOKENS_PER_SECOND, |tokens| {
        let rate = summary.shown(metric::READ_BYTES_PER_SECOND.behind(KVCACHE)).unwrap_or_default();
        format!("Llama 3.1 8B would get {} tokens/s at {rate} (extrapolated)", show_number(tokens))
    });
    summary.row("KV cache", joined([tokens, summary.limited_by(KVCACHE)]));
    let vectors = vectordb::metric::VECTORS.behind(VECTORDB);
    let searched =
        summary.worded(vectors, |count| format!("on only {} vectors", show_number(count)));
    let answers = speed_and_recall(&summary.record.metrics, VECTORDB);
    summary.row("Vector search", joined([answers, searched, summary.limited_by(VECTORDB)]));
    summary.gap();
    summary.storage_row();
    summary.client_row();
}
