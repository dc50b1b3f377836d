//! AiSIO's steps, as commands of feedbench's.

use super::built_in::{BuiltIn, step};
use super::with::{Checked, Mistake, With, switch};
use super::{Action, Invocation, REPORT_STEM, Setting};
use crate::document::Body;
use crate::text_of;
use feedbench_core::{Error, suggest};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

const SWEEP_KEYS: &[&str] = &[
    "depths",
    "sizes",
    "numcpus_range",
    "numcpus_specific",
    "numdevs_range",
    "numdevs_specific",
    "cpu_freqs",
    "turbo",
    "smt",
    "hyperthreads",
    "stress",
    "time",
    "results_dir",
    "repetitions",
    "nqueues",
    "rws",
    "tool",
    "backend",
    "fio_size",
    "targets",
    "destroy",
];
const RUN_KEYS: &[&str] = &[
    "command",
    "devices",
    "ndevs",
    "iopattern",
    "qdepth",
    "iosize",
    "runtime",
    "cpumask",
    "backend",
    "nqueues",
    "destroy",
];
const LOAD_KEYS: &[&str] = &[
    "backend",
    "backends",
    "dataset",
    "device",
    "bin",
    "batch_size",
    "batches",
    "queue_depth",
    "max_file_size",
    "repetitions",
];
const PLOT_KEYS: &[&str] = &["path", "tool", "backend", "xaxes", "devices"];
const PLOT: &str = "Save the points as artifacts/benchmark-results.csv";
const LINK_STEP: &str = "cuda_p2p_sample";
const TRANSFER_TYPES: [&str; 8] = [
    "direct",
    "cpu",
    "via-cpu",
    "via-cpu-async",
    "page-cache",
    "direct-async",
    "batch",
    "batch-stream",
];
const MOST_REPETITIONS: u64 = 1000;

pub const STEPS: [BuiltIn; 17] = [
    step("bench_runall", "io sweep, on the configuration's devices", SWEEP_KEYS, sweep),
    step(
        "bench_combine",
        "Merge the results into artifacts/benchmark-results.json",
        &["results_dir"],
        |with, _| Ok(vec![report(with.text("results_dir")?, format!("{REPORT_STEM}.json"))]),
    ),
    step(
        "bench_visualize",
        "Chart them in artifacts/benchmark-results.html",
        &["path", "html_path", "template"],
        |with, _| {
            Ok(vec![report(
                with.text("path")?,
                with.or("html_path", &format!("{REPORT_STEM}.html"))?,
            )])
        },
    ),
    step("docs_plots_lineplot", PLOT, PLOT_KEYS, plot),
    step("docs_plots_lineplot_cuda_iosize", PLOT, PLOT_KEYS, plot),
    step("docs_plots_lineplot_cuda_qdepth", PLOT, PLOT_KEYS, plot),
    step("docs_plots_barplot_sat", PLOT, PLOT_KEYS, plot),
    step("docs_plots_barplot_tool", PLOT, PLOT_KEYS, plot),
    step(
        LINK_STEP,
        "Measure the GPU's link with nvbandwidth, here and before each sweep",
        &[],
        |_, _| {
            Ok(vec![Action::Program(
                ["nvbandwidth", "-t", "host_to_device_memcpy_ce"].map(String::from).into(),
            )])
        },
    ),
    step("xnvmeperf", "io run, through xnvmeperf", RUN_KEYS, |with, setting| {
        let tool =
            if with.or("command", "run")? == "cuda-run" { "xnvmeperf-cuda" } else { "xnvmeperf" };
        one_run(tool, with, setting)
    }),
    step("bdevperf", "io run, through bdevperf", RUN_KEYS, |with, setting| {
        one_run("bdevperf", with, setting)
    }),
    step("spdk_nvme_perf", "io run, through spdk_nvme_perf", RUN_KEYS, |with, setting| {
        one_run("spdk_nvme_perf", with, setting)
    }),
    step(
        "bdevperf_populate",
        "device fill; destroy must name each device",
        &["destroy"],
        |with, setting| {
            Ok(vec![Action::Feedbench(
                setting.catalog.invoke("device.fill", json!({"destroy": doomed(with, setting)}))?,
            )])
        },
    ),
    step("generate_dataset", "dataset generate", &["dataset_name"], |with, setting| {
        let name = with.needed("dataset_name")?;
        configured(setting, &format!("datasets.{name}.path"))?;
        Ok(vec![Action::Feedbench(
            setting.catalog.invoke("dataset.generate", json!({"preset": name}))?,
        )])
    }),
    step("filperf", "dataset load", LOAD_KEYS, |with, setting| load(with, setting, 1)),
    step("sil", "dataset load, five times", LOAD_KEYS, |with, setting| load(with, setting, 5)),
    step(
        "gdsio",
        "io sweep over gdsio's transfer types",
        &["mp", "bin", "nthreads", "gpu_index", "repetitions", "mode", "iosize", "xfer_types"],
        gdsio,
    ),
];

