//! Layers a preset, the user's file and `--params` into one workload.
//!
//! A user's file has the same form as a preset, so it can change one or define a new model.

use super::pace::{PACE_KEYS, STEP_TIME_KEY};
use super::{Format, KEYS, Workload};
use feedbench_core::{Error, Result, suggest};
use feedbench_plan::keys;
use feedbench_plan::presets::{self, MODEL_KEY};
use feedbench_plan::settings::Setting;

const PRESETS: [(&str, &str); 9] = [
    ("unet3d", include_str!("../presets/unet3d.yaml")),
    ("retinanet", include_str!("../presets/retinanet.yaml")),
    ("resnet50", include_str!("../presets/resnet50.yaml")),
    ("cosmoflow", include_str!("../presets/cosmoflow.yaml")),
    ("dlrm", include_str!("../presets/dlrm.yaml")),
    ("flux", include_str!("../presets/flux.yaml")),
    ("llama3-8b", include_str!("../presets/llama3-8b.yaml")),
    ("llama3-70b", include_str!("../presets/llama3-70b.yaml")),
    ("videomae", include_str!("../presets/videomae.yaml")),
];
/// The presets that are feedbench's own.
const NOT_OF_MLPERF: [&str; 3] = ["llama3-8b", "llama3-70b", "videomae"];
/// The accelerator of a file that gives batch size and compute time without naming one.
const UNNAMED_ACCELERATOR: &str = "custom";

/// What makes an accelerator.
const PACE: [&str; 2] = ["reader.batch_size", STEP_TIME_KEY];

/// A rate stands in for the time of a step.
fn stands_for(key: &str, needed: &str) -> bool {
    key == needed || needed == STEP_TIME_KEY && PACE_KEYS.contains(&key)
}

/// Says where the figures of a preset come from, if not from MLPerf.
pub fn origin_of_pace(model: &str) -> Option<String> {
    NOT_OF_MLPERF.contains(&model).then(|| {
        format!(
            "{model} is not an MLPerf Storage workload. Its preset is derived from public figures, \
             which docs/llm-data.md names."
        )
    })
}

/// What the user chose.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub model: Option<String>,
    pub accelerator: Option<String>,
    /// These take the place of the preset's values, and yield to what a dataset turns out to be.
    pub defaults: Vec<Setting>,
    pub file: Vec<Setting>,
    pub params: Vec<Setting>,
}

/// The accelerator and the key of a setting under `accelerators:`.
fn accelerator_entry(setting: &Setting) -> Option<(&str, &str)> {
    let rest = setting.key.strip_prefix("accelerators.")?;
    let known = KEYS
        .iter()
        .find_map(|key| Some((rest.strip_suffix(key.name)?.strip_suffix('.')?, key.name)));
    known.or_else(|| rest.split_once('.'))
}

fn accelerators_of(layer: &[Setting]) -> impl Iterator<Item = &str> {
    layer.iter().filter_map(accelerator_entry).map(|entry| entry.0)
}

impl Selection {
    pub fn of(model: &str, accelerator: &str) -> Self {
        Self { model: Some(model.into()), accelerator: Some(accelerator.into()), ..Self::default() }
    }

    pub fn resolve(&self) -> Result<Workload> {
        let (model, preset) =
            presets::find(&PRESETS, self.model.as_deref(), self.file.iter().chain(&self.params))?;
        let accelerator = self.find_accelerator(&model, &preset)?;
        let mut workload = Workload { model, accelerator, ..Workload::base() };
        let mut in_preset = apply_layer(&mut workload, &preset)?;
        // An accelerator that the user chose keeps its pace.
        let keeps_pace = self.accelerator.is_some() && in_preset.iter().any(|key| key == PACE[0]);
        let mut defaults = self.defaults.clone();
        defaults.retain(|setting| !(keeps_pace && PACE.contains(&setting.key.as_str())));
        in_preset.extend(apply_layer(&mut workload, &defaults)?);
        for layer in [&self.file, &self.params] {
            let keys = apply_layer(&mut workload, layer)?;
            workload.given.extend(keys);
        }
        let mut needed = PACE.to_vec();
        let shape = match workload.dataset.format {
            Format::Files => &[][..],
            Format::Tokens => &["dataset.num_files_train", "dataset.num_samples_per_file"],
            _ => &["dataset.num_files_train", "dataset.record_length_bytes"],
        };
        let is_set =
            |key: &&str| in_preset.iter().chain(&workload.given).any(|set| stands_for(set, key));
        // A user's own files give their shape themselves.
        let is_own = workload.takes_own_data() && !shape.iter().all(is_set);
        needed.extend(shape.iter().filter(|_| !is_own));
        needed.retain(|key| !is_set(key));
        workload.dataset.is_own = is_own;
        if !needed.is_empty() {
            return Err(Error::input(format!(
                "{} on {} has no preset, so these must be set: {}",
                workload.model,
                workload.accelerator,
                needed.join(", ")
            )));
        }
        workload.settle()?;
        Ok(workload)
    }

