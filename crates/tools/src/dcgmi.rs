//! DCGM's `dcgmi dmon`, with the fields that AiSIO collects.

use crate::table::is_figure;
use crate::words;
use feedbench_core::{Error, Result};

pub const INTERVAL_MILLISECONDS: u64 = 100;

/// In the order of a sample's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Graphics,
    SmActive,
    SmOccupancy,
    Dram,
    Sent,
    Received,
    SmClock,
    MemoryClock,
    Throttle,
    Replays,
    Generation,
    Lanes,
}

/// DCGM's number, the record's name, and the factor from DCGM's unit to the record's.
pub const FIELDS: [(u16, &str, f64); 12] = [
    (1001, "graphics_active_percent", 100.0),
    (1002, "sm_active_percent", 100.0),
    (1003, "sm_occupancy_percent", 100.0),
    (1005, "dram_active_percent", 100.0),
    (1009, "pcie_tx_bytes_per_second", 1.0),
    (1010, "pcie_rx_bytes_per_second", 1.0),
    (100, "sm_clock_hertz", 1e6),
    (101, "memory_clock_hertz", 1e6),
    (112, "throttle_reasons", 1.0),
    (202, "pcie_replays", 1.0),
    (237, "pcie_generation", 1.0),
    (238, "pcie_lanes", 1.0),
];

/// In the record's units. `None` is what the GPU did not tell.
pub type Sample = [Option<f64>; FIELDS.len()];

pub fn arguments(gpu: u32) -> Vec<String> {
    let numbers = FIELDS.map(|field| field.0.to_string()).join(",");
    words(&format!("dmon -d {INTERVAL_MILLISECONDS} -i {gpu} -e {numbers}"))
}

/// `None` for the headings, which recur. Anything else but a whole row of this GPU is an error.
pub fn parse_line(line: &str, gpu: u32) -> Result<Option<Sample>> {
    let refuse = || Error::failed(format!("dcgmi printed no sample of GPU {gpu}: {}", line.trim()));
    let words: Vec<&str> = line.split_whitespace().collect();
    let values = match &words[..] {
        [] | ["ID" | "Id", ..] => return Ok(None),
        [first, ..] if first.starts_with('#') => return Ok(None),
        ["GPU", index, values @ ..] if index.parse() == Ok(gpu) && values.len() == FIELDS.len() => {
            values
        }
        _ => return Err(refuse()),
    };
    let mut sample = Sample::default();
    for ((slot, word), (.., factor)) in sample.iter_mut().zip(values).zip(FIELDS) {
        // A value too wide for its column has lost its last digits.
        if *word != "N/A" && !word.ends_with("...") {
            *slot = Some(number(word).ok_or_else(refuse)? * factor);
        }
    }
    Ok(Some(sample))
}

fn number(word: &str) -> Option<f64> {
    match word.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok().map(|bits| bits as f64),
        None => word.parse().ok().filter(is_figure),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROW: &str = "GPU 1   0.500 N/A 0.250 0.125 12345... 2000000000 1980 2619 4 0 5 16";

    #[test]
    fn a_row_comes_out_in_base_units() {
        let sample = parse_line(ROW, 1).unwrap().unwrap();
        assert_eq!(
            sample[..7],
            [Some(50.0), None, Some(25.0), Some(12.5), None, Some(2e9), Some(1.98e9)]
        );
        assert_eq!(sample[Field::Lanes as usize], Some(16.0));
        assert_eq!(
            arguments(1).join(" "),
            "dmon -d 100 -i 1 -e 1001,1002,1003,1005,1009,1010,100,101,112,202,237,238"
        );
    }

    #[test]
    fn headings_are_skipped_and_all_else_is_refused() {
        for heading in ["#Entity   GRACT  SMACT", "ID    MB/", " "] {
            assert_eq!(parse_line(heading, 1), Ok(None));
        }
        let [other, short, wrong] = [("GPU 1", "GPU 0"), (" 16", ""), ("1980", "NaN")]
            .map(|(from, to)| ROW.replace(from, to));
        for line in [&other, &short, &wrong, "Error: no host engine"] {
            assert!(parse_line(line, 1).is_err(), "{line}");
        }
    }
}
