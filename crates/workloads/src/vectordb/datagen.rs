//! `vectordb datagen`: each stage that is not yet done, with the manifest updated after it.

use super::dataset::{
    Dataset, MANIFEST, Manifest, QUERIES, TRUTH, is_dataset_file, is_part_of_a_graph,
};
use super::milvus;
use super::recipe::Recipe;
use super::sizing::{build_memory, peak_bytes};
use crate::Session;
use crate::owned::{OwnedFolder, Purpose};
use crate::site::Site;
use crate::space::{self, Need};
use crate::volume::Volume;
use feedbench_core::clock::{self, Nanos};
use feedbench_core::record::{Metrics, Phase};
use feedbench_core::units::show_seconds;
use feedbench_core::{Error, Result};
use feedbench_io::Operation;
use feedbench_plan::vectordb::{Datagen, Graph};
use feedbench_vectors::build::{self, CODES, LINKS, NODES, PIVOTS, VECTORS};
use feedbench_vectors::seal::Seal;
use feedbench_vectors::truth::Truth;
use feedbench_vectors::{Watch, codes};
use std::path::Path;
use std::sync::Arc;

/// With the builder's temporary ones.
const MOST_FILES: u64 = 256;

pub fn run(plan: &Datagen, session: &mut Session) -> Result<()> {
    let site = Site::open(&plan.place.storage, &plan.place.collection, session)?;
    generate(plan, &site, session).map(drop)
}

/// Records a stage that has ended.
pub(super) fn note_stage(name: &str, began: Nanos, session: &mut Session) {
    let seconds = clock::seconds(clock::now() - began);
    session.notice(format!("{name}: {}", show_seconds(seconds)));
    session.record.phases.push(Phase {
        kind: "datagen".into(),
        name: name.into(),
        counted: true,
        seconds,
        metrics: Metrics::default(),
    });
    session.save();
}

pub(super) fn generate(plan: &Datagen, site: &Site, session: &mut Session) -> Result<Dataset> {
    let path = site.root().expect("datagen has a folder").join(&plan.place.collection);
    let (recipe, graph) = resolve(plan, &path)?;
    let is_embedded = plan.place.milvus.is_none();
    let memory_bytes = if is_embedded {
        build_memory(plan.build_memory_bytes, &recipe.blueprint(graph))?
    } else {
        0
    };
    let collection = milvus::claim(plan, &recipe, site, session)?;
    let earlier = Earlier::find(&path, plan, &recipe, graph, session)?;

    let mut filesystem = site.filesystems()[0].clone();
    filesystem.mount.free_bytes = filesystem.mount.free_bytes.map(|free| free + earlier.bytes);
    let has_index = earlier
        .manifest
        .as_ref()
        .is_some_and(|found| found.has(NODES) && found.graph == Some(graph));
    let index = is_embedded.then_some((graph, memory_bytes));
    let bytes = if has_index { 0 } else { peak_bytes(&recipe, index) };
    space::check(
        &filesystem,
        Need { bytes, files: if has_index { 0 } else { MOST_FILES } },
        "give a smaller --num-vectors",
    )?;

    if earlier.owned.is_some() && earlier.manifest.is_none() && plan.data.vector_file.is_some() {
        // A flaw in the user's file must not cost the dataset that is there.
        let (recipe, data, threads) = (recipe.clone(), plan.data.clone(), site.usable_cpus());
        session.watch(site.io_timeout(), move |watch| recipe.write(&data, None, threads, watch))?;
    }
    let owned = match earlier.owned {
        Some(owned) => owned,
        None => OwnedFolder::create(&Volume::Mounted, &path, Purpose::Vectors)?,
    };
    if earlier.manifest.is_none() {
        owned.empty(session, true)?;
    }
    let manifest = earlier.manifest.unwrap_or(Manifest {
        recipe: recipe.clone(),
        graph: None,
        files: Default::default(),
    });
    let dataset =
        Dataset { folder: path, manifest, threads: site.usable_cpus(), verify: plan.verify };
    let mut stages = Stages { dataset, owned, io_timeout: site.io_timeout() };
    let result = stages.make_data(plan, session).and_then(|()| match collection {
        Some(collection) => {
            milvus::fill(collection, plan, &stages.dataset, stages.io_timeout, session)
        }
        None => stages.make_index(graph, memory_bytes, session),
    });
    let files = &stages.dataset.manifest.files;
    session.record.metrics = Metrics::default()
        .with("vectors", recipe.vectors)
        .with("dimension", recipe.dimension)
        .with("files", files.len() as u64)
        .with("bytes", files.values().map(|seal| seal.bytes).sum::<u64>())
        .with("build_memory_bytes", is_embedded.then_some(memory_bytes));
    if files.is_empty() {
        // A user's file was refused, and there is nothing to resume.
        stages.owned.remove(session, false)?;
    }
    result.map(|()| stages.dataset)
}

