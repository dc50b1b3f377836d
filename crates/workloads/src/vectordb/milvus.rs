//! The Milvus back end: a collection that feedbench labels as its own, filled from a dataset.

use super::datagen::note_stage;
use super::dataset::Dataset;
use super::engine::{Engine, Pass, Reads};
use super::metric;
use super::plan::{Datagen, IndexType, Milvus, Place, Run};
use super::recipe::Recipe;
use feedbench_core::clock::{self, Nanos};
use feedbench_core::record::Code;
use feedbench_core::units::show_count;
use feedbench_core::{Error, Result};
use feedbench_harness::Job;
use feedbench_harness::measure::Measurement;
use feedbench_harness::signs::Stopwatch;
use feedbench_harness::site::Site;
use feedbench_host::traffic::Device;
use feedbench_io::reactor::Tally;
use feedbench_milvus::{Collection, Description, Server, Step};
use feedbench_vectors::build::VECTORS;
use feedbench_vectors::query_run::QueryRun;
use std::sync::Arc;
use std::time::Duration;

/// A collection's label starts with this if we made it. Stored collections depend on it.
const OURS: &str = "feedbench format 1: ";

fn label_of(dataset: &Dataset) -> String {
    let checksum = dataset.manifest.files[VECTORS].checksum;
    format!("{OURS}vectors {checksum:x}, {}; ", dataset.manifest.recipe.metric.name())
}

type Work = Box<dyn FnOnce(&Step) -> Result<()> + Send>;
type Found = (Arc<Collection>, Option<Description>);

fn find(
    server: &Milvus,
    place: &Place,
    recipe: &Recipe,
    site: &Site,
    job: &mut Job,
) -> Result<Found> {
    let server = server.clone();
    let name = place.collection.clone();
    let metric = recipe.metric;
    let patience = Duration::from_nanos(site.io_timeout());
    let threads = site.usable_cpus();
    let (collection, found) = super::watching::watch(job, site.io_timeout(), move |watch| {
        watch.begin("connecting to Milvus", 0);
        let collection =
            Collection { server: Server::connect(&server, patience, threads)?, name, metric };
        let found = collection.step("describing the collection", watch).describe()?;
        Ok((Arc::new(collection), found))
    })?;
    if found.as_ref().is_some_and(|found| !found.label.starts_with(OURS)) {
        return Err(Error::input(format!(
            "Milvus has a collection '{}' that feedbench did not make, so it will not touch it; give another --collection",
            place.collection
        )));
    }
    Ok((collection, found))
}

/// The end of a label.
fn build_of(plan: &Datagen, recipe: &Recipe) -> String {
    let graph = plan.graph.over(Default::default());
    let shards = plan.shards_for(recipe.vectors);
    format!(
        "{}, degree {}, list {}, shards {shards}",
        plan.index_type.name(),
        graph.degree,
        graph.build_list
    )
}

/// Milvus 2.5 and older put their own settings in place of DISKANN's. A later 2.x stopped that.
fn warn_of_overrides(collection: &Collection, kind: IndexType, job: &mut Job) {
    let version = &collection.server.version;
    if kind == IndexType::Diskann && version.trim_start_matches('v').starts_with("2.") {
        let message = format!(
            "Milvus {version} may build DISKANN with the degree and list of its milvus.yaml, 56 and 100 \
             by default, in place of those asked for. Versions up to 2.5 do so; set common.DiskIndex in milvus.yaml."
        );
        job.warn(Code::ServerOverrides, message);
    }
}

fn made_otherwise(name: &str, label: &str) -> Error {
    Error::input(format!(
        "the collection '{name}' was made with different settings ({label}); give --force to replace it, or another --collection"
    ))
}

/// Makes sure, before any long work, that the server answers and the name can be used.
pub fn claim(
    plan: &Datagen,
    recipe: &Recipe,
    site: &Site,
    job: &mut Job,
) -> Result<Option<Arc<Collection>>> {
    let Some(server) = &plan.place.milvus else { return Ok(None) };
    let (collection, found) = find(server, &plan.place, recipe, site, job)?;
    match found.filter(|found| !plan.force && !found.label.ends_with(&build_of(plan, recipe))) {
        Some(found) => Err(made_otherwise(&collection.name, &found.label)),
        None => Ok(Some(collection)),
    }
}

fn step<T: Send + 'static>(
    collection: &Arc<Collection>,
    name: &'static str,
    (io_timeout, job): (Nanos, &mut Job),
    work: impl FnOnce(&Step) -> Result<T> + Send + 'static,
) -> Result<T> {
    let collection = collection.clone();
    super::watching::watch(job, io_timeout, move |watch| work(&collection.step(name, watch)))
}

