//! `--params` and configuration files, read into one list of dotted keys and values.

use crate::foreign::dlio;
use crate::syntax;
use feedbench_core::{Error, Result};
use serde_json::Value;

/// It takes a list, which is kept as JSON.
pub const PARQUET_COLUMNS: &str = "dataset.parquet.columns";
/// Each setting holds a copy of its whole dotted key, so a small file could fill the memory.
const LONGEST_KEY_BYTES: usize = 256;
const MOST_SETTINGS: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    pub key: String,
    pub value: String,
    /// Where the user wrote it, for messages.
    pub origin: String,
}

/// Reads one `KEY=VALUE`. Hydra's `++workload.` in front of DLIO's keys is accepted.
pub fn from_param(param: &str) -> Result<Setting> {
    let (key, value) = param.split_once('=').ok_or_else(|| {
        Error::input(format!("--params takes KEY=VALUE, such as train.epochs=2, not '{param}'"))
    })?;
    Ok(setting(key.trim().trim_start_matches('+'), value, "--params"))
}

fn setting(key: &str, value: &str, origin: &str) -> Setting {
    let key = key.trim().to_lowercase();
    let key = key.strip_prefix("workload.").unwrap_or(&key).into();
    Setting { key, value: value.trim().into(), origin: origin.into() }
}

/// Reads YAML or JSON, in which keys may be nested, dotted or both.
pub fn from_file(bytes: &[u8], origin: &str) -> Result<Vec<Setting>> {
    let mut settings = Vec::new();
    match parse(bytes).map_err(|error| error.within(origin))? {
        tree @ Value::Object(_) => flatten(&tree, "", origin, &mut settings)?,
        Value::Null => {}
        _ => return Err(Error::input("expected lines of 'key: value'").within(origin)),
    }
    let mut keys: Vec<&str> = settings.iter().map(|setting| setting.key.as_str()).collect();
    keys.sort_unstable();
    if let Some(pair) = keys.windows(2).find(|pair| pair[0] == pair[1]) {
        return Err(Error::input(format!("{} is set twice; keep one", pair[0])).within(origin));
    }
    Ok(settings)
}

/// As `from_file`, but passes over lists and empty values. For a file that a program wrote.
pub fn scalars_of(bytes: &[u8], origin: &str) -> Result<Vec<Setting>> {
    fn prune(tree: &mut Value) {
        if let Value::Object(entries) = tree {
            entries.retain(|_, branch| !branch.is_array() && !branch.is_null());
            entries.values_mut().for_each(prune);
        }
    }
    let mut tree = parse(bytes).map_err(|error| error.within(origin))?;
    let mut settings = Vec::new();
    prune(&mut tree);
    flatten(&tree, "", origin, &mut settings).map(|()| settings)
}

/// Reads YAML or JSON as a tree, in which a number such as `50.000` stays text.
pub fn parse(bytes: &[u8]) -> Result<Value> {
    syntax::check_size(bytes)?;
    let text = syntax::decode(bytes)?;
    let mut tree = syntax::parse_yaml(&text)?;
    syntax::restore_three_decimals([&mut tree], &text);
    Ok(tree)
}

fn flatten(tree: &Value, key: &str, origin: &str, out: &mut Vec<Setting>) -> Result<()> {
    let excess = |what: String| Err(Error::input(what).within(origin));
    if key.len() > LONGEST_KEY_BYTES {
        return excess(format!(
            "the key {key:.40}… is over the limit of {LONGEST_KEY_BYTES} bytes"
        ));
    }
    if out.len() == MOST_SETTINGS {
        return excess(format!("it has more than the limit of {MOST_SETTINGS} settings"));
    }
    match tree {
        Value::Object(entries) => {
            for (name, branch) in entries {
                let dot = if key.is_empty() { "" } else { "." };
                flatten(branch, &format!("{key}{dot}{}", name.trim()), origin, out)?;
            }
        }
        Value::String(text) => out.push(setting(key, text, origin)),
        Value::Bool(_) | Value::Number(_) => out.push(setting(key, &tree.to_string(), origin)),
        Value::Null | Value::Array(_) if dlio::takes_any_value(&setting(key, "", "").key) => {
            out.push(setting(key, &tree.to_string(), origin));
        }
        Value::Null => return Err(Error::input(format!("{key} has no value")).within(origin)),
        Value::Array(_) => {
            return Err(Error::input(format!("{key} takes one value, not a list")).within(origin));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "# café\ntrain:\n  epochs: 2\nreader.file_shuffle: off\n";

    fn pairs(bytes: &[u8]) -> Vec<String> {
        let settings = from_file(bytes, "f").unwrap();
        settings.iter().map(|setting| format!("{}={}", setting.key, setting.value)).collect()
    }

    #[test]
    fn files_as_people_save_them_read_like_clean_ones() {
        let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [
            CLEAN.into(),
            format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")).into_bytes(),
            utf16,
            br#"{"Train": {"epochs": "2"}, "reader": {"file_shuffle": "off"}}"#.to_vec(),
        ] {
            assert_eq!(pairs(&bytes), ["train.epochs=2", "reader.file_shuffle=off"]);
        }
    }

    #[test]
    fn a_point_that_may_group_thousands_is_kept() {
        assert_eq!(
            pairs(b"a: 50.000\nb: 4.100\nc: 5.0\nd: 1e3"),
            ["a=50.000", "b=4.100", "c=5.0", "d=1000.0"]
        );
    }

    #[test]
    fn a_code_page_is_refused_with_its_line() {
        let error = from_file(b"a: 1\r\n# caf\xe9\r\n", "my.yaml").unwrap_err();
        assert_eq!(error.to_string(), "my.yaml: line 2 is not valid UTF-8; save the file as UTF-8");
    }

    #[test]
    fn mistakes_and_excess_are_named() {
        let mut bomb = String::from("a0: &a0 {x: 1}\n");
        for level in 1..12 {
            let uses: Vec<String> = (0..9).map(|key| format!("k{key}: *a{}", level - 1)).collect();
            bomb += &format!("a{level}: &a{level} {{{}}}\n", uses.join(", "));
        }
        for (text, cause) in [
            ("a: 1\n b: [", "line 2"),
            ("a: {b: 1}\na.b: 2", "a.b is set twice"),
            ("limit: 1\nlimit: 2", "not valid YAML: duplicate"),
            (&format!("a: &a {}\nb: [{}]", "x".repeat(500_000), "*a, ".repeat(40)), "16.0 MiB"),
            ("a: [1, 2]", "not a list"),
            ("a:", "a has no value"),
            (&"#".repeat(2 << 20), "limit of 1.00 MiB"),
            (&("{a: ".repeat(40) + "1" + &"}".repeat(40)), "not valid YAML"),
            (&bomb, "not valid YAML"),
        ] {
            let error = from_file(text.as_bytes(), "my.yaml").unwrap_err().to_string();
            assert!(error.starts_with("my.yaml: ") && error.contains(cause), "{error}");
        }
    }
}
