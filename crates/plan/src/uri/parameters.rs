//! The settings and credentials that go with a URI, and how they are kept out of sight.

use feedbench_core::secrets::{self, REDACTED};
use feedbench_core::{Error, Result, suggest};
use std::collections::BTreeMap;
use std::fmt;

/// Before a credential's name in upper case, these name the variables that can hold it.
pub const OUTPUT_VARIABLE: &str = "FEEDBENCH_PARAMETER_";
pub const DATA_VARIABLE: &str = "FEEDBENCH_DATA_PARAMETER_";

pub struct Key {
    pub scheme: &'static str,
    pub name: &'static str,
    /// Without the dashes.
    pub flag: &'static str,
    pub is_secret: bool,
}

const fn key(scheme: &'static str, name: &'static str, flag: &'static str) -> Key {
    Key { scheme, name, flag, is_secret: false }
}

const fn secret(scheme: &'static str, name: &'static str, flag: &'static str) -> Key {
    Key { scheme, name, flag, is_secret: true }
}

/// In the order in which OME passes them.
pub const KEYS: [Key; 16] = [
    key("oci", "auth", "auth"),
    key("oci", "config_file", "config-file"),
    key("oci", "profile", "profile"),
    secret("oci", "security_token", "security-token"),
    key("oci", "region", "region"),
    secret("s3", "aws_access_key_id", "storage-aws-access-key-id"),
    secret("s3", "aws_secret_access_key", "storage-aws-secret-access-key"),
    key("s3", "aws_profile", "storage-aws-profile"),
    key("s3", "aws_region", "storage-aws-region"),
    key("az", "azure_account_name", "storage-azure-account-name"),
    secret("az", "azure_account_key", "storage-azure-account-key"),
    secret("az", "azure_connection_string", "storage-azure-connection-string"),
    secret("az", "azure_sas_token", "storage-azure-sas-token"),
    key("gs", "gcp_project_id", "storage-gcp-project-id"),
    key("gs", "gcp_credentials_path", "storage-gcp-credentials-path"),
    secret("github", "github_token", "github-token"),
];

/// An unknown key may be a secret's name, misspelt.
fn is_public(name: &str) -> bool {
    KEYS.iter().any(|key| key.name == name && !key.is_secret)
}

/// A pasted secret can hold an `=` too, so only what reads like a key is ever shown.
fn reads_like_a_key(name: &str) -> bool {
    let word = |word: &str| word.len() <= 16 && word.bytes().all(|b| b.is_ascii_alphabetic());
    !name.is_empty() && name.trim().split(['_', '-', '.']).all(word)
}

/// Not serialisable, and silent in `Debug`, so that no secret gets into a record by mistake.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Parameters(BTreeMap<String, String>);

impl fmt::Debug for Parameters {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.shown()).finish()
    }
}

impl FromIterator<(String, String)> for Parameters {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        Self(pairs.into_iter().collect())
    }
}

impl Parameters {
    /// From the `KEY=VALUE` words of `flag`.
    pub fn parse(flag: &str, words: &[String]) -> Result<Self> {
        let pair = |word: &String| match word.split_once('=') {
            Some((name, value)) if reads_like_a_key(name) => Ok((name.into(), value.into())),
            _ => Err(Error::input(format!("{flag} takes KEY=VALUE, as in aws_region=us-west-2"))),
        };
        words.iter().map(pair).collect()
    }

    /// Adds the credentials that were not given, from the variables behind `prefix`.
    pub fn or_variables(mut self, prefix: &str, variable: impl Fn(&str) -> Option<String>) -> Self {
        for key in KEYS.iter().filter(|key| key.is_secret) {
            if let Some(value) = variable(&format!("{prefix}{}", key.name.to_uppercase())) {
                self.0.entry(key.name.into()).or_insert(value);
            }
        }
        self
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.0.insert(name.into(), value.into());
    }

