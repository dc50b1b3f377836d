//! NVIDIA's nvbandwidth: what the GPU's link carries from host memory, at best.

use crate::table::Parsed;
use crate::words;
use feedbench_core::{Error, Result};
use serde_json::Value;

const TEST: &str = "host_to_device_memcpy_ce";

pub fn arguments() -> Vec<String> {
    words(&format!("-j -t {TEST}"))
}

/// In bytes a second.
pub fn parse(output: &str, gpu: u32) -> Result<f64> {
    rate(output, gpu).map_err(|why| Error::failed(format!("nvbandwidth's output {why}")))
}

fn rate(output: &str, gpu: u32) -> Parsed<f64> {
    let start = output.find('{').ok_or("has no JSON")?;
    let report = serde_json::Deserializer::from_str(&output[start..]).into_iter::<Value>().next();
    let report = &report.and_then(Result::ok).ok_or("is not whole JSON")?["nvbandwidth"];
    if !report["error"].is_null() {
        return Err(format!("shows the error {}", report["error"]));
    }
    let mut tests = report["testcases"].as_array().into_iter().flatten();
    let test = tests.find(|test| test["name"] == TEST).ok_or_else(|| format!("lacks {TEST}"))?;
    if test["status"] != "Passed" {
        return Err(format!("has {TEST} as {}", test["status"]));
    }
    let cell = test["bandwidth_matrix"][0][gpu as usize].as_str();
    let rate = cell.and_then(|cell| cell.parse::<f64>().ok()).map(|gigabytes| gigabytes * 1e9);
    rate.filter(|rate| rate.is_finite() && *rate > 0.0)
        .ok_or_else(|| format!("has no figure for GPU {gpu}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gpus_column_of_a_passed_test_is_taken() {
        let output = r#"{"nvbandwidth": {"testcases": [{"name": "host_to_device_memcpy_ce",
            "status": "Passed", "bandwidth_matrix": [["N/A", "55.5"]]}]}}"#;
        assert_eq!(parse(output, 1), Ok(55.5e9));
        assert!(parse(output, 0).is_err() && parse(output, 2).is_err());
        assert!(parse(&output.replace("Passed", "Waived"), 1).is_err());
        assert!(parse(&output[..60], 1).is_err());
        let failed = parse(r#"{"nvbandwidth": {"error": "no driver"}}"#, 0);
        assert!(failed.unwrap_err().to_string().contains("no driver"));
    }
}
