//! FIL's filperf, which loads a dataset from unmounted XFS by AiSIO's three paths.

use crate::table::{Parsed, figures, lines};
use crate::words;
use feedbench_core::{Error, Result};

/// Rates times a time in microseconds give a count only roughly.
const TOLERANCE: f64 = 0.01;

#[derive(Clone, Debug)]
pub struct Request {
    /// A PCI address.
    pub device: String,
    /// The name of its folder.
    pub dataset: String,
    /// `aisio-cpu`, `aisio-gpu` or `aisio-p2p`.
    pub backend: String,
    pub batch_size: u64,
    pub batches: u64,
    pub queue_depth: u64,
    /// 0 leaves it to filperf.
    pub max_file_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Figures {
    pub seconds: f64,
    pub files_per_second: f64,
    pub bytes_per_second: f64,
    pub iops: f64,
}

impl Request {
    pub fn arguments(&self) -> Vec<String> {
        let Self { backend, batch_size, batches, queue_depth, max_file_bytes, .. } = self;
        let mut line = format!("--batches {batches} --batch-size {batch_size} --backend {backend}");
        if *max_file_bytes > 0 {
            line += &format!(" --max-file-size {max_file_bytes}");
        }
        if backend == "aisio-gpu" {
            line += " --gpu-nqueues 4";
        }
        line += &format!(" --queue-depth {queue_depth} --warmup 1 --summary");
        [vec![self.device.clone(), "--data-dir".into(), self.dataset.clone()], words(&line)]
            .concat()
    }

    /// Fails unless the summary is whole, adds up, and covers the files that were asked for.
    pub fn parse(&self, output: &str) -> Result<Figures> {
        self.summary(output).map_err(|why| Error::failed(format!("filperf's output {why}")))
    }

    fn summary(&self, output: &str) -> Parsed<Figures> {
        let (_, summary) = output.rsplit_once("IO stats:").ok_or("has no summary")?;
        let figure = |label: &str| -> Parsed<f64> {
            let mut rows = lines(summary).filter_map(|line| Some((line, line.split_once(':')?)));
            let row = rows.find(|(_, (name, _))| name.trim() == label);
            let (line, (_, value)) = row.ok_or_else(|| format!("has no {label}"))?;
            Ok(figures::<1>(&[value.trim()], line)?[0])
        };
        let seconds = figure("Total time")?;
        let files_per_second = figure("File/s")?;
        let iops = figure("IOPS")?;
        let requests = figure("Number of IOs")?;
        if (iops * seconds - requests).abs() > requests * TOLERANCE {
            return Err(format!("has {iops} IOPS, which is not its requests over its time"));
        }
        let files = files_per_second * seconds;
        let due = self.batch_size as f64 * self.batches as f64;
        if files < due * (1.0 - TOLERANCE) {
            return Err(format!("covers {files:.0} files of the {due} that were asked for"));
        }
        let bytes_per_second = figure("MiB/s")? * f64::from(1 << 20);
        Ok(Figures { seconds, files_per_second, bytes_per_second, iops })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OUTPUT: &str = "Time, Batches, IOPS, MiB/s\n2.0, 4, 500.0, 2.0\n\nIO stats:\n\
        \tTotal time: 2.000000\n\tIO time: 1.9\n\tFile/s: 16.0\n\tMiB/s: 2.0\n\tIOPS: 500.0\n\
        \tNumber of IOs: 1000\nDataset stats:\n\tNumber of files in the dataset: 99\n";

    fn request() -> Request {
        Request {
            device: "0000:01:00.0".into(),
            dataset: "pets".into(),
            backend: "aisio-gpu".into(),
            batch_size: 8,
            batches: 4,
            queue_depth: 512,
            max_file_bytes: 4096,
        }
    }

    #[test]
    fn the_command_line_is_aisios() {
        assert_eq!(
            request().arguments().join(" "),
            "0000:01:00.0 --data-dir pets --batches 4 --batch-size 8 --backend aisio-gpu \
             --max-file-size 4096 --gpu-nqueues 4 --queue-depth 512 --warmup 1 --summary"
        );
    }

    #[test]
    fn only_a_whole_summary_that_adds_up_is_taken() {
        let expected = Figures {
            seconds: 2.0,
            files_per_second: 16.0,
            bytes_per_second: 2097152.0,
            iops: 500.0,
        };
        assert_eq!(request().parse(OUTPUT), Ok(expected));
        for (from, to) in
            [("IO stats", ""), ("1000", "2000"), ("16.0", "8.0"), ("s: 2.0", "s: nan")]
        {
            assert!(request().parse(&OUTPUT.replace(from, to)).is_err(), "{from}");
        }
    }
}