/// What the user left out comes from the dataset in `folder`, if that has all that was asked for.
fn resolve(plan: &Datagen, folder: &Path) -> Result<(Recipe, Graph)> {
    let own = |file: &Path| {
        Some(is_dataset_file(
            file.canonicalize().ok()?.strip_prefix(folder.canonicalize().ok()?).ok()?,
        ))
    };
    if let Some(file) = plan
        .data
        .vector_file
        .iter()
        .chain(&plan.data.query_file)
        .find(|file| own(file) == Some(true))
    {
        return Err(Error::input(format!(
            "{} is part of the dataset that it would replace; give another --collection",
            file.display()
        )));
    }
    let (asked, found) = (Recipe::of(&plan.data)?, Manifest::read(folder).ok().flatten());
    let suits = |found: &Manifest| {
        found.recipe == asked || plan.data.vector_file.is_none() && found.recipe.suits(&plan.data)
    };
    let (recipe, built) =
        found.filter(suits).map_or((asked.clone(), None), |found| (found.recipe, found.graph));
    let graph = plan.graph.over(built.unwrap_or_default());
    let code_bytes = Some(graph.code_bytes_for(recipe.dimension));
    Ok((recipe, Graph { code_bytes, ..graph }))
}

/// What an earlier datagen left.
struct Earlier {
    owned: Option<OwnedFolder>,
    /// `None` if nothing can be kept.
    manifest: Option<Manifest>,
    bytes: u64,
}

impl Earlier {
    fn find(
        path: &Path,
        plan: &Datagen,
        recipe: &Recipe,
        graph: Graph,
        session: &mut Session,
    ) -> Result<Self> {
        let Some(owned) = OwnedFolder::open(&Volume::Mounted, path)? else {
            return OwnedFolder::check_unused(&Volume::Mounted, path).map(|()| Self {
                owned: None,
                manifest: None,
                bytes: 0,
            });
        };
        if owned.purpose != Purpose::Vectors {
            return Err(Error::input(format!(
                "{} holds another of feedbench's datasets; give another --collection",
                path.display()
            )));
        }
        let manifest =
            Manifest::read(path).or_else(|error| if plan.force { Ok(None) } else { Err(error) })?;
        let difference = manifest.as_ref().and_then(|found| match found.graph {
            _ if found.recipe != *recipe && found.recipe.describe() == recipe.describe() => {
                Some("vectors from a file of another size or time".into())
            }
            _ if found.recipe != *recipe => Some(found.recipe.describe()),
            Some(built) if built != graph && plan.place.milvus.is_none() => Some(format!(
                "an index with --max-degree {} --build-list {} --pq-bytes {}",
                built.degree,
                built.build_list,
                built.code_bytes_for(recipe.dimension)
            )),
            _ => None,
        });
        if let Some(difference) = difference.filter(|_| !plan.force) {
            return Err(Error::input(format!(
                "{} holds {difference}, which is not what was asked for now; give --force to replace it, or another --collection",
                path.display()
            )));
        }
        let bytes = owned.survey(session)?.bytes;
        Ok(Self {
            owned: Some(owned),
            manifest: manifest.filter(|found| found.recipe == *recipe),
            bytes,
        })
    }
}

struct Stages {
    dataset: Dataset,
    owned: OwnedFolder,
    io_timeout: Nanos,
}

impl Stages {
    fn save_manifest(&self) -> Result<()> {
        self.owned.write_note(MANIFEST, &self.dataset.manifest)
    }

