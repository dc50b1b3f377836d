//! `doctor --check-gpu`: runs all code that uses a GPU, and holds its figures against known ones.
//!
//! With `--verify` a read's bytes are wiped on the host and fetched back from the GPU, so a run that
//! passes shows that the GPU held them.

use super::child::Running;
use feedbench_core::payload::Payload;
use feedbench_core::record::{Diagnosis, Health, Record};
use feedbench_core::units::{show_count, show_rate};
use feedbench_core::{Error, Result, metric};
use feedbench_harness::Job;
use feedbench_harness::volume::require_folder;
use std::ops::RangeInclusive;
use std::path::Path;
use std::process::Command;

/// On both sides of a block, and beyond the largest single read.
const FILE_SIZES: [usize; 6] = [1, 4095, 4096, 4097, (1 << 20) + 1, (40 << 20) + 123];
const TRAINING: &str = "-m retinanet --data-dir . --params dataset.num_files_train=2400";
/// Four accelerators ask for 650 MB/s, steadily, which is well above an idle GPU's traffic.
const STEADILY: &str =
    "train.epochs=1000 reader.files_in_flight=4 --num-accelerators 4 --duration 8";
/// PCIe's packets add headers to the payload, and samples at the ends of a run are partly idle.
const LINK_OVER_PAYLOAD: RangeInclusive<f64> = 0.9..=1.35;
const MOST_IDLE_PERCENT: f64 = 10.0;
const REFUSED: i32 = 2;
/// These need something that a host with a sound GPU may lack.
const OPTIONAL: [&str; 6] = ["io-uring", "extent", "cufile", "nvml", "dcgm", "nvbandwidth"];

enum Trouble {
    /// This host lacks what the check needs.
    Refused(String),
    Failed(String),
    /// The whole check ends.
    Fatal(Error),
}

type Finding = Result<String, Trouble>;

struct Bench<'a> {
    folder: &'a Path,
    gpu: u32,
    job: &'a mut Job,
}

fn expect_bytes(found: Option<f64>, expected: u64) -> Result<(), Trouble> {
    match found.unwrap_or(0.0) as u64 {
        found if found == expected => Ok(()),
        found => {
            Err(Trouble::Failed(format!("it read {found} bytes, where the files have {expected}")))
        }
    }
}

