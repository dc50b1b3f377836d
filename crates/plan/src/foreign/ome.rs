//! The one flag of OME's that clashes with feedbench's own.

use std::ffi::OsString;

/// On a run, OME's `--config-file` would meet the workload's.
pub const OCI_CONFIG_FLAG: &str = "oci-config-file";

/// Tells OCI's `--config-file` from a workload's: it follows OME's `--namespace`, or is given to
/// `publish`.
pub fn disambiguate(words: impl Iterator<Item = OsString>) -> impl Iterator<Item = OsString> {
    let mut means_oci = false;
    words.enumerate().map(move |(place, word)| {
        let text = word.to_str().unwrap_or_default();
        let (flag, value) = text.split_at(text.find('=').unwrap_or(text.len()));
        means_oci |= flag == "--namespace" || (place, text) == (1, "publish");
        if means_oci && flag == "--config-file" {
            return format!("--{OCI_CONFIG_FLAG}{value}").into();
        }
        word
    })
}
