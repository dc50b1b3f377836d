//! All that it takes to make any file of a dataset again. Markers and manifests store it.

use super::formats;
use super::naming::Naming;
use super::plan::{Dataset, Format};
use feedbench_core::payload::Payload;
use feedbench_core::{Error, Result, seed};
use feedbench_harness::Job;
use feedbench_harness::contents::{Contents, Framing};
use feedbench_harness::owned::{self, Expected, Kind, MANIFEST, OwnedFolder, Purpose, Recogniser};
use feedbench_harness::volume::Volume;
use serde::{Deserialize, Serialize};
use std::path::Path;

pub const FOLDER: Kind = Kind::of::<Recipe>("training_dataset");
/// Sizing a larger dataset file by file would take more than a moment.
const MOST_FILES_SIZED: u64 = 100_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub model: String,
    pub seed: u64,
    pub dataset: Dataset,
}

/// Written last, so its presence says that the dataset is whole.
#[derive(Serialize, Deserialize)]
struct Manifest {
    recipe: Recipe,
    /// Of the sample files.
    bytes: u64,
}

/// A language model's bare name is the folder of its checkpoints.
pub fn folder_of(model: &str) -> String {
    if model.starts_with("llama3-") { format!("dataset-{model}") } else { model.into() }
}

impl Recipe {
    pub fn new(dataset: &Dataset, seed: u64, model: &str) -> Self {
        Self { model: model.into(), seed, dataset: dataset.clone() }
    }

    /// Each model has its own bytes, so that two datasets on one storage share no block.
    fn model_seed(&self) -> u64 {
        seed::derive_from_text(self.seed, &self.model)
    }

    /// A sample is a rectangle of bytes, with each side drawn from a normal distribution.
    fn sides(&self, index: u64) -> [u64; 2] {
        let root = self.dataset.record_bytes.sqrt();
        let spread = self.dataset.record_stdev_bytes / (2.0 * root);
        if spread == 0.0 {
            return [(root as u64).max(1); 2];
        }
        let draws = seed::normal_pair(seed::derive(!self.model_seed(), index));
        <[f64; 2]>::from(draws).map(|draw| ((root.floor() + spread * draw) as u64).max(1))
    }

    fn framing(&self, index: u64) -> Framing {
        let sides = self.sides(index);
        let samples = self.dataset.samples_per_file;
        match self.dataset.format {
            Format::Npz => formats::npz(sides, samples),
            Format::Tfrecord => formats::tfrecord(sides[0] * sides[1], samples),
            Format::Npy => formats::npy(sides, samples),
            Format::Hdf5 => formats::hdf5(sides, samples),
            Format::Parquet => {
                let row_bytes = self.dataset.record_bytes.round() as u64;
                formats::parquet(row_bytes, samples, self.dataset.samples_per_piece())
            }
            Format::Webdataset if self.dataset.record_stdev_bytes == 0.0 => {
                formats::shard(index, samples, self.dataset.record_bytes.round() as u64)
            }
            Format::Webdataset => formats::shard(index, samples, sides[0] * sides[1]),
            Format::Tokens => {
                Framing::plain(self.dataset.tokens_per_file() * self.dataset.token_bytes)
            }
            Format::Png => formats::png(sides),
            Format::Jpeg if self.dataset.real_jpeg => formats::jpeg(sides),
            Format::Jpeg | Format::Files => Framing::plain(sides[0] * sides[1]),
        }
    }

    pub fn file_bytes(&self, index: u64) -> u64 {
        self.framing(index).file_bytes()
    }

    /// The size of every file, if they are all alike.
    pub fn common_file_bytes(&self) -> Option<u64> {
        (self.dataset.record_stdev_bytes == 0.0).then(|| self.file_bytes(0))
    }

    /// Of the sample files. Beyond 100,000 files of different sizes it is an estimate.
    pub fn total_bytes(&self) -> u64 {
        let files = self.dataset.files;
        let sized =
            if self.common_file_bytes().is_some() { 1 } else { files.min(MOST_FILES_SIZED) };
        let bytes: u128 = (0..sized).map(|index| u128::from(self.file_bytes(index))).sum();
        u64::try_from(bytes * u128::from(files) / u128::from(sized)).unwrap_or(u64::MAX)
    }

    pub fn contents(&self, index: u64) -> Contents {
        Contents::new(Payload::new(self.model_seed(), index), self.framing(index))
    }

