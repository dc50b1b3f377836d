//! DLIO's keys that are not feedbench's own: older spellings, and those that have no effect here.

use crate::settings::{PARQUET_COLUMNS, Setting};
use feedbench_core::{Error, Result, secrets, units};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Benchmark {
    Training,
    Checkpointing,
}

/// From DLIO 1 and 2, and from its reader of Parquet.
const RENAMED: [(&str, &str); 5] = [
    ("storage.storage_options.prefetch_workers", "reader.files_in_flight"),
    ("model", "model.name"),
    ("dataset.record_length", "dataset.record_length_bytes"),
    ("dataset.record_length_stdev", "dataset.record_length_bytes_stdev"),
    ("checkpoint.zero_stage", "model.parallelism.zero_stage"),
];

/// What feedbench always does. Another value would change the I/O, and is refused.
const FIXED: [(&str, &[&str]); 13] = [
    ("dataset.parquet.read_mode", &["row_group", "default"]),
    ("dataset.compression", &["none"]),
    ("dataset.enable_chunking", &["false"]),
    ("dataset.keep_files", &["true"]),
    ("workflow.evaluation", &["false"]),
    ("reader.data_loader", &["pytorch", "tensorflow"]),
    ("reader.data_loader_classname", &["torch.utils.data.DataLoader"]),
    ("reader.read_type", &["on_demand"]),
    ("reader.preprocess_time", &["0"]),
    ("train.computation_time_stdev", &["0"]),
    ("train.total_training_steps", &["-1"]),
    ("checkpoint.fsync", &["true"]),
    ("checkpoint.randomize_tensor", &["true"]),
];

/// Keys, or sections if they end in a dot, and why they have no effect.
const WITHOUT_EFFECT: [(&str, &str); 11] = [
    (
        "dataset.data_folder checkpoint.checkpoint_folder storage.storage_root storage.storage_type \
         storage.storage_options.uri_scheme",
        "--data-dir and --io-mode say how the storage is reached",
    ),
    (OF_BUCKETS, "--data-dir, --data-endpoint and the environment say how a bucket is reached"),
    (
        "dataset.batch_size dataset.batch_size_eval dataset.record-length dataset.record_length_std \
         dataset.file_access dataset.eval_num_samples_per_file data_loader. generator. logging. \
         reader.shuffle reader.data_loader_root reader.storage_root reader.storage_library \
         reader.checkpoint_folder workflow.do_eval train.total_eval_steps",
        "DLIO 2 and 3 do not read it either",
    ),
    ("dataset.total_disk_bytes", "it follows from the files"),
    ("output. hydra. workflow.debug", "--results-dir names the output"),
    ("workflow.generate_data workflow.train", "the command says what is done"),
    (
        "model.type dataset.record_length_resize dataset.record_length_bytes_resize \
         reader.computation_threads reader.sample_shuffle reader.shuffle_size",
        "samples are read in their files' order, and never decoded",
    ),
    (
        "framework reader.pin_memory reader.multiprocessing_context reader.dont_use_mmap \
         storage.storage_library storage.storage_options.storage_library dataset.data_gen_method \
         dataset.generation_buffer_size dataset.skip_listing dataset.listing_validation_interval \
         dataset.parquet.generation_batch_size dataset.parquet.use_s3dlio_gen checkpoint.ksm.",
        "feedbench has its own way of doing this",
    ),
    ("profiling. workflow.profiling", "the record has the kernel's counters"),
    ("train.seed train.seed_change_epoch reader.seed", "--seed decides the order"),
    (
        "evaluation. reader.batch_size_eval dataset.num_subfolders_eval dataset.num_files_eval",
        "there is no evaluation",
    ),
];
const OF_BUCKETS: &str = "storage.s3_force_path_style storage.endpoint_url storage.endpoint_uris \
    storage.load_balance_strategy storage.use_mpi_endpoint_distribution \
    storage.post_generation_settle_seconds storage.storage_options \
    storage.storage_options.endpoint_url storage.storage_options.endpoint_uris \
    storage.storage_options.region storage.storage_options.access_key_id \
    storage.storage_options.secret_access_key storage.storage_options.session_token \
    storage.storage_options.s3_force_path_style storage.storage_options.s3_max_attempts \
    storage.storage_options.secure storage.storage_options.load_balance_strategy \
    reader.storage_options reader.storage_options. reader.endpoint_uris reader.load_balance_strategy";
const OF_CHECKPOINTS: &str = "checkpoint. workflow.checkpoint model.model_size model.model_size_bytes \
    model.num_layers model.model_datatype model.optimizer_datatype model.parallelism. \
    model.transformer. model.optimization_groups model.layer_parameters";
/// These give a checkpoint's tensors one by one.
const OF_TENSORS: &str = "model.optimization_groups model.layer_parameters \
    checkpoint.optimization_groups checkpoint.layer_parameters";

/// Returns true for a key that describes checkpoints, and not the training between them.
pub fn is_of_checkpoints(key: &str) -> bool {
    lists(OF_CHECKPOINTS, key)
}

