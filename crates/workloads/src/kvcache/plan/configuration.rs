//! One configuration of model, users and tiers: a CLOSED option with the user's changes.

use super::model::{Architecture, PRESETS};
use super::population::{MOST_TOKENS, Personas, Profile, parse_thinking, parse_tokens};
use feedbench_core::units::{self, GIB, KIB, MIB, parse_switch};
use feedbench_core::{Error, Result};
use feedbench_plan::keys::{self, Key, count, key, parse_datatype, size};
use feedbench_plan::names::choose;
use feedbench_plan::presets::{self, MODEL_KEY};
use feedbench_plan::settings::Setting;
use serde::{Deserialize, Serialize};

pub const MOST_USERS: u64 = 100_000;
const MOST_WORKERS: u64 = 500;
const MOST_INSTANCES: u64 = 64;
/// Scaled objects fill whole blocks, so that a device moves no more than is counted.
const BLOCK_BYTES: u64 = 4 * KIB;
const LARGEST_TIER_BYTES: u64 = 1 << 46;

struct ClosedOption {
    name: &'static str,
    model: &'static str,
    users: u64,
    memory_bytes: u64,
    allocations: u64,
}

#[rustfmt::skip]
const OPTIONS: [ClosedOption; 3] = [
    ClosedOption { name: "8B Storage Only", model: "llama3.1-8b", users: 200, memory_bytes: 0, allocations: 16 },
    ClosedOption { name: "8B Storage + Mem", model: "llama3.1-8b", users: 100, memory_bytes: 4 * GIB, allocations: 16 },
    ClosedOption { name: "70B Storage Only", model: "llama3.1-70b-instruct", users: 70, memory_bytes: 0, allocations: 4 },
];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Configuration {
    /// The CLOSED option that it starts from, 1 to 3.
    pub option: u64,
    /// That option's name, unless the model or a tier differs from it.
    pub name: Option<String>,
    pub model: String,
    pub architecture: Architecture,
    pub scale: f64,
    /// The reference's processes that this host plays, if several. The users, the tiers and the
    /// allocations are those of all of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instances: Option<u64>,
    pub users: u64,
    pub personas: Personas,
    pub gpu_bytes: u64,
    pub memory_bytes: u64,
    /// Objects that may be made at one time; 0 is no limit.
    pub allocations: u64,
    pub seconds_per_token: f64,
    pub multi_turn: bool,
    pub prefix_cache: bool,
    pub rag: bool,
    pub rag_documents: u64,
    /// In a closed loop, a conversation ends before it would outgrow this.
    pub context_window_tokens: u64,
    pub transfer_bytes: u64,
}

#[rustfmt::skip]
pub const KEYS: &[Key<Configuration>] = &[
    key!("model.num_layers", Open, architecture.layers, count(1..=1024)),
    key!("model.num_kv_heads", Open, architecture.kv_heads, count(1..=1024)),
    key!("model.head_dim", Open, architecture.head_dim, count(1..=4096)),
    key!("model.latent_dim", Open, architecture.latent_dim, count(0..=1 << 20)),
    key!("model.datatype", Open, architecture.value_bytes, parse_datatype),
    key!("users.count", Open, users, count(1..=MOST_USERS)),
    key!("users.chatbot.context_tokens", Open, personas.chatbot.context_tokens, parse_tokens),
    key!("users.chatbot.output_tokens", Open, personas.chatbot.output_tokens, parse_tokens),
    key!("users.chatbot.think_time", Open, personas.chatbot.think_seconds, parse_thinking),
    key!("users.coding.context_tokens", Open, personas.coding.context_tokens, parse_tokens),
    key!("users.coding.output_tokens", Open, personas.coding.output_tokens, parse_tokens),
    key!("users.coding.think_time", Open, personas.coding.think_seconds, parse_thinking),
    key!("users.document.context_tokens", Open, personas.document.context_tokens, parse_tokens),
    key!("users.document.output_tokens", Open, personas.document.output_tokens, parse_tokens),
    key!("users.document.think_time", Open, personas.document.think_seconds, parse_thinking),
    key!("users.context_window", Closed, context_window_tokens, count(1..=MOST_TOKENS)),
    key!("cache.gpu_size", Open, gpu_bytes, parse_tier_size),
    key!("cache.memory_size", Open, memory_bytes, parse_tier_size),
    key!("cache.max_concurrent_allocs", Open, allocations, count(0..=MOST_USERS)),
    key!("cache.multi_turn", Open, multi_turn, parse_switch),
    key!("cache.prefix", Open, prefix_cache, parse_switch),
    key!("cache.transfer_size", Closed, transfer_bytes, size(4 * KIB..=64 * MIB)),
    key!("generation.time_per_token", Open, seconds_per_token, parse_generation),
    key!("rag.enabled", Open, rag, parse_switch),
    key!("rag.documents", Closed, rag_documents, count(1..=10_000)),
];