fn refuse<T>(key: &str, why: String) -> Checked<T> {
    Err(Mistake::at(key, Error::input(why)))
}

fn configured(setting: &Setting, key: &str) -> Checked<String> {
    setting.config.get(key).map(|value| text_of(&value)).ok_or_else(|| Mistake::lacking(key))
}

/// The configuration can name them too, so that AiSIO's files need no change.
fn doomed(with: &mut With, setting: &Setting) -> Vec<String> {
    [with.list("destroy"), super::with::texts_of(&setting.config.values["feedbench"]["destroy"])]
        .concat()
}

fn report(earlier: Option<String>, to: String) -> Action {
    Action::Report { earlier: earlier.map(PathBuf::from), to: to.into() }
}

fn plot(with: &mut With, _: &Setting) -> Checked<Vec<Action>> {
    Ok(vec![report(with.text("path")?, format!("{REPORT_STEM}.csv"))])
}

fn engine(tool: &str, with: &mut With) -> Checked<String> {
    let backend = with.or("backend", "upcie")?;
    Ok(match tool {
        "xnvmeperf" => format!("xnvmeperf-{backend}"),
        "xnvmeperf-cuda" => "xnvmeperf-cuda-run".into(),
        "fio_xnvme" => {
            return refuse(
                "tool",
                "fio_xnvme is not supported; fio runs on the kernel's driver".into(),
            );
        }
        // Any of feedbench's engines.
        other => other.into(),
    })
}

/// AiSIO watches the GPU beside every transfer into it.
fn add_gpu(options: &mut Value, engine: &str, setting: &Setting) {
    if engine.contains("cuda") {
        let has_link_step = setting
            .document
            .steps
            .iter()
            .any(|step| matches!(&step.body, Body::Uses(name) if name == LINK_STEP));
        options["gpu_telemetry"] = "auto".into();
        options["link_reference"] = has_link_step.into();
        options["gpu"] = setting.config.get("dcgm.gpu").unwrap_or_default();
    }
}

/// From `STEM_range`, which is cut off at `most`, or from `STEM_specific`.
fn counts(with: &mut With, stem: &str, most: u64) -> Checked<Vec<u64>> {
    let key = format!("{stem}_range");
    match (&with.counts(&key)?[..], with.counts(&format!("{stem}_specific"))?) {
        ([], specific) => Ok(specific),
        (_, specific) if !specific.is_empty() => {
            refuse(&key, format!("give {key} or {stem}_specific, not both"))
        }
        (&[only], _) => Ok(vec![only]),
        (&[first, last], _) if first <= last => Ok((first..=last.min(most).max(first)).collect()),
        _ => refuse(&key, format!("{key} is the first and the last count, such as [1, 8]")),
    }
}

fn switches(with: &mut With, key: &str) -> Checked<Vec<bool>> {
    with.list(key).iter().map(|text| switch(key, text)).collect()
}