pub fn fill(
    collection: Arc<Collection>,
    plan: &Datagen,
    dataset: &Dataset,
    io_timeout: Nanos,
    job: &mut Job,
) -> Result<()> {
    let recipe = &dataset.manifest.recipe;
    let kind = plan.index_type;
    let graph = plan.graph.over(Default::default());
    let dimension = recipe.dimension;
    let shards = plan.shards_for(recipe.vectors);
    let label = label_of(dataset) + &build_of(plan, recipe);
    warn_of_overrides(&collection, kind, job);
    // Afresh, since hours may have passed.
    let found =
        step(&collection, "describing the collection", (io_timeout, job), |step| step.describe())?;
    if let Some(found) = found
        .as_ref()
        .filter(|found| found.label != label && !(plan.force && found.label.starts_with(OURS)))
    {
        return Err(made_otherwise(&collection.name, &found.label));
    }
    let kept = found.as_ref().filter(|found| found.label == label && found.rows == recipe.vectors);
    let is_filled = kept.is_some();
    let is_indexed = kept.is_some_and(|kept| kept.index_type.is_some());
    let exists = found.is_some();
    let mut stage = |name: &'static str, work: Work| {
        let began = clock::now();
        step(&collection, name, (io_timeout, job), work).map(|()| note_stage(name, began, job))
    };
    if !is_filled {
        let vectors = dataset.vectors()?;
        stage(
            "inserting",
            Box::new(move |step| {
                if exists {
                    step.drop_collection()?;
                }
                step.create(&label, dimension, shards).and_then(|()| step.insert(&vectors))
            }),
        )?;
    }
    stage("flushing", Box::new(|step| step.flush()))?;
    stage(
        "indexing",
        Box::new(move |step| {
            if !is_indexed {
                step.create_index(kind, graph)?;
            }
            step.await_index()
        }),
    )?;
    stage("compacting", Box::new(|step| step.compact()))?;
    stage("loading", Box::new(|step| step.load()))
}

pub struct Remote {
    collection: Arc<Collection>,
    pub index_type: IndexType,
    clients: u64,
    batch_size: usize,
    device: Option<Device>,
    io_timeout: Nanos,
}

impl Remote {
    pub fn open(
        plan: &Run,
        server: &Milvus,
        dataset: &Dataset,
        site: &Site,
        job: &mut Job,
    ) -> Result<Self> {
        let device = plan.device.as_deref().map(Device::named).transpose()?;
        let recipe = &dataset.manifest.recipe;
        let io_timeout = site.io_timeout();
        let (collection, found) = find(server, &plan.place, recipe, site, job)?;
        let problem = match found {
            None => "does not exist".into(),
            Some(found) if !found.label.starts_with(&label_of(dataset)) => {
                format!(
                    "holds other data than the ground truth in {} is for",
                    dataset.folder.display()
                )
            }
            Some(found) if found.rows != recipe.vectors => {
                format!(
                    "has {} of its {} vectors",
                    show_count(found.rows),
                    show_count(recipe.vectors)
                )
            }
            Some(Description { index_type: None, .. }) => "has no index".into(),
            Some(Description { index_type: Some(index_type), .. }) => {
                warn_of_overrides(&collection, index_type, job);
                step(&collection, "indexing", (io_timeout, job), |step| step.await_index())?;
                step(&collection, "loading", (io_timeout, job), |step| step.load())?;
                return Ok(Self {
                    collection,
                    index_type,
                    clients: plan.concurrency,
                    batch_size: plan.batch_size.unwrap_or(1) as usize,
                    device,
                    io_timeout,
                });
            }
        };
        Err(Error::input(format!(
            "the collection '{}' {problem}; run `vectordb datagen --milvus`",
            collection.name
        )))
    }

    pub fn version(&self) -> &str {
        &self.collection.server.version
    }
}

impl Engine for Remote {
    fn run(
        &mut self,
        stage: String,
        query_run: &Arc<QueryRun>,
        measurement: &mut Measurement,
        job: &mut Job,
    ) -> Result<Pass> {
        let collection = self.collection.clone();
        let kind = self.index_type;
        let clients = self.clients;
        let batch_size = self.batch_size;
        let asked = query_run.clone();
        job.barrier()?;
        let device = self.device.clone();
        let began = clock::now();
        let stopwatch = Stopwatch::start(job);
        let fraction = || Some(query_run.fraction(clock::now() - began));
        let (query_stats, reads) =
            super::watching::watch_by(job, self.io_timeout, fraction, move |watch| {
                watch.begin(stage, 0);
                let counted = || device.as_ref()?.reads();
                let before = counted();
                let query_stats = collection.search(kind, &asked, clients, batch_size, watch)?;
                let since = |(now, before): ([u64; 2], [u64; 2])| Reads {
                    count: now[0].saturating_sub(before[0]),
                    bytes: now[1].saturating_sub(before[1]),
                };
                Ok((query_stats, counted().zip(before).map(since)))
            })?;
        let effort = stopwatch.stop(Tally { span: query_stats.span, ..Tally::default() }, None);
        job.note_delay(metric::LATENCY_P99_SECONDS, query_stats.latency.percentile_seconds(99.0));
        let (query_stats, effort, reads) =
            job.try_all_reduce((query_stats, effort, reads), |all, more| {
                all.0.merge(&more.0);
                all.1.add_beside(&more.1);
                all.2 = (all.2.zip(more.2))
                    .map(|(a, b)| Reads { count: a.count + b.count, bytes: a.bytes + b.bytes });
            })?;
        measurement.add(&effort);
        Ok(Pass { query_stats, effort, reads, steps: None })
    }
}
