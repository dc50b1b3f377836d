//! `vectordb datagen`: finds what an earlier one left, and has the rest made.

use super::dataset::{Dataset, FILES, Manifest};
use super::metric;
use super::milvus;
use super::own_files::expected_of;
use super::own_files::{FOLDER, Vectors};
use super::plan::{Datagen, Graph};
use super::recipe::Recipe;
use super::sizing::{build_memory, peak_bytes};
use super::stages::Stages;
use feedbench_core::clock::{self, Nanos};
use feedbench_core::record::{Metrics, Phase};
use feedbench_core::units::show_seconds;
use feedbench_core::{Error, Result};
use feedbench_harness::Job;
use feedbench_harness::owned::OwnedFolder;
use feedbench_harness::site::Site;
use feedbench_harness::space::{self, Need};
use feedbench_harness::volume::Volume;
use feedbench_vectors::build::NODES;
use std::path::Path;

/// With the builder's temporary ones.
const MOST_FILES: u64 = 256;

pub fn run(plan: &Datagen, job: &mut Job) -> Result<()> {
    let site = Site::open(&plan.place.storage, &plan.place.collection, job)?;
    generate(plan, &site, job).map(drop)
}

/// Records a stage that has ended.
pub(super) fn note_stage(name: &str, began: Nanos, job: &mut Job) {
    let seconds = clock::seconds(clock::now() - began);
    job.notice(format!("{name}: {}", show_seconds(seconds)));
    job.record.phases.push(Phase {
        kind: "datagen".into(),
        name: name.into(),
        counted: true,
        seconds,
        metrics: Metrics::default(),
    });
    job.save();
}

pub(super) fn generate(plan: &Datagen, site: &Site, job: &mut Job) -> Result<Dataset> {
    let path = site.root().expect("datagen has a folder").join(&plan.place.collection);
    let (recipe, graph) = resolve(plan, &path)?;
    let is_embedded = plan.place.milvus.is_none();
    let memory_bytes = if is_embedded {
        build_memory(plan.build_memory_bytes, &recipe.blueprint(graph))?
    } else {
        0
    };
    let collection = milvus::claim(plan, &recipe, site, job)?;
    let earlier = Earlier::find(&path, plan, &recipe, graph, job)?;

    let mut filesystem = site.filesystems()[0].clone();
    filesystem.mount.free_bytes =
        filesystem.mount.free_bytes.map(|free| free.saturating_add(earlier.bytes));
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
        let recipe = recipe.clone();
        let data = plan.data.clone();
        let threads = site.usable_cpus();
        super::watching::watch(job, site.io_timeout(), move |watch| {
            recipe.write(&data, None, threads, watch)
        })?;
    }
    let owned = match earlier.owned {
        Some(owned) => owned,
        None => OwnedFolder::create(&Volume::Mounted, &path, &FOLDER.marker(&Vectors {}), job)?,
    };
    if earlier.manifest.is_none() {
        owned.empty(job, true)?;
    }
    let manifest = earlier.manifest.unwrap_or(Manifest {
        recipe: recipe.clone(),
        graph: None,
        files: Default::default(),
    });
    let dataset =
        Dataset { folder: path, manifest, threads: site.usable_cpus(), verify: plan.verify };
    let mut stages = Stages::new(dataset, owned, site, job)?;
    let result = stages.make_data(plan, job).and_then(|()| match collection {
        Some(collection) => milvus::fill(collection, plan, &stages.dataset, site.io_timeout(), job),
        None => stages.make_index(graph, memory_bytes, job),
    });
    let files = &stages.dataset.manifest.files;
    job.record.metrics = Metrics::default()
        .with(metric::VECTORS, recipe.vectors)
        .with(metric::DIMENSION, recipe.dimension)
        .with(metric::FILES, files.len() as u64)
        .with(metric::BYTES, files.values().map(|seal| seal.bytes).sum::<u64>())
        .with(metric::BUILD_MEMORY_BYTES, is_embedded.then_some(memory_bytes));
    if files.is_empty() {
        // A user's file was refused, and there is nothing to resume.
        stages.owned.remove(job, false)?;
    }
    result.map(|()| stages.dataset)
}

/// What the user left out comes from the dataset in `folder`, if that has all that was asked for.
fn resolve(plan: &Datagen, folder: &Path) -> Result<(Recipe, Graph)> {
    let own = |file: &Path| {
        let name =
            file.canonicalize().ok()?.strip_prefix(folder.canonicalize().ok()?).ok()?.to_owned();
        Some(FILES.contains(&name.to_str()?))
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
    let asked = Recipe::of(&plan.data)?;
    let found = Manifest::read(folder).ok().flatten();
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
        job: &mut Job,
    ) -> Result<Self> {
        let Some(owned) = OwnedFolder::open(&Volume::Mounted, path, job)? else {
            return OwnedFolder::check_unused(&Volume::Mounted, path).map(|()| Self {
                owned: None,
                manifest: None,
                bytes: 0,
            });
        };
        if !owned.marker.is(&FOLDER) {
            return Err(Error::input(format!(
                "{} holds another of feedbench's datasets; give another --collection",
                path.display()
            )));
        }
        let manifest = Manifest::read(path)?;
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
        if manifest.as_ref().is_none_or(|found| found.recipe != *recipe) {
            // All files will be replaced, so none of them goes unless all can.
            for name in FILES {
                let seal = expected_of(path, name, manifest.as_ref(), job)?;
                owned.check_replaceable(name, super::own_files::sealed(seal))?;
            }
        }
        let sealed = manifest.iter().flat_map(|found| found.files.values());
        let bytes = sealed.map(|seal| seal.bytes).sum();
        Ok(Self {
            owned: Some(owned),
            manifest: manifest.filter(|found| found.recipe == *recipe),
            bytes,
        })
    }
}
