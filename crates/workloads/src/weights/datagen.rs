//! `weights datasize` and `datagen`: a preset as safetensors shards, their index and a configuration.

use super::formats::safetensors;
use super::metric;
use super::model::{Heads, Model, Shard};
use super::plan::{Datagen, Datasize};
use super::presets::{self, Entry, Preset};
use feedbench_core::payload::Payload;
use feedbench_core::record::Metrics;
use feedbench_core::{Result, seed};
use feedbench_harness::Job;
use feedbench_harness::contents::{Contents, Framing};
use feedbench_harness::generating::{self, Files, OWN_FILES};
use feedbench_harness::owned::{
    DRAFT_SUFFIX, Expected, Kind, MANIFEST, Marker, OwnedFolder, Purpose, Recogniser,
};
use feedbench_harness::space::Need;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

pub const FOLDER: Kind = Kind::of::<Recipe>("model_weights");
pub const FOLDER_PREFIX: &str = "weights-";
pub const INDEX: &str = "model.safetensors.index.json";
pub const CONFIGURATION: &str = "config.json";

/// Training's datasets and checkpoints have folders of the model's bare name.
pub fn folder_of(model: &str) -> String {
    format!("{FOLDER_PREFIX}{model}")
}

/// All that it takes to make the files again. Markers and manifests store it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    #[serde(flatten)]
    pub size: Datasize,
    pub seed: u64,
}

/// Written last, so its presence says that the model is whole.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub recipe: Recipe,
}

fn bytes_of(entries: &[Entry]) -> u64 {
    entries.iter().map(Entry::bytes).sum()
}

/// The model that `datagen` writes into `folder`, without a look at any storage.
pub fn described(preset: &Preset, scale: f64, folder: &str) -> Model {
    let shard = |(name, entries): (String, Vec<Entry>)| {
        let (_, header) = safetensors::write(&entries);
        let name = Path::new(folder).join(name).display().to_string();
        Shard { name, file_bytes: header.bytes + bytes_of(&entries), header }
    };
    let heads = Heads { attention: preset.heads, kv: preset.kv_heads };
    Model {
        title: preset.name.into(),
        shards: preset.shards(scale).into_iter().map(shard).collect(),
        is_gguf: false,
        heads: Some((heads, format!("{}'s {CONFIGURATION}", preset.name))),
        scale: Some(scale),
    }
}

pub fn imagined(preset: &Preset, scale: f64) -> Model {
    described(preset, scale, &folder_of(preset.name))
}

pub struct Weights {
    recipe: Recipe,
    folder: String,
    /// Each one's name, its text or header, and the bytes of its tensors. The shards come first.
    files: Vec<(String, Vec<u8>, u64)>,
}

impl Weights {
    pub fn new(recipe: &Recipe, folder: &str) -> Result<Arc<Self>> {
        let preset = presets::find(&recipe.size.model)?;
        let shards = preset.shards(recipe.size.scale);
        let shard = |(name, entries): &(String, Vec<Entry>)| {
            (name.clone(), safetensors::write(entries).0, bytes_of(entries))
        };
        let mut files: Vec<_> = shards.iter().map(shard).collect();
        let total: u64 = files.iter().map(|file| file.2).sum();
        let places =
            shards.iter().flat_map(|(name, all)| all.iter().map(move |it| (&it.name, name)));
        let weight_map: BTreeMap<_, _> = places.collect();
        let index = json!({ "metadata": { "total_size": total }, "weight_map": weight_map });
        let heads =
            json!({ "num_attention_heads": preset.heads, "num_key_value_heads": preset.kv_heads });
        for (name, value) in [(INDEX, index), (CONFIGURATION, heads)] {
            files.push((name.into(), format!("{value:#}\n").into_bytes(), 0));
        }
        Ok(Arc::new(Self { recipe: recipe.clone(), folder: folder.into(), files }))
    }

    fn sizes(&self) -> impl Iterator<Item = u64> {
        self.files.iter().map(|(_, lead, bytes)| lead.len() as u64 + bytes)
    }
}

impl Files for Weights {
    fn title(&self) -> &str {
        &self.recipe.size.model
    }

    fn folder(&self) -> &str {
        &self.folder
    }

    fn marker(&self) -> Marker {
        FOLDER.marker(&self.recipe)
    }

    fn folders(&self) -> Vec<String> {
        Vec::new()
    }

    fn samples(&self) -> u64 {
        self.objects() - [INDEX, CONFIGURATION].len() as u64
    }

    fn objects(&self) -> u64 {
        self.files.len() as u64
    }

    fn name(&self, object: u64, out: &mut Vec<u8>) {
        *out = format!("{}/{}", self.folder, self.files[object as usize].0).into_bytes();
    }

    fn contents(&self, object: u64) -> Contents {
        let (_, lead, bytes) = &self.files[object as usize];
        let seed = seed::derive_from_text(self.recipe.seed, &folder_of(self.title()));
        Contents::new(
            Payload::new(seed, object),
            Framing { lead: lead.clone(), ..Framing::plain(*bytes) },
        )
    }

    fn need(&self) -> Need {
        Need { bytes: self.sizes().sum(), files: self.objects() + OWN_FILES }
    }

    fn most_file_bytes(&self) -> u64 {
        self.sizes().max().unwrap_or(1)
    }

    fn remedy(&self) -> &'static str {
        "shrink the model with --scale"
    }

    fn write_manifest(&self, folder: &OwnedFolder, _: u64) -> Result<()> {
        folder.write_note(MANIFEST, &Manifest { recipe: self.recipe.clone() })
    }
}

impl Purpose for Recipe {
    fn recogniser(&self, _: &Path, _: &mut Job) -> Result<Recogniser> {
        let weights = Weights::new(self, "")?;
        Ok(Box::new(move |name| match weights.files.iter().position(|file| file.0 == name) {
            Some(object) => Some(weights.contents(object as u64).into()),
            None => (name.trim_end_matches(DRAFT_SUFFIX) == MANIFEST).then_some(Expected::Note),
        }))
    }

    fn check(&self) -> Result<()> {
        Datasize::new(&self.size.model, Some(self.size.scale)).map(drop)
    }

    fn seals(&self) -> Vec<String> {
        vec![MANIFEST.into()]
    }

    fn conflict(&self) -> String {
        format!(
            "weights with other settings. To finish or mend them, give --seed {} --scale {}. For new ones,",
            self.seed, self.size.scale
        )
    }
}

pub fn datasize(plan: &Datasize, job: &mut Job) -> Result<()> {
    let model = imagined(presets::find(&plan.model)?, plan.scale);
    job.record.metrics = Metrics::default()
        .with(metric::BYTES, model.tensor_bytes())
        .with(metric::FILES, model.shards.len() as u64)
        .with(metric::TENSORS, model.tensors().count() as u64);
    Ok(())
}

pub fn run(plan: &Datagen, job: &mut Job) -> Result<()> {
    let recipe = Recipe { size: plan.size.clone(), seed: plan.seed };
    let files = Weights::new(&recipe, &folder_of(&plan.size.model))?;
    generating::generate(files, &plan.storage, None, job)
}