fn sweep(with: &mut With, setting: &Setting) -> Checked<Vec<Action>> {
    let targets = setting
        .config
        .devices
        .targets(with.list("targets"))
        .map_err(|_| Mistake::lacking("[[devices]] that each have a pci_addr"))?;
    let engine = engine(&with.or("tool", "xnvmeperf")?, with)?;
    let is_gpu_initiated = engine == "xnvmeperf-cuda-run";
    let cores =
        Some(counts(with, "numcpus", 4096)?).filter(|_| !is_gpu_initiated).unwrap_or_default();
    let or =
        |given: Vec<String>, usual: &str| if given.is_empty() { vec![usual.into()] } else { given };
    let queues = with.list("nqueues");
    let mut options = json!({
        "targets": targets, "devices": counts(with, "numdevs", targets.len() as u64)?, "engine": engine,
        "queue_depth": or(with.list("depths"), "64"), "block_size": or(with.list("sizes"), "4096"), "pattern": with.list("rws"),
        "queues": if is_gpu_initiated { or(queues, "1") } else { queues }, "frequency": with.list("cpu_freqs"),
        "turbo": switches(with, "turbo")?, "stress": switches(with, "stress")?, "duration": with.or("time", "5")?,
        "repetitions": with.text("repetitions")?, "size": with.text("fio_size")?, "destroy": doomed(with, setting),
    });
    add_gpu(&mut options, &engine, setting);
    let smt = switches(with, "smt")?;
    let collection = with.text("results_dir")?.map(PathBuf::from);
    let mut kinds: Vec<Option<bool>> =
        switches(with, "hyperthreads")?.into_iter().map(Some).collect();
    kinds.extend(kinds.is_empty().then_some(None));
    // Siblings need SMT.
    kinds.retain(|siblings| *siblings != Some(true) || smt.is_empty() || smt.contains(&true));
    if kinds.is_empty() {
        return refuse("hyperthreads", "hyperthreads need smt".into());
    }
    let one_sweep = |siblings: Option<bool>| {
        let is_packed = siblings == Some(true);
        // AiSIO counts cores, and tries the last one with one thread and with two.
        let threads = cores.iter().flat_map(|&count| {
            if is_packed { vec![(2 * count).saturating_sub(1), 2 * count] } else { vec![count] }
        });
        options["cpus"] = threads.collect();
        options["siblings"] = siblings.into();
        options["smt"] = smt.iter().copied().filter(|&is_on| is_on || !is_packed).collect();
        Ok(Action::Feedbench(Invocation {
            collection: collection.clone(),
            ..setting.catalog.invoke("io.sweep", options.clone())?
        }))
    };
    kinds.into_iter().map(one_sweep).collect()
}

fn one_run(tool: &str, with: &mut With, setting: &Setting) -> Checked<Vec<Action>> {
    let mut targets = setting
        .config
        .devices
        .targets(with.list("devices"))
        .map_err(|_| Mistake::lacking("[[devices]] that each have a pci_addr"))?;
    targets.truncate(
        with.counts("ndevs")?
            .pop()
            .filter(|&count| count > 0)
            .map_or(usize::MAX, |count| count as usize),
    );
    let engine = engine(tool, with)?;
    let mask = with.or("cpumask", "0x1")?;
    // YAML has made a number of a mask without quotes.
    let bits = mask
        .strip_prefix("0x")
        .map_or(mask.parse().ok(), |digits| u128::from_str_radix(digits, 16).ok());
    let Some(bits) = bits.filter(|&bits| bits > 0) else {
        return refuse("cpumask", format!("'{mask}' is not a mask such as 0x3"));
    };
    let mut options = json!({
        "targets": targets, "engine": engine, "pattern": with.list("iopattern"), "queue_depth": with.or("qdepth", "128")?,
        "block_size": with.or("iosize", "512")?, "duration": with.or("runtime", "10")?, "destroy": doomed(with, setting),
    });
    match tool {
        "xnvmeperf-cuda" => options["queues"] = with.or("nqueues", "1")?.into(),
        _ => options["cpu_list"] = (0..128).filter(|cpu| bits >> cpu & 1 == 1).collect(),
    }
    add_gpu(&mut options, &engine, setting);
    Ok(vec![Action::Feedbench(setting.catalog.invoke("io.run", options)?)])
}