impl Bench<'_> {
    fn feedbench(&mut self, words: &str) -> Result<Record, Trouble> {
        let fatal = |error| Trouble::Fatal(Error::cannot("run feedbench", error));
        let mut command = Command::new(std::env::current_exe().map_err(fatal)?);
        command.args(words.split(' ')).args(["--json", "--gpu", &self.gpu.to_string()]);
        let mut running = [Running::start(command.current_dir(self.folder)).map_err(fatal)?];
        Running::wait_for_all(&mut running, self.job).map_err(Trouble::Fatal)?;
        let [running] = running;
        let answer = running.answer().map_err(fatal)?;
        match answer.code {
            Some(0) => {
                Record::from_json(&answer.printed).map_err(|it| Trouble::Failed(it.to_string()))
            }
            Some(REFUSED) => Err(Trouble::Refused(answer.complaint)),
            _ => Err(Trouble::Failed(answer.complaint)),
        }
    }

    fn check(&mut self, subject: &str, work: impl FnOnce(&mut Self) -> Finding) -> Result<()> {
        self.job.begin_stage(format!("checking {subject}"));
        let diagnosis = match work(self) {
            Ok(finding) => Diagnosis::good(subject, finding),
            Err(Trouble::Refused(why)) if OPTIONAL.contains(&subject) => Diagnosis {
                health: Health::Limited,
                ..Diagnosis::good(subject, format!("not checked: {why}"))
            },
            Err(Trouble::Refused(why) | Trouble::Failed(why)) => Diagnosis::unusable(
                subject,
                why,
                "Check that nothing else uses this GPU. If it fails again, please report it.",
            ),
            Err(Trouble::Fatal(error)) => return Err(error),
        };
        self.job.record.diagnoses.push(diagnosis);
        Ok(())
    }

    fn back_end(&mut self, name: &str) -> Finding {
        let flags = "--data-dir files --batch-size 3 --destination gpu --verify";
        let record = self.feedbench(&format!("dataset load {flags} --backend {name}"))?;
        let bytes = FILE_SIZES.iter().sum::<usize>() as u64;
        expect_bytes(record.metrics.get(metric::READ_BYTES), bytes)?;
        let mode =
            record.plan["cufile_mode"].as_str().map(|mode| format!("; cuFile's mode is {mode}"));
        Ok(format!("the GPU held all {} bytes{}", show_count(bytes), mode.unwrap_or_default()))
    }

    fn training(&mut self) -> Finding {
        self.feedbench(&format!("training datagen {TRAINING}"))?;
        let flags = "train.epochs=1 train.computation_time=0 --destination gpu --verify";
        let record = self.feedbench(&format!("training run {TRAINING} {flags}"))?;
        let bytes = self.bytes_of("retinanet/train", "jpeg")?;
        expect_bytes(record.metrics.get(metric::READ_BYTES), bytes)?;
        Ok(format!("the GPU held all {} bytes", show_count(bytes)))
    }

    /// The size of a folder's files of one kind, as the filesystem gives it.
    fn bytes_of(&self, folder: &str, extension: &str) -> Result<u64, Trouble> {
        let files = std::fs::read_dir(self.folder.join(folder));
        let files = files.map_err(|error| Trouble::Failed(error.to_string()))?.flatten();
        let wanted = files.filter(|file| file.path().extension().is_some_and(|it| it == extension));
        Ok(wanted.filter_map(|file| Some(file.metadata().ok()?.len())).sum())
    }

    fn weights(&mut self) -> Finding {
        self.feedbench("weights datagen -m llama3-8b --scale 0.02 --data-dir model")?;
        let record =
            self.feedbench("weights run --data-dir model --tensor-parallel 2 --destination gpu")?;
        let bytes = self.bytes_of("model/weights-llama3-8b", "safetensors")?;
        let loaders = record.phases_of("loader").map(|phase| {
            expect_bytes(phase.metrics.get(metric::READ_BYTES), bytes).map(|()| phase.name.as_str())
        });
        let loaders = loaders.collect::<Result<Vec<_>, _>>()?.join(", ");
        if loaders.is_empty() {
            return Err(Trouble::Failed("no loader ran".into()));
        }
        Ok(format!("{loaders} each loaded all {} bytes", show_count(bytes)))
    }

    /// The same reads end once in the GPU, where the link must show them, and once in the host.
    fn telemetry(&mut self, source: &str) -> Finding {
        let run =
            format!("training run {TRAINING} {STEADILY} --gpu-telemetry {source} --destination");
        let busy = self.feedbench(&format!("{run} gpu"))?;
        let idle = self.feedbench(&format!("{run} host"))?;
        let payload = busy.metrics.get(metric::READ_BYTES_PER_SECOND).unwrap_or(0.0);
        let gpu = busy.gpu.unwrap_or_default();
        let link = gpu.fields.get("pcie_rx_bytes_per_second").map_or(0.0, |spread| spread.mean);
        let when_idle = idle.gpu.and_then(|gpu| gpu.transferring_percent).unwrap_or(100.0);
        let finding = format!(
            "the link showed {} for a payload of {}, and traffic in {when_idle:.0}% of the samples \
             while the reads stayed on the host",
            show_rate(link),
            show_rate(payload)
        );
        let is_right =
            LINK_OVER_PAYLOAD.contains(&(link / payload)) && when_idle <= MOST_IDLE_PERCENT;
        if is_right { Ok(finding) } else { Err(Trouble::Failed(finding)) }
    }

    fn link_reference(&mut self) -> Finding {
        let record =
            self.feedbench("io run null:// --duration 1 --gpu-telemetry auto --link-reference")?;
        let rate = record.gpu.and_then(|gpu| gpu.link_reference_bytes_per_second);
        let rate = rate.ok_or_else(|| Trouble::Failed("it gave no rate".into()))?;
        Ok(format!("it copies {} to the GPU", show_rate(rate)))
    }
}

fn write_files(folder: &Path) -> std::io::Result<()> {
    std::fs::create_dir(folder)?;
    FILE_SIZES.iter().try_for_each(|&size| {
        let mut bytes = vec![0; size];
        Payload::new(1, size as u64).fill(0, &mut bytes);
        std::fs::write(folder.join(size.to_string()), bytes)
    })
}

pub fn examine(gpu: u32, folder: &Path, job: &mut Job) -> Result<()> {
    require_folder(folder)?;
    job.record.diagnoses.push(Diagnosis::good("GPU", feedbench_gpu::availability(gpu)?));
    let unwritable = |error| Error::input(format!("cannot write in {}: {error}", folder.display()));
    let scratch = tempfile::Builder::new().prefix("feedbench-gpu-check-").tempdir_in(folder);
    let scratch = scratch.map_err(unwritable)?;
    write_files(&scratch.path().join("files")).map_err(unwritable)?;
    let mut bench = Bench { folder: scratch.path(), gpu, job };
    for name in ["posix", "io-uring", "extent", "cufile"] {
        bench.check(name, |bench| bench.back_end(name))?;
    }
    bench.check("training", Bench::training)?;
    bench.check("weights", Bench::weights)?;
    for source in ["nvml", "dcgm"] {
        bench.check(source, |bench| bench.telemetry(source))?;
    }
    bench.check("nvbandwidth", Bench::link_reference)?;
    scratch.close().map_err(|error| Error::cannot("remove the check's files", error))
}
