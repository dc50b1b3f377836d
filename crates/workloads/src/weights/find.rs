//! Works out which model the data directory holds, and reads its headers. It writes nothing.

use super::datagen::{self, CONFIGURATION, FOLDER_PREFIX, INDEX, Manifest};
use super::formats;
use super::model::{Heads, Model, Shard};
use super::presets;
use feedbench_core::suggest::shell_word;
use feedbench_core::units::{MIB, show_size};
use feedbench_core::{Error, Result};
use feedbench_harness::Job;
use feedbench_harness::owned::{self, Lock, MANIFEST};
use feedbench_harness::volume::Volume;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use std::collections::{BTreeSet, HashMap};
use std::path::{Component, Path, PathBuf};

/// DeepSeek-V3's index has 8.5 MiB.
const MOST_JSON_BYTES: u64 = 64 * MIB;
const MOST_SHARDS: usize = 10_000;
/// A folder that has more entries is taken for something else than a model's.
const MOST_ENTRIES: usize = 100_000;
const SAFETENSORS: &str = ".safetensors";
const GGUF: &str = ".gguf";
const CACHE_PREFIX: &str = "models--";
const MODELS_NAMED: usize = 4;

pub fn is_file_of_weights(name: &str) -> bool {
    name.ends_with(SAFETENSORS) || name.ends_with(GGUF)
}

#[derive(Deserialize)]
struct Index {
    weight_map: HashMap<String, String>,
}

#[derive(Deserialize)]
struct Configuration {
    #[serde(alias = "n_head", alias = "n_heads")]
    num_attention_heads: Option<u64>,
    num_key_value_heads: Option<u64>,
    text_config: Option<Box<Configuration>>,
}

/// Sorts numbers within names by their value, as the servers do.
fn natural_key(name: &str) -> Vec<(bool, usize, Vec<u8>)> {
    let parts = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let key = |part: &[u8]| {
        let is_text = !part[0].is_ascii_digit();
        let kept: Vec<u8> = part.iter().copied().skip_while(|&byte| byte == b'0').collect();
        (is_text, if is_text { 0 } else { kept.len() }, kept)
    };
    parts.map(key).collect()
}

/// All the files of a model that is split like `name-00002-of-00003.gguf`, or else this one.
fn siblings(name: &str) -> Vec<String> {
    numbered_from(1, name)
}

fn numbered_from(first: usize, name: &str) -> Vec<String> {
    let split = || {
        let (start, end) = name.rsplit_once("-of-")?;
        let (stem, number) = start.rsplit_once('-')?;
        let count: usize = end.split_once('.')?.0.parse().ok().filter(|&it| it <= MOST_SHARDS)?;
        let width = number.parse::<usize>().ok().map(|_| number.len())?;
        Some((first..=count.max(1)).map(|at| format!("{stem}-{at:0width$}-of-{end}")).collect())
    };
    split().unwrap_or_else(|| vec![name.into()])
}

pub struct Finder<'a> {
    pub volume: Volume,
    pub root: &'a Path,
}