    /// As given, even if empty.
    pub(super) fn raw(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// An empty value counts as none. A Secret made with `echo` ends in a line break.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.raw(name).map(str::trim).filter(|value| !value.is_empty())
    }

    /// Those that the scheme reads.
    pub fn of_scheme(&self, scheme: &str) -> Self {
        let keys = KEYS.iter().filter(|key| key.scheme == scheme);
        keys.filter_map(|key| Some((key.name.into(), self.raw(key.name)?.into()))).collect()
    }

    /// `KEY=VALUE` words that are safe to print.
    pub fn shown(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(name, value)| redact_pair(&format!("{name}={value}")))
    }

    pub(super) fn warnings(&self, scheme: &str) -> Vec<String> {
        let known: Vec<&str> =
            KEYS.iter().filter(|key| key.scheme == scheme).map(|key| key.name).collect();
        let ignored = self.0.keys().filter(|name| !known.contains(&name.as_str()));
        let explain = |name: &String| {
            let why = match suggest::nearest(name, &known) {
                Some(key) if key.eq_ignore_ascii_case(name) => {
                    format!("keys are case-sensitive, so write '{key}'")
                }
                _ if known.is_empty() => "this location takes none".into(),
                _ => format!("{scheme}:// takes {}", known.join(", ")),
            };
            format!("The parameter '{name}' is ignored: {why}.")
        };
        ignored.map(explain).collect()
    }
}

fn redact_pair(word: &str) -> String {
    match word.split_once('=') {
        Some((name, _)) if is_public(name) => word.into(),
        Some((name, _)) if reads_like_a_key(name) => format!("{name}={REDACTED}"),
        _ => REDACTED.into(),
    }
}

/// A whole command in one word, which stays as it was written unless it has a secret.
fn redact_command(text: &str) -> String {
    let Some(words) = shlex::split(text) else { return REDACTED.into() };
    match redact(words.clone()) {
        shown if shown == words => text.into(),
        shown => shown.iter().map(|word| suggest::shell_word(word)).collect::<Vec<_>>().join(" "),
    }
}

/// A command line of feedbench's without its secrets. An unknown parameter counts as one.
pub fn redact(words: impl IntoIterator<Item = String>) -> Vec<String> {
    let hider = |word: &str| -> Option<fn(&str) -> String> {
        match word.strip_prefix("--")? {
            "parameter" | "data-parameter" => Some(redact_pair),
            "member" => Some(redact_command),
            "mpi-params" | "remap-command" => Some(secrets::mask),
            flag if KEYS.iter().any(|key| key.flag == flag && key.is_secret) => {
                Some(|_| REDACTED.into())
            }
            _ => None,
        }
    };
    let words: Vec<String> = words.into_iter().collect();
    let mut pending: Option<fn(&str) -> String> = None;
    let show = |(word, masked): (&String, String)| {
        if let Some(hide) = pending.take() {
            return hide(word);
        }
        pending = hider(word);
        let joined = word.split_once('=');
        let hidden =
            joined.and_then(|(flag, value)| Some(format!("{flag}={}", hider(flag)?(value))));
        hidden.unwrap_or(masked)
    };
    words.iter().zip(secrets::mask_arguments(&words)).map(show).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misspelt_secret_within_a_members_command_is_hidden() {
        let shown = redact(["--member=metadata run --data-parameter 'aws_sekret=a b'".to_string()]);
        assert_eq!(shown, ["--member=metadata run --data-parameter aws_sekret=REDACTED"]);
    }

    #[test]
    fn secrets_for_a_launcher_are_hidden() {
        let given = ["--mpi-params", "-x AWS_SECRET_ACCESS_KEY=a=b -x N=1 -genv GH_TOKEN c -v"];
        let hidden = "-x AWS_SECRET_ACCESS_KEY=REDACTED -x N=1 -genv GH_TOKEN REDACTED -v";
        assert_eq!(redact(given.map(String::from)), ["--mpi-params", hidden]);
    }
}