    fn find_accelerator(&self, model: &str, preset: &[Setting]) -> Result<String> {
        let mut names: Vec<&str> = Vec::new();
        for name in [&self.params, &self.file, preset].into_iter().flat_map(accelerators_of) {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        let is_given =
            |key: &&str| self.file.iter().chain(&self.params).any(|it| stands_for(&it.key, key));
        match self.accelerator.as_deref().map(str::to_lowercase) {
            None if self.defaults.iter().any(|it| PACE.contains(&it.key.as_str())) => {
                Ok(UNNAMED_ACCELERATOR.into())
            }
            None => {
                // DLIO's files name no accelerator, and give only its pace.
                let has_pace = |name: &&&str| {
                    let mut own = preset
                        .iter()
                        .filter_map(|setting| Some((accelerator_entry(setting)?, &setting.value)))
                        .filter(|(entry, _)| entry.0 == **name)
                        .peekable();
                    let is_given = |((_, key), value): ((_, &str), &String)| {
                        self.file.iter().any(|given| {
                            given.key == key
                                && given.value.parse::<f64>().ok() == value.parse().ok()
                        })
                    };
                    own.peek().is_some() && own.all(is_given)
                };
                Ok(names
                    .iter()
                    .find(has_pace)
                    .or(names.first())
                    .copied()
                    .unwrap_or(UNNAMED_ACCELERATOR)
                    .into())
            }
            Some(typed) if names.is_empty() || names.contains(&typed.as_str()) => Ok(typed),
            Some(typed) if PACE.iter().all(is_given) => {
                keys::plain_name(&typed).map_err(|error| error.within("--accelerator-type"))
            }
            Some(typed) => {
                let own = format!("For one of your own, give {}.", PACE.join(" and "));
                Err(suggest::unknown("accelerator", &typed, &names).within(model).and_then_say(own))
            }
        }
    }
}

/// Applies the general settings, then those of the chosen accelerator. Returns their keys.
fn apply_layer(workload: &mut Workload, layer: &[Setting]) -> Result<Vec<String>> {
    let general = |key: &&str| layer.iter().rfind(|setting| setting.key == **key);
    if let [first, second, ..] = PACE_KEYS.iter().filter_map(general).collect::<Vec<_>>()[..] {
        let both = format!("{} and {} both set the pace; give only one", first.key, second.key);
        return Err(Error::input(both).within(&second.origin));
    }
    let mut applied = Vec::new();
    for setting in layer.iter().filter(|s| s.key != MODEL_KEY && accelerator_entry(s).is_none()) {
        keys::apply(KEYS, workload, setting)?;
        applied.push(setting.key.clone());
    }
    for setting in layer {
        let Some((accelerator, key)) = accelerator_entry(setting) else { continue };
        let origin = format!("{}: accelerators.{accelerator}", setting.origin);
        let setting = Setting { key: key.into(), value: setting.value.clone(), origin };
        if accelerator == workload.accelerator {
            keys::apply(KEYS, workload, &setting)?;
            applied.push(setting.key);
        } else {
            // A mistake should show now, not on the day that this accelerator is chosen.
            keys::apply(KEYS, &mut workload.clone(), &setting)?;
        }
    }
    Ok(applied)
}

#[cfg(test)]
mod tests {
    use super::*;
    use feedbench_plan::settings;

    fn from_file(text: &str, accelerator: Option<&str>) -> Result<Workload> {
        let file = settings::from_file(text.as_bytes(), "my.yaml")?;
        Selection { file, accelerator: accelerator.map(Into::into), ..Selection::default() }
            .resolve()
    }

    #[test]
    fn presets_hold_the_references_figures() {
        for (model, accelerator, batch, seconds, threads, threshold) in [
            ("unet3d", "b200", 7, 0.162, 4, 0.9),
            ("unet3d", "h100", 7, 0.323, 4, 0.9),
            ("unet3d", "a100", 7, 0.636, 4, 0.9),
            ("retinanet", "b200", 24, 0.04755, 8, 0.85),
            ("retinanet", "mi355", 36, 0.071325, 8, 0.85),
            ("resnet50", "h100", 400, 0.224, 8, 0.9),
            ("resnet50", "a100", 400, 0.435, 8, 0.9),
            ("cosmoflow", "h100", 1, 0.0035, 4, 0.7),
            ("cosmoflow", "a100", 1, 0.00551, 4, 0.7),
            ("dlrm", "b200", 12_288, 0.000375, 4, 0.7),
            ("dlrm", "mi355", 18_432, 0.0005625, 4, 0.7),
            ("flux", "b200", 48, 1.35, 8, 0.9),
            ("flux", "mi355", 72, 2.025, 8, 0.9),
        ] {
            let w = Selection::of(model, accelerator).resolve().unwrap();
            assert_eq!(
                (w.batch_size, w.computation_seconds, w.read_threads, w.au_threshold),
                (batch, seconds, threads, threshold)
            );
            assert_eq!(w.shuffle, model != "resnet50");
        }
    }

    #[test]
    fn a_file_adds_an_accelerator_to_a_model() {
        let text = "model: {name: unet3d}\naccelerators:\n  X1.5:\n    reader: {batch_size: 9}\n    \
                    train.computation_time: 80ms";
        let own = from_file(text, None).unwrap();
        assert_eq!((&*own.accelerator, own.batch_size, own.computation_seconds), ("x1.5", 9, 0.08));
        assert_eq!(from_file(text, Some("B200")).unwrap().batch_size, 7);
    }

    #[test]
    fn a_new_model_is_told_what_it_lacks() {
        let error = from_file("model.name: mine\nreader.batch_size: 2", None).unwrap_err();
        assert!(error.to_string().ends_with(
            "must be set: train.computation_time, dataset.num_files_train, dataset.record_length_bytes"
        ));
    }

    #[test]
    fn params_win_over_the_file_and_the_accelerator() {
        let mut selection = Selection::of("retinanet", "mi355");
        selection.file =
            settings::from_file(b"reader.batch_size: 5\ntrain.epochs: 3", "f").unwrap();
        selection.params = vec![settings::from_param("++workload.reader.batch_size=6").unwrap()];
        let workload = selection.resolve().unwrap();
        assert_eq!((workload.batch_size, workload.epochs), (6, 3));
    }
}