impl Finder<'_> {
    fn json<T: DeserializeOwned>(&self, name: &Path) -> Result<Option<T>> {
        let path = self.root.join(name);
        let parse = |text: Vec<u8>| {
            formats::refuse_pointer(&text)?;
            if text.len() as u64 > MOST_JSON_BYTES {
                let limit = show_size(MOST_JSON_BYTES as f64);
                return Err(Error::input(format!("it is over the limit of {limit}")));
            }
            serde_json::from_slice(&text)
                .map_err(|error| Error::input(format!("it is damaged: {error}")))
        };
        let Some(size) = self.volume.size(&path)? else { return Ok(None) };
        let text = self.volume.read_start(&path, size.min(MOST_JSON_BYTES) as usize + 1)?;
        text.map(parse).transpose().map_err(|error| error.within(path.display().to_string()))
    }

    fn names_in(&self, folder: &Path) -> Result<Vec<String>> {
        let path = self.root.join(folder);
        let mut names =
            self.volume.names_in(&path).take(MOST_ENTRIES).collect::<Result<Vec<_>>>()?;
        names.retain(|name| !name.starts_with('.'));
        names.sort_by_cached_key(|name| natural_key(name));
        Ok(names)
    }

    fn choose(&self, folder: &Path, choices: &[&String]) -> Error {
        let named: Vec<String> = (choices.iter().take(MODELS_NAMED))
            .map(|name| match name.strip_prefix(CACHE_PREFIX) {
                Some(name) => name.replacen("--", "/", 1),
                None => folder
                    .join(name.strip_prefix(FOLDER_PREFIX).unwrap_or(name))
                    .display()
                    .to_string(),
            })
            .collect();
        let more = if choices.len() > MODELS_NAMED { " and more" } else { "" };
        Error::input(format!(
            "{} holds several models: {}{more}; choose one with --model",
            self.root.join(folder).display(),
            named.join(", ")
        ))
    }

    /// The folder or the file that `--model` names.
    fn named(&self, model: &str) -> Result<PathBuf> {
        if !Path::new(model).components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(Error::input(
                "--model names what lies under --data-dir; give a path as --data-dir",
            ));
        }
        let preset = presets::find(model).ok().map(|preset| preset.name);
        let cached = format!("{CACHE_PREFIX}{}", model.replace('/', "--"));
        let generated = preset.map(datagen::folder_of);
        for name in generated.iter().chain(&[cached.clone(), format!("hub/{cached}"), model.into()])
        {
            let path = self.root.join(name);
            if self.volume.has_folder(&path)?
                || is_file_of_weights(name) && self.volume.has_file(&path)?
            {
                return Ok(name.into());
            }
        }
        let is_within_cached = self.root.iter().any(|part| part == cached.as_str());
        if is_within_cached || generated.is_some_and(|name| self.root.ends_with(name)) {
            return Ok(PathBuf::new());
        }
        let place = self.root.display();
        Err(Error::input(match preset {
            Some(name) => format!(
                "{place} holds no {name}; write it with `feedbench weights datagen --model {name} --data-dir {}`",
                shell_word(&place.to_string())
            ),
            None => format!("{place} holds no folder, file or cached model called {model}"),
        }))
    }

    /// Goes down to the folder that has the files, and returns that with its entries.
    fn descend(&self, mut folder: PathBuf) -> Result<(PathBuf, Vec<String>)> {
        /// From a cache's root: `hub`, the model, `snapshots` and the revision.
        const MOST_LEVELS: usize = 4;
        for _ in 0..=MOST_LEVELS {
            let names = self.names_in(&folder)?;
            let has = |wanted: &str| names.iter().any(|name| name == wanted);
            let is_generated =
                owned::read_marker(&self.volume, &self.root.join(&folder))?.is_some();
            if is_generated || has(INDEX) || names.iter().any(|name| is_file_of_weights(name)) {
                return Ok((folder, names));
            }
            let main = self.volume.read_start(&self.root.join(&folder).join("refs/main"), 64)?;
            let main = main.map(|text| String::from_utf8_lossy(&text).trim().to_string());
            if let Some(revision) = main.filter(|text| text.chars().all(|c| c.is_ascii_hexdigit()))
            {
                folder.extend(["snapshots", &revision]);
                continue;
            }
            let leads_on = |name: &&String| {
                [FOLDER_PREFIX, CACHE_PREFIX].iter().any(|prefix| name.starts_with(prefix))
                    || ["hub", "snapshots"].contains(&name.as_str())
                    || folder.ends_with("snapshots")
            };
            match names.iter().filter(leads_on).collect::<Vec<_>>()[..] {
                [] => break,
                [only] => folder.push(only),
                ref several => return Err(self.choose(&folder, several)),
            }
        }
        Err(Error::input(format!(
            "{} holds no {SAFETENSORS} or {GGUF} file; give a model's folder, name one in it with \
             --model, or write one with `feedbench weights datagen`",
            self.root.join(folder).display()
        )))
    }

    /// The names of a folder's shards, in the order in which they are loaded.
    fn shards_among(&self, folder: &Path, names: &[String]) -> Result<Vec<String>> {
        let ending = |end: &'static str| names.iter().filter(move |name| name.ends_with(end));
        let index = ending(".safetensors.index.json").min_by_key(|name| *name != INDEX);
        let index = index.map(|name| folder.join(name));
        if let Some(path) = index {
            let shown = self.root.join(&path).display().to_string();
            let index: Index = self.json(&path)?.ok_or_else(|| missing(&shown))?;
            let mut shards = Vec::from_iter(BTreeSet::from_iter(index.weight_map.into_values()));
            let stays = |name: &String| {
                Path::new(name).components().all(|it| matches!(it, Component::Normal(_)))
            };
            if shards.is_empty()
                || !shards.iter().all(|name| stays(name) && name.ends_with(SAFETENSORS))
            {
                return Err(Error::input(format!(
                    "{shown} must name {SAFETENSORS} files within its folder"
                )));
            }
            shards.sort_by_cached_key(|name| natural_key(name));
            return Ok(shards);
        }
        let all: Vec<String> = ending(SAFETENSORS).cloned().collect();
        if let Some(first) = all.first() {
            // Without an index, only their names tell that one is missing. Some are numbered from 0.
            let absent = siblings(first).into_iter().filter(|name| !all.contains(name));
            return Ok(all.iter().cloned().chain(absent).collect());
        }
        // A projector for images lies beside its model, and is not one itself.
        let mut models: Vec<&String> =
            ending(GGUF).filter(|name| !name.starts_with("mmproj")).collect();
        models.dedup_by_key(|name| siblings(name));
        match models[..] {
            [only] => Ok(siblings(only)),
            [] => Err(Error::input(format!(
                "{} holds no model's weights",
                self.root.join(folder).display()
            ))),
            _ => Err(self.choose(folder, &models)),
        }
    }

    /// The shards of the model that has this file. Those of gpt-oss are numbered from 0.
    fn shards_beside(&self, folder: &Path, name: &str) -> Result<Vec<String>> {
        let from_zero = numbered_from(0, name);
        let path = self.root.join(folder).join(&from_zero[0]);
        let has_zero = from_zero[0] == name || self.volume.has_file(&path)?;
        Ok(if has_zero { from_zero } else { siblings(name) })
    }

    fn shard(&self, name: String) -> Result<Shard> {
        let path = self.root.join(&name);
        let shown = path.display().to_string();
        let file_bytes = self.volume.size(&path)?.ok_or_else(|| missing(&shown))?;
        let read = |bytes| self.volume.read_range(&path, bytes);
        let header = formats::header(name.ends_with(GGUF), file_bytes, &read);
        Ok(Shard { name, file_bytes, header: header.map_err(|error| error.within(shown))? })
    }

    fn heads(&self, folder: &Path, job: &Job) -> Result<Option<(Heads, String)>> {
        let path = folder.join(CONFIGURATION);
        let mut found = match self.json::<Configuration>(&path) {
            Ok(Some(found)) => found,
            // Python writes `Infinity`, which is not JSON, and the load does not need this file.
            Err(error) if error.kind == feedbench_core::ErrorKind::Input => {
                job.notice(format!("--tensor-parallel is not held against the heads: {error}"));
                return Ok(None);
            }
            other => return other.map(|_| None),
        };
        let of_text = found.text_config.take().filter(|it| it.num_attention_heads.is_some());
        let found = of_text.map_or(found, |of_text| *of_text);
        let attention = found.num_attention_heads.filter(|&heads| heads > 0);
        let kv = found.num_key_value_heads.filter(|&heads| heads > 0);
        let heads = attention.map(|attention| Heads { attention, kv: kv.unwrap_or(attention) });
        Ok(heads.zip(Some(self.root.join(path).display().to_string())))
    }

    /// The lock keeps `clean` and `datagen` away from a model that feedbench wrote.
    pub fn find(
        &self,
        model: Option<&str>,
        needs_heads: bool,
        job: &mut Job,
    ) -> Result<(Model, Lock)> {
        job.begin_stage("reading the model's headers");
        let named = model.map(|model| self.named(model)).transpose()?.unwrap_or_default();
        let file = named.file_name().and_then(|it| it.to_str()).filter(|it| is_file_of_weights(it));
        let (folder, names) = match file {
            Some(_) => (named.parent().map(Path::to_path_buf).unwrap_or_default(), Vec::new()),
            None => self.descend(named.clone())?,
        };
        let path = self.root.join(&folder);
        let lock = Lock::for_reading(&self.volume, &path, job)?;
        let marked = owned::read_purpose::<datagen::Recipe>(&self.volume, &path, &datagen::FOLDER)?;
        if marked.is_some()
            && owned::read_note::<Manifest>(&self.volume, &path.join(MANIFEST))?.is_none()
        {
            return Err(Error::input(format!(
                "{} is not whole; repeat its `weights datagen` to finish it",
                path.display()
            )));
        }
        let names = match file {
            Some(name) => self.shards_beside(&folder, name)?,
            None => self.shards_among(&folder, &names)?,
        };
        if names.len() > MOST_SHARDS {
            return Err(Error::input(format!("{} has over {MOST_SHARDS} shards", path.display())));
        }
        let is_gguf = names[0].ends_with(GGUF);
        let names = names.iter().map(|name| folder.join(name).display().to_string());
        let shard = |(place, name)| Ok((place, self.shard(name)));
        let mut shards = job.in_parallel(names.enumerate().collect(), shard)?;
        shards.sort_by_key(|(place, _)| *place);
        let shards = shards.into_iter().map(|(_, shard)| shard).collect::<Result<Vec<_>>>()?;
        let own_name = title_of(&path);
        let model = Model {
            title: marked
                .as_ref()
                .map(|it| it.size.model.clone())
                .or(model.map(String::from))
                .unwrap_or(own_name),
            heads: if needs_heads && !is_gguf { self.heads(&folder, job)? } else { None },
            scale: marked.map(|recipe| recipe.size.scale),
            shards,
            is_gguf,
        };
        if model.tensor_bytes() == 0 {
            return Err(Error::input(format!(
                "{} holds no tensors",
                self.root.join(&model.shards[0].name).display()
            )));
        }
        Ok((model, lock))
    }
}

fn missing(file: &str) -> Error {
    Error::input(format!(
        "{file} is missing, or is a link to nothing; fetch or generate the model again"
    ))
}

/// A cached model goes by its name on the hub, and any other by its folder's.
fn title_of(folder: &Path) -> String {
    let folder = std::path::absolute(folder).unwrap_or(folder.into());
    let mut names = folder.iter().rev().map(|name| name.to_string_lossy());
    let cached = names
        .clone()
        .find_map(|name| Some(name.strip_prefix(CACHE_PREFIX)?.replacen("--", "/", 1)));
    cached.or(names.next().map(String::from)).unwrap_or_default()
}