    pub fn has_indexes(&self) -> bool {
        self.has_index_folder()
            || self.dataset.format == Format::Tokens && self.dataset.document_tokens > 0
    }

    fn has_index_folder(&self) -> bool {
        self.dataset.format == Format::Tfrecord
    }

    pub fn index_contents(&self, index: u64) -> Contents {
        let Dataset { token_bytes, document_tokens, .. } = self.dataset;
        let framing = match self.dataset.format {
            Format::Tokens => {
                formats::token_index(self.dataset.tokens_per_file(), token_bytes, document_tokens)
            }
            _ => formats::index_of(&self.framing(index)),
        };
        Contents::new(Payload::new(0, 0), framing)
    }

    /// The folders of the dataset, each after its parent.
    pub fn folders(&self) -> Vec<String> {
        let fixed = ["train", "valid", "index", "index/train"];
        let fixed =
            fixed.into_iter().take(if self.has_index_folder() { 4 } else { 2 }).map(String::from);
        fixed.chain(Naming::samples(&self.dataset, "").subfolders()).collect()
    }

    /// The recipe of the whole dataset in `folder`, if there is one.
    pub fn from_manifest(volume: &Volume, folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(MANIFEST);
        let Some(Manifest { recipe, .. }) = owned::read_note(volume, &path)? else {
            return Ok(None);
        };
        let checked = recipe.check();
        checked.map_err(|error| error.within(format!("{} is damaged", path.display())))?;
        Ok(Some(recipe))
    }

    pub fn write_manifest(&self, folder: &OwnedFolder, bytes: u64) -> Result<()> {
        folder.write_note(MANIFEST, &Manifest { recipe: self.clone(), bytes })
    }
}

impl Purpose for Recipe {
    fn recogniser(&self, _: &Path, _: &mut Job) -> Result<Recogniser> {
        let samples = Naming::samples(&self.dataset, "");
        let indexes = self.has_indexes().then(|| Naming::indexes(&self.dataset, ""));
        let recipe = self.clone();
        Ok(Box::new(move |name| {
            let index_in =
                |naming: &Naming| naming.index_of(name).filter(|&it| it < recipe.dataset.files);
            match name {
                "train" | "valid" => Some(Expected::Folder),
                "index" | "index/train" if recipe.has_index_folder() => Some(Expected::Folder),
                _ if samples.is_subfolder(name) => Some(Expected::Folder),
                _ if name.trim_end_matches(owned::DRAFT_SUFFIX) == MANIFEST => Some(Expected::Note),
                _ => match index_in(&samples) {
                    Some(index) => Some(recipe.contents(index).into()),
                    None => Some(recipe.index_contents(index_in(indexes.as_ref()?)?).into()),
                },
            }
        }))
    }

    fn check(&self) -> Result<()> {
        // Its counts and sizes would pass unchecked.
        if self.dataset.format == Format::Files {
            return Err(Error::input("no dataset is generated in the format 'files'"));
        }
        if self.dataset.is_own || self.dataset.row_groups > 0 {
            return Err(Error::input("it describes a user's own files, which are never generated"));
        }
        self.dataset.check()
    }

    fn seals(&self) -> Vec<String> {
        vec![MANIFEST.into()]
    }

    fn conflict(&self) -> String {
        format!(
            "a dataset with other settings. To finish or mend it, give --seed {} --params {}. For a new one,",
            self.seed,
            self.dataset.as_params()
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::training::plan::Selection;
    use feedbench_core::stats;

    fn preset(model: &str, accelerator: &str) -> Recipe {
        Recipe::new(&Selection::of(model, accelerator).resolve().unwrap().dataset, 123, model)
    }

    #[test]
    fn sizes_follow_the_references_distribution() {
        assert_eq!(preset("retinanet", "b200").common_file_bytes(), Some(322_624));
        assert_eq!(preset("resnet50", "h100").sides(9), [338, 338]);
        for (model, mean, stdev) in [("unet3d", 12_107.0, 2822.2), ("cosmoflow", 1681.0, 21.2)] {
            let recipe = preset(model, "h100");
            let sides: Vec<f64> =
                (0..50_000).flat_map(|i| recipe.sides(i)).map(|s| s as f64).collect();
            // Truncation takes half a unit off the mean.
            assert!((stats::mean(&sides).unwrap() - (mean - 0.5)).abs() < stdev / 100.0);
            assert!((stats::stdev(&sides).unwrap() / stdev - 1.0).abs() < 0.01);
        }
    }
}