    /// Whether all these files are whole. One that no longer is, is named.
    fn has_whole(&self, names: &'static [&'static str], session: &mut Session) -> Result<bool> {
        if !names.iter().all(|name| self.dataset.manifest.has(name)) {
            return Ok(false);
        }
        // All later stages are made from the vectors, so those are always read whole.
        let verify = self.dataset.verify || names.contains(&VECTORS);
        let dataset = Dataset { verify, ..self.dataset.clone() };
        let fault = session.watch(self.io_timeout, move |watch| {
            names.iter().find_map(|name| dataset.fault_of(name, watch).transpose()).transpose()
        })?;
        Ok(fault.map(|fault| session.notice(format!("{fault}, so it is made again"))).is_none())
    }

    /// Makes files and enters them in the manifest.
    fn make(
        &mut self,
        stage: &str,
        names: &'static [&'static str],
        session: &mut Session,
        work: impl FnOnce(&Dataset, &Arc<Watch>) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        // First, so that a kill cannot leave a half-written file that the manifest vouches for.
        if names.iter().filter_map(|name| self.dataset.manifest.files.remove(*name)).count() > 0 {
            self.save_manifest()?;
        }
        let (dataset, began) = (self.dataset.clone(), clock::now());
        let seals = session.watch(self.io_timeout, move |watch| {
            work(&dataset, watch)?;
            let seal = |name: &&str| {
                let path = dataset.folder.join(name);
                watch.begin(format!("sealing {name}"), 0);
                let synced = watch.blocking(|| std::fs::File::open(&path)?.sync_all());
                synced.map_err(|error| Operation::Sync.error(path.display(), &error))?;
                Ok((name.to_string(), Seal::of(&path, dataset.threads, watch)?))
            };
            names.iter().map(seal).collect::<Result<Vec<_>>>()
        })?;
        self.dataset.manifest.files.extend(seals);
        self.save_manifest()?;
        note_stage(stage, began, session);
        Ok(())
    }

    fn make_data(&mut self, plan: &Datagen, session: &mut Session) -> Result<()> {
        const DATA: &[&str] = &[VECTORS, QUERIES];
        if !self.has_whole(DATA, session)? {
            if self.dataset.manifest.recipe.imported_from.is_some()
                && plan.data.vector_file.is_none()
            {
                return Err(Error::input("the vectors must be imported again; give --vector-file"));
            }
            // Whatever was made from vectors that went bad may be bad too.
            if !std::mem::take(&mut self.dataset.manifest.files).is_empty() {
                self.save_manifest()?;
            }
            let data = plan.data.clone();
            self.make("vectors", DATA, session, move |dataset, watch| {
                dataset.manifest.recipe.write(&data, Some(&dataset.folder), dataset.threads, watch)
            })?;
        }
        if !self.has_whole(&[TRUTH], session)? {
            self.make("ground truth", &[TRUTH], session, |dataset, watch| {
                watch.begin("finding the ground truth", 0);
                let truth = Truth::compute(
                    &dataset.vectors()?,
                    &dataset.queries(watch)?,
                    dataset.threads,
                    watch,
                )?;
                watch.blocking(|| truth.save(&dataset.folder.join(TRUTH)))
            })?;
        }
        Ok(())
    }

    fn make_index(&mut self, graph: Graph, memory_bytes: u64, session: &mut Session) -> Result<()> {
        let built = self.dataset.manifest.graph.replace(graph);
        let same_codes = built.is_some_and(|built| built.code_bytes == graph.code_bytes);
        let same_links =
            built.is_some_and(|built| Graph { code_bytes: graph.code_bytes, ..built } == graph);
        self.forget(|name| match name {
            PIVOTS | CODES => !same_codes,
            LINKS | NODES => !same_links,
            _ => is_part_of_a_graph(name),
        })?;
        let recipe = &self.dataset.manifest.recipe;
        let (blueprint, seed) = (recipe.blueprint(graph), recipe.seed);
        if !self.has_whole(&[PIVOTS, CODES], session)? {
            self.make("compression", &[PIVOTS, CODES], session, move |dataset, watch| {
                let code_bytes = graph.code_bytes_for(blueprint.dimension);
                codes::write(&dataset.folder, code_bytes, seed, dataset.threads, watch)
            })?;
        }
        if !self.has_whole(&[NODES], session)? {
            if !self.has_whole(&[LINKS], session)? {
                self.forget(|name| name == NODES)?;
                self.make("graph", &[LINKS], session, move |dataset, watch| {
                    blueprint.link(&dataset.folder, memory_bytes, seed, dataset.threads, watch)
                })?;
            }
            self.make("layout", &[NODES], session, |dataset, watch| {
                build::lay_out(&dataset.folder, watch)
            })?;
        }
        self.forget(|name| name == LINKS || is_part_of_a_graph(name))
    }

    /// Takes files out of the manifest, and then off the storage.
    fn forget(&mut self, is_doomed: impl Fn(&str) -> bool) -> Result<()> {
        self.dataset.manifest.files.retain(|name, _| !is_doomed(name));
        self.save_manifest()?;
        let folder = &self.dataset.folder;
        let entries = std::fs::read_dir(folder)
            .map_err(|error| Operation::Open.error(folder.display(), &error))?;
        for entry in
            entries.flatten().filter(|entry| is_doomed(&entry.file_name().to_string_lossy()))
        {
            std::fs::remove_file(entry.path())
                .map_err(|error| Operation::Delete.error(entry.path().display(), &error))?;
        }
        let _ = Volume::Mounted.sync_folder(folder);
        Ok(())
    }
}
