//! How training's results answer a requirement, such as 256 B200s on RetinaNet.

use super::metric;
use super::plan::{MOST_ACCELERATORS, RequiredFiles, Selection, Workload};
use feedbench_core::record::Record;
use feedbench_report::requirements::{Bound, Place, Requirement};

fn preset(model: &str, accelerator: Option<&str>) -> Option<Workload> {
    let accelerator = accelerator.map(str::to_lowercase);
    Selection { model: Some(model.into()), accelerator, ..Selection::default() }.resolve().ok()
}

/// How the accelerators asked for less than those of the model's name do. A model of the user's own
/// has no preset to depart from.
pub fn departure(record: &Record) -> Option<String> {
    let plan = &record.plan;
    let preset = preset(plan["model"].as_str()?, plan["accelerator"].as_str())?;
    let settings = [
        ("/computation_seconds", "compute time", preset.computation_seconds, 1.0),
        ("/batch_size", "batch size", preset.batch_size as f64, -1.0),
        ("/dataset/record_bytes", "sample size", preset.dataset.record_bytes, -1.0),
        (
            "/dataset/samples_per_file",
            "samples a file",
            preset.dataset.samples_per_file as f64,
            1.0,
        ),
        ("/au_threshold", "AU threshold", preset.au_threshold, -1.0),
    ];
    // The sign is that of a change which makes the work easier.
    settings.into_iter().find_map(|(pointer, words, usual, sign)| {
        let found = plan.pointer(pointer)?.as_f64()?;
        (sign * (found - usual) > 0.001 * usual)
            .then(|| format!("its {words} is {found}, and {}'s is {usual}", preset.model))
    })
}

/// A run that passed has fed its accelerators, and one that did not has fed fewer. Returns such a
/// count only where it settles the bound.
pub fn count_of_run(record: &Record, bound: &Bound) -> Option<f64> {
    let count = record.plan["accelerators"].as_f64()?;
    let is_asked = bound.metric == metric::MAX_ACCELERATORS && bound.is_least;
    match record.passed.filter(|_| is_asked && record.command == "run")? {
        true => bound.is_met_by(count).then_some(count),
        false => {
            let share = record.metrics.get(metric::AU_PERCENT)? / 100.0;
            let fed = count * share / record.plan["au_threshold"].as_f64()?;
            (count <= bound.limit).then_some(fed.min(count - 1.0).floor())
        }
    }
}

pub fn commands(requirement: &Requirement, place: &Place) -> Vec<String> {
    let given =
        requirement.setting("num_accelerators").and_then(|it| metric::Unit::Number.parse(it).ok());
    let wanted = requirement.bound_on(metric::MAX_ACCELERATORS).map(|bound| bound.limit);
    let count = (given.or(wanted).unwrap_or(1.0).ceil() as u64).clamp(1, MOST_ACCELERATORS);
    let model = requirement.setting("model").unwrap_or_default();
    let size = preset(model, requirement.setting("accelerator_type")).map(|workload| {
        let files = RequiredFiles::new(&workload, count, place.memory_bytes).files();
        let files = given.map_or(files, |_| files.max(workload.files_for_verdict(count)));
        format!(" --params dataset.num_files_train={files}")
    });
    let flags = place.flags();
    let datagen = format!("{flags}{}", size.unwrap_or_default());
    let measuring = match given {
        Some(_) => requirement.command("run", &flags),
        None => requirement.command("search", &format!("--num-accelerators {count} {flags}")),
    };
    vec![requirement.command_without("datagen", &["num_accelerators"], &datagen), measuring]
}
