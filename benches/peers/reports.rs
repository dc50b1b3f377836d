//! Merging many results.

use crate::rig::{Rig, Target, print_figure};
use std::time::Instant;

/// Each has the longest time series that a record keeps, as after a day.
pub fn merge(rig: &Rig) {
    let mut record = rig
        .feedbench
        .record("kvcache run --data-dir data --scale 1e-3 --trials 3 --duration 1")
        .json;
    let point = record["series"]["points"].as_array().unwrap().last().unwrap().clone();
    record["series"]["points"] = vec![point; 1024].into();
    let text = format!("{record:#}");
    for number in 0..1000 {
        let folder = rig.feedbench.path(&format!("many/{number}"));
        std::fs::create_dir_all(&folder)
            .and_then(|()| std::fs::write(folder.join("result.json"), &text))
            .unwrap();
    }
    rustix::fs::sync();
    println!("1,000 results of {} KiB merged, in seconds", text.len() >> 10);
    for format in ["html", "csv"] {
        let began = Instant::now();
        assert_eq!(rig.feedbench.run(&format!("report many -o merged.{format}")).code, Some(0));
        print_figure(format, began.elapsed().as_secs_f64(), Target::AtMost(2.0));
    }
}