fn folder_of(program: String) -> Option<String> {
    Path::new(&program)
        .parent()
        .and_then(Path::to_str)
        .filter(|folder| !folder.is_empty())
        .map(String::from)
}

fn load(with: &mut With, setting: &Setting, usual_repetitions: u64) -> Checked<Vec<Action>> {
    let mut backends = [with.list("backend"), with.list("backends")].concat();
    backends.extend(backends.is_empty().then(|| "posix".into()));
    let dataset = with.or("dataset", "imagenetish")?;
    let device = with.text("device")?;
    let programs = with.text("bin")?.and_then(folder_of);
    let largest = with.text("max_file_size")?.filter(|size| size != "0");
    let repetitions = with.counts("repetitions")?.pop().unwrap_or(usual_repetitions);
    if !(1..=MOST_REPETITIONS).contains(&repetitions) {
        return refuse("repetitions", format!("repetitions is from 1 to {MOST_REPETITIONS}"));
    }
    let common = json!({"batch_size": with.or("batch_size", "1")?, "batches": with.or("batches", "1")?, "queue_depth": with.text("queue_depth")?});
    let mut actions = Vec::new();
    for backend in backends.iter().map(|name| if name == "aisio" { "aisio-gpu" } else { name }) {
        let mut options = common.clone();
        options["backend"] = backend.into();
        options["destination"] = if backend == "aisio-cpu" { "host" } else { "gpu" }.into();
        if backend.starts_with("aisio") {
            options["device"] = device.clone().into();
            options["data_dir"] = dataset.as_str().into();
            options["max_file_size"] = largest.clone().into();
        } else {
            options["data_dir"] =
                format!("{}/{dataset}", configured(setting, "filesystems.dset.mountpoint")?).into();
            options["drop_caches"] = true.into();
            options["io_mode"] = (backend == "posix").then_some("buffered").into();
        }
        let invocation = Invocation {
            programs: programs.clone(),
            ..setting.catalog.invoke("dataset.load", options)?
        };
        actions.extend(vec![Action::Feedbench(invocation); repetitions as usize]);
    }
    Ok(actions)
}

fn gdsio(with: &mut With, setting: &Setting) -> Checked<Vec<Action>> {
    let mut named = |key: &str, names: &[&str], usual: &[u64]| -> Checked<Vec<String>> {
        let numbers =
            Some(with.counts(key)?).filter(|given| !given.is_empty()).unwrap_or(usual.into());
        let unknown = |number: &u64| {
            Mistake::at(
                key,
                suggest::unknown(key, &number.to_string(), &[&format!("0 to {}", names.len() - 1)]),
            )
        };
        numbers
            .iter()
            .map(|number| {
                names
                    .get(*number as usize)
                    .map(|name| name.to_string())
                    .ok_or_else(|| unknown(number))
            })
            .collect()
    };
    let engines: Vec<String> = named("xfer_types", &TRANSFER_TYPES, &[0, 1, 2, 3, 4, 5, 6, 7])?
        .iter()
        .map(|name| format!("gdsio-{name}"))
        .collect();
    let patterns = named("mode", &["read", "write", "randread", "randwrite"], &[2])?;
    let folder = with.or("mp", "/mnt/datasets/gds")?;
    let options = json!({
        "targets": folder, "size": "8g", "engine": engines, "pattern": patterns, "block_size": with.or("iosize", "4K")?, "duration": 10,
        "queue_depth": with.or("nthreads", "1")?, "gpu": with.text("gpu_index")?, "repetitions": with.text("repetitions")?,
    });
    let programs = folder_of(with.or("bin", "/usr/local/cuda/gds/tools/gdsio")?);
    let sweep = Invocation { programs, ..setting.catalog.invoke("io.sweep", options)? };
    Ok(vec![
        Action::Program(["mkdir", "-p", "--", &folder].map(String::from).into()),
        Action::Feedbench(sweep),
    ])
}