/// Returns true if the last word of these settings is that training writes checkpoints.
pub fn asks_for_checkpoints<'a>(settings: impl Iterator<Item = &'a Setting>) -> bool {
    let last = settings.filter(|setting| setting.key == "workflow.checkpoint").last();
    last.is_some_and(|setting| is_same(&setting.value, "true"))
}

/// Returns true for a key that a file may give a list, or no value.
pub fn takes_any_value(key: &str) -> bool {
    key == PARQUET_COLUMNS || lists(OF_BUCKETS, key) || lists(OF_TENSORS, key)
}

/// What DLIO takes where its file is silent, from `ConfigArguments`. DLIO reads through the page
/// cache by default, and feedbench does not.
const TRAINING_DEFAULTS: [(&str, &str); 12] = [
    ("dataset.format", "tfrecord"),
    ("dataset.num_files_train", "8"),
    ("dataset.num_samples_per_file", "1"),
    ("dataset.record_length_bytes", "65536"),
    ("dataset.record_length_bytes_stdev", "0"),
    ("dataset.parquet.row_group_size", "0"),
    ("reader.batch_size", "1"),
    ("reader.read_threads", "1"),
    ("reader.file_shuffle", "off"),
    ("train.epochs", "1"),
    ("train.computation_time", "0"),
    ("metric.au", "0.9"),
];
const CHECKPOINTING_DEFAULTS: [(&str, &str); 10] = [
    ("model.transformer.vocab_size", "32000"),
    ("model.transformer.hidden_size", "2048"),
    ("model.transformer.ffn_hidden_size", "8192"),
    ("model.transformer.num_attention_heads", "32"),
    ("model.transformer.num_kv_heads", "8"),
    ("model.model_datatype", "fp16"),
    ("model.optimizer_datatype", "fp32"),
    ("model.parallelism.tensor", "1"),
    ("model.parallelism.pipeline", "1"),
    ("model.parallelism.zero_stage", "0"),
];

/// Returns true for a whole workload of DLIO's, which stands alone. Other files change a preset.
pub fn is_workload(file: &[Setting]) -> bool {
    let has = |names| file.iter().any(|setting| lists(names, &setting.key));
    has("framework workflow.") && !has("accelerators.")
}

/// DLIO's values for the keys that `given` leaves out.
pub fn defaults<'a>(
    given: impl Iterator<Item = &'a Setting> + Clone,
    benchmark: Benchmark,
) -> Vec<Setting> {
    let all: &[_] = match benchmark {
        Benchmark::Training => &TRAINING_DEFAULTS,
        Benchmark::Checkpointing => &CHECKPOINTING_DEFAULTS,
    };
    let absent = all.iter().filter(|(key, _)| given.clone().all(|setting| setting.key != *key));
    let origin = || "DLIO's default for a key that the file leaves out".into();
    absent
        .map(|&(key, value)| Setting { key: key.into(), value: value.into(), origin: origin() })
        .collect()
}

fn lists(names: &str, key: &str) -> bool {
    names.split(' ').any(|name| name == key || name.ends_with('.') && key.starts_with(name))
}

fn is_same(value: &str, fixed: &str) -> bool {
    let as_switch = units::parse_switch(value).ok().map(|is_on| is_on.to_string());
    value.eq_ignore_ascii_case(fixed)
        || as_switch.as_deref() == Some(fixed)
        || value.parse::<f64>().is_ok_and(|number| fixed.parse() == Ok(number))
}

/// In today's spelling. DLIO's files call `llama3-70b` `llama_70b`.
pub fn respelt(mut setting: Setting) -> Setting {
    if let Some((_, new)) = RENAMED.iter().find(|(old, _)| *old == setting.key) {
        setting.key = (*new).into();
    }
    if let Some(rest) = setting.key.strip_prefix("data_reader.") {
        setting.key = format!("reader.{rest}");
    }
    if setting.key == "reader.prefetch_size" && setting.value == "0" {
        // DLIO then takes PyTorch's default.
        setting.value = "2".into();
    }
    let size = setting
        .value
        .strip_prefix("llama_")
        .filter(|size| ["8b", "70b", "405b", "1t"].contains(size));
    if let (Some(size), "model.name") = (size, setting.key.as_str()) {
        setting.value = format!("llama3-{size}");
    }
    setting
}

/// One of DLIO 3's ways to ask for direct I/O, beside `reader.odirect`.
pub fn asks_for_direct_io(setting: &Setting) -> bool {
    matches!(
        (setting.key.strip_prefix("storage."), setting.value.as_str()),
        (Some("storage_type"), "direct_fs")
            | (Some("storage_options.uri_scheme" | "storage_options.storage_library"), "direct")
    )
}

fn why_ignored(setting: &Setting, benchmark: Benchmark) -> Option<&'static str> {
    let own =
        WITHOUT_EFFECT.iter().find(|(names, _)| lists(names, &setting.key)).map(|found| found.1);
    own.or(match (benchmark, setting.key.as_str()) {
        (_, "workflow.checkpoint")
            if benchmark == Benchmark::Checkpointing || is_same(&setting.value, "false") =>
        {
            Some("the command says what is done")
        }
        (Benchmark::Training, key) if lists(OF_CHECKPOINTS, key) => {
            Some("this writes no checkpoint; `training run --checkpoint MODEL` does")
        }
        (Benchmark::Checkpointing, "checkpoint.rank_sync") => {
            Some("the record has both the slowest rank's time and rank 0's")
        }
        _ => None,
    })
}