/// A bare number is GiB, as in the reference.
fn parse_tier_size(text: &str) -> Result<u64> {
    let gib = units::parse_number(text).map(|gib| (gib * GIB as f64) as u64);
    keys::in_range(gib.or_else(|_| units::parse_size(text))?, 0..=LARGEST_TIER_BYTES)
}

fn parse_generation(text: &str) -> Result<f64> {
    let modes = [("none", 0.0), ("fast", 0.002), ("realistic", 0.030)];
    match units::parse_seconds(text) {
        Ok(seconds) if seconds <= 10.0 => Ok(seconds),
        _ => choose("generation mode", text, &modes),
    }
}

impl Configuration {
    #[inline]
    pub fn object_bytes(&self, tokens: u64) -> u64 {
        let whole = tokens * self.architecture.bytes_per_token();
        if self.scale == 1.0 {
            return whole;
        }
        ((whole as f64 * self.scale).ceil() as u64).next_multiple_of(BLOCK_BYTES)
    }

    /// How many requests are served at one time.
    pub fn workers(&self) -> u64 {
        self.users.min(MOST_WORKERS * self.instances.unwrap_or(1))
    }

    pub fn profiles(&self, seed: u64) -> impl Iterator<Item = Profile> {
        (0..self.users).map(move |user| self.personas.profile(seed, user))
    }

    pub fn longest_context(&self) -> u64 {
        self.personas.all().iter().map(|persona| persona.context_tokens.1).max().unwrap_or(1)
    }
}

/// What the user chose.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub options: Vec<u64>,
    pub model: Option<String>,
    /// From the file, `--params` and flags; the last of a key counts.
    pub settings: Vec<Setting>,
    pub scale: Option<f64>,
    pub instances: Option<u64>,
    /// Without `options`, take only the one that suits the model.
    pub single: bool,
}

impl Selection {
    pub fn of(option: u64, scale: f64) -> Self {
        Self { options: vec![option], scale: Some(scale), ..Self::default() }
    }

    pub fn resolve(&self) -> Result<Vec<Configuration>> {
        let scale = self.scale.unwrap_or(1.0);
        if !(scale > 0.0 && scale <= 1.0) {
            return Err(Error::input("--scale must be above 0, and at most 1"));
        }
        let mut options = self.options.clone();
        options.sort_unstable();
        options.dedup();
        if options.is_empty() {
            options = self.default_options();
        }
        options.into_iter().map(|option| self.configuration(option, scale)).collect()
    }

    fn typed_model(&self) -> Option<&str> {
        let own = self.settings.iter().rfind(|setting| setting.key == MODEL_KEY);
        self.model.as_deref().or(own.map(|setting| setting.value.as_str()))
    }

    /// The options differ in just these things, so whoever sets one of them wants one run.
    fn default_options(&self) -> Vec<u64> {
        let telling = ["users.count", "cache.gpu_size", "cache.memory_size"];
        let told = self.settings.iter().any(|setting| telling.contains(&setting.key.as_str()));
        match self.typed_model() {
            Some(model) if model.eq_ignore_ascii_case(OPTIONS[2].model) => vec![3],
            None if !told && !self.single => vec![1, 2, 3],
            _ => vec![1],
        }
    }

