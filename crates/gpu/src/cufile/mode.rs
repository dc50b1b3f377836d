//! Whether cuFile's reads went straight to the GPU. It falls back on host memory without a word.

use std::{env, fs};

const STATISTICS: &str = "/proc/driver/nvidia-fs/stats";

/// What the kernel module nvidia-fs has read, for all processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    NoModule,
    /// Its `rw_stats_enabled` is 0.
    Off,
    Mebibytes(u64),
}

impl Counter {
    pub fn now() -> Self {
        match fs::read_to_string(STATISTICS) {
            Ok(text) => Self::parse(&text),
            // A container can hide the statistics of a module that is there.
            Err(_) if fs::exists("/dev/nvidia-fs0").unwrap_or(true) => Self::Off,
            Err(_) => Self::NoModule,
        }
    }

    fn parse(text: &str) -> Self {
        let reads = text.lines().filter(|line| line.starts_with("Reads"));
        let mut words = reads.flat_map(str::split_whitespace);
        let count = words.find_map(|word| word.strip_prefix("readMiB=")?.parse().ok());
        count.map_or(Self::Off, Self::Mebibytes)
    }
}

/// Newer cuFile can use the kernel's own peer-to-peer DMA, which nvidia-fs does not count.
pub fn may_bypass_module() -> bool {
    let path = env::var_os("CUFILE_ENV_PATH_JSON").unwrap_or("/etc/cufile.json".into());
    let settings = fs::read_to_string(path).unwrap_or_default();
    env::var_os("CUFILE_USE_PCIP2PDMA").is_some_and(|value| value != "false")
        || settings.split_whitespace().collect::<String>().contains("\"use_pci_p2pdma\":true")
}

/// Direct only if the module counted as much as we read.
pub fn judge(before: Counter, after: Counter, our_bytes: u64, may_bypass: bool) -> &'static str {
    let ours = our_bytes >> 20;
    match (before, after) {
        _ if our_bytes == 0 => "unknown",
        (Counter::NoModule, Counter::NoModule) if !may_bypass => "compatibility",
        (Counter::Mebibytes(before), Counter::Mebibytes(after)) if ours > 0 => {
            match after.checked_sub(before) {
                Some(grown) if grown >= ours => "direct",
                Some(0) if !may_bypass => "compatibility",
                _ => "unknown",
            }
        }
        _ => "unknown",
    }
}

#[cfg(test)]
mod tests {
    use super::Counter::{Mebibytes, NoModule, Off};
    use super::*;

    #[test]
    fn direct_needs_evidence() {
        assert_eq!(Counter::parse("Reads\t\t: n=9 ok=9 err=0 readMiB=64 x=0\n"), Mebibytes(64));
        assert_eq!(Counter::parse("Reads\t\t: err=0 io_state_err=0\n"), Off);
        for (before, after, may_bypass, expected) in [
            (Mebibytes(5), Mebibytes(15), false, "direct"),
            (Mebibytes(5), Mebibytes(9), false, "unknown"),
            (Mebibytes(5), Mebibytes(5), false, "compatibility"),
            (Mebibytes(5), Mebibytes(0), false, "unknown"),
            (Off, Off, false, "unknown"),
            (NoModule, NoModule, false, "compatibility"),
            (NoModule, NoModule, true, "unknown"),
        ] {
            assert_eq!(judge(before, after, 10 << 20, may_bypass), expected);
        }
    }
}