/// The bytes of a row with these columns.
fn row_bytes(columns: &str) -> Result<u64> {
    #[derive(serde::Deserialize)]
    struct Column {
        dtype: Option<String>,
        size: Option<serde_json::Value>,
    }
    let columns: Vec<Column> = serde_json::from_str(columns).map_err(|_| {
        Error::input("give, in a --config-file, a list of entries with a dtype and a size")
    })?;
    let bytes = |Column { dtype, size }| {
        let dtype: String = dtype.unwrap_or_else(|| "float32".into());
        let size = size.map_or("1".into(), |size| size.to_string().replace('"', ""));
        let size = crate::keys::count(1..=1 << 30)(&size)?;
        let bits = ["uint", "int", "float"].iter().find_map(|kind| dtype.strip_prefix(kind));
        match bits.and_then(|bits| bits.parse::<u64>().ok()) {
            Some(bits @ (8 | 16 | 32 | 64)) => Ok(bits / 8 * size),
            _ => Err(Error::input(format!("'{dtype}' is not a number's type, such as float32"))),
        }
    };
    columns.into_iter().map(bytes).sum()
}

/// Nothing is decoded, so all that columns decide is the size of a sample.
fn replace_columns(settings: &mut Vec<Setting>) -> Result<Option<String>> {
    const SIZE: &str = "dataset.record_length_bytes";
    let Some(at) = settings.iter().position(|setting| setting.key == PARQUET_COLUMNS) else {
        return Ok(None);
    };
    let Setting { value, origin, .. } = settings.remove(at);
    let bytes = row_bytes(&value).map_err(|error| error.within(PARQUET_COLUMNS).within(&origin))?;
    if bytes == 0 {
        return Ok(None);
    }
    let note = format!(
        "{origin}: {PARQUET_COLUMNS}: these set {SIZE} to {bytes}, in one column that is read whole."
    );
    settings.retain(|setting| setting.key != SIZE);
    settings.push(Setting { key: SIZE.into(), value: bytes.to_string(), origin });
    Ok(Some(note))
}

/// Those that change the I/O in a way that feedbench has no key for, with the usual values.
pub fn unusual(
    settings: &[Setting],
    benchmark: Benchmark,
) -> impl Iterator<Item = (&Setting, String)> {
    let applying = settings.iter().filter(move |setting| why_ignored(setting, benchmark).is_none());
    applying.filter_map(|setting| {
        let (_, usual) = FIXED.iter().find(|(name, _)| *name == setting.key)?;
        let is_usual = usual.iter().any(|usual| is_same(&setting.value, usual));
        (!is_usual).then(|| (setting, usual.join(" or ")))
    })
}

/// Returns the settings that apply, and a note for each reason why others do not.
pub fn adapt(settings: Vec<Setting>, benchmark: Benchmark) -> Result<(Vec<Setting>, Vec<String>)> {
    let mut kept = Vec::new();
    let mut ignored = Vec::<(&str, String)>::new();
    let mut settings = settings.into_iter().map(respelt).collect();
    let of_columns = replace_columns(&mut settings)?;
    if let Some(asking) = settings.iter().find(|setting| asks_for_direct_io(setting)).cloned()
        && benchmark == Benchmark::Training
    {
        settings.retain(|setting| !asks_for_direct_io(setting));
        settings.push(Setting { key: "reader.odirect".into(), value: "true".into(), ..asking });
    }
    if let Some((Setting { key, value, origin }, usual)) = unusual(&settings, benchmark).next() {
        return Err(Error::input(format!(
            "{origin}: {key} is {value}, and feedbench can do only {usual}"
        )));
    }
    let mut of_threads = None;
    for mut setting in settings {
        if setting.key == "reader.read_threads" && setting.value == "0" {
            setting.value = "1".into();
            of_threads = Some(format!(
                "{}: reader.read_threads is 0, so DLIO reads between its steps. Here one thread \
                 reads, also during them.",
                setting.origin
            ));
        }
        let Setting { key, value, origin } = &setting;
        secrets::learn(key, &value.as_str().into());
        if benchmark == Benchmark::Checkpointing && lists(OF_TENSORS, key) {
            return Err(Error::input(format!(
                "{origin}: {key} lists tensors, and feedbench can only derive them from model.transformer"
            )));
        }
        match why_ignored(&setting, benchmark) {
            Some(why) => match ignored.iter_mut().find(|known| known.0 == why) {
                Some((_, keys)) => *keys += &format!(", {key}"),
                None => ignored.push((why, format!("{origin}: {key}"))),
            },
            None if FIXED.iter().any(|(name, _)| name == key) => {}
            None => kept.push(setting),
        }
    }
    let notes = ignored.into_iter().map(|(why, keys)| format!("{keys}: no effect, since {why}."));
    Ok((kept, notes.chain(of_columns).chain(of_threads).collect()))
}