    fn configuration(&self, option: u64, scale: f64) -> Result<Configuration> {
        keys::in_range(option, 1..=3).map_err(|error| error.within("--option"))?;
        let closed = &OPTIONS[option as usize - 1];
        let model = self.typed_model().unwrap_or(closed.model);
        let flag = self.model.is_some() || self.typed_model().is_none();
        let (model, preset) = presets::find(&PRESETS, flag.then_some(model), self.settings.iter())?;
        let memory_bytes = (closed.memory_bytes as f64 * scale) as u64;
        let mut made = Configuration {
            option,
            model,
            architecture: Architecture { value_bytes: 2, ..Architecture::default() },
            scale,
            users: closed.users,
            memory_bytes,
            allocations: closed.allocations,
            multi_turn: true,
            prefix_cache: true,
            rag_documents: 10,
            context_window_tokens: 32_768,
            transfer_bytes: MIB,
            ..Configuration::default()
        };
        for setting in preset.iter().chain(&self.settings).filter(|s| s.key != MODEL_KEY) {
            keys::apply(KEYS, &mut made, setting)?;
        }
        if made.architecture.bytes_per_token() == 0 {
            return Err(Error::input(format!(
                "{} has no preset, so set model.num_layers, and either model.num_kv_heads and \
                 model.head_dim, or model.latent_dim",
                made.model
            )));
        }
        if !made.transfer_bytes.is_multiple_of(BLOCK_BYTES) {
            return Err(Error::input("cache.transfer_size must be a multiple of 4 KiB"));
        }
        let tiers_kept = (made.gpu_bytes, made.memory_bytes) == (0, memory_bytes);
        made.name = (tiers_kept && made.model == closed.model).then(|| closed.name.into());
        if let Some(instances) = self.instances.filter(|&count| count != 1) {
            let most = MOST_INSTANCES.min(MOST_USERS / made.users);
            keys::in_range(instances, 1..=most).map_err(|error| error.within("--instances"))?;
            made.instances = Some(instances);
            made.users *= instances;
            made.gpu_bytes *= instances;
            made.memory_bytes *= instances;
            made.allocations *= instances;
        }
        Ok(made)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use feedbench_plan::settings::from_param;

    fn with_params(params: &str) -> Result<Vec<Configuration>> {
        let settings = params.split_whitespace().map(|param| from_param(param).unwrap()).collect();
        Selection { settings, ..Selection::default() }.resolve()
    }

    #[test]
    fn bytes_per_token_equal_the_references() {
        for (model, bytes) in [
            ("llama3.1-8b", 131_072),
            ("mistral-7b", 131_072),
            ("llama3.1-70b-instruct", 327_680),
            ("tiny-1b", 24_576),
            ("llama2-7b", 524_288),
            ("qwen3-32b", 262_144),
            ("gpt-oss-120b", 73_728),
            ("gpt-oss-20b", 49_152),
            ("deepseek-v3", 70_272),
        ] {
            let made = Selection { model: Some(model.into()), ..Selection::default() }.resolve();
            assert_eq!(made.unwrap()[0].object_bytes(1), bytes, "{model}");
        }
    }

    #[test]
    fn the_default_is_all_three_options_and_a_change_to_what_tells_them_apart_gives_one() {
        let brief = |c: &Configuration| (c.users, c.memory_bytes / GIB, c.allocations);
        let all = with_params("rag.enabled=yes").unwrap();
        assert_eq!(
            all.iter().map(brief).collect::<Vec<_>>(),
            [(200, 0, 16), (100, 4, 16), (70, 0, 4)]
        );
        let one = with_params("cache.memory_size=2").unwrap();
        assert_eq!((one.len(), brief(&one[0]), one[0].name.as_deref()), (1, (200, 2, 16), None));
        assert_eq!(with_params("model.name=llama3.1-70b-instruct").unwrap()[0].option, 3);
    }

    #[test]
    fn a_model_of_ones_own_needs_its_shape() {
        assert!(with_params("model.name=mine").unwrap_err().to_string().contains("no preset"));
        let own = "model.name=mine model.num_layers=3 model.latent_dim=5 model.datatype=fp8";
        assert_eq!(with_params(own).unwrap()[0].object_bytes(2), 30);
    }
}
