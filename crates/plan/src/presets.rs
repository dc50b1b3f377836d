//! Finds the preset of a model, or accepts the name of one that the user defines.

use crate::keys::plain_name;
use crate::settings::{self, Setting};
use feedbench_core::{Error, Result, suggest};

pub const MODEL_KEY: &str = "model.name";

/// The model's name, and its preset's settings if it has one. `presets` are names and YAML.
pub fn find<'a>(
    presets: &[(&'a str, &str)],
    flag: Option<&str>,
    own_settings: impl Iterator<Item = &'a Setting>,
) -> Result<(String, Vec<Setting>)> {
    let names: Vec<&str> = presets.iter().map(|preset| preset.0).collect();
    let own = own_settings.filter(|setting| setting.key == MODEL_KEY).last();
    let own = own.map(|setting| setting.value.as_str());
    let Some(typed) = flag.or(own) else {
        let names = names.join(", ");
        return Err(Error::input(format!(
            "choose a --model ({names}), or a --config-file with {MODEL_KEY}"
        )));
    };
    if let Some(own) = own.filter(|own| !own.eq_ignore_ascii_case(typed)) {
        return Err(Error::input(format!(
            "--model is {typed}, but {MODEL_KEY} is {own}; give only one"
        )));
    }
    match (presets.iter().find(|preset| preset.0.eq_ignore_ascii_case(typed)), own) {
        (Some((name, text)), _) => {
            Ok((name.to_string(), settings::from_file(text.as_bytes(), name)?))
        }
        (None, Some(own)) => Ok((plain_name(own).map_err(|e| e.within(MODEL_KEY))?, Vec::new())),
        (None, None) => Err(suggest::unknown("model", typed, &names)),
    }
}
