//! The embedded back end: DiskANN's index file, searched by our reactors.

use super::dataset::Dataset;
use super::engine::{Engine, Pass, Reads, Steps};
use super::metric;
use super::plan::Run;
use super::recipe::Recipe;
use super::searcher::{Searcher, Setting};
use feedbench_core::record::Metrics;
use feedbench_core::seed::Permutation;
use feedbench_core::units::show_size;
use feedbench_core::{Error, Result, clock};
use feedbench_harness::Job;
use feedbench_harness::budget::Demand;
use feedbench_harness::diagnosis::FileRig;
use feedbench_harness::measure::Measurement;
use feedbench_harness::site::Site;
use feedbench_host::page_cache;
use feedbench_io::reactor::Reactors;
use feedbench_vectors::build::{BLOCK_BYTES, CODES, NODES, PIVOTS};
use feedbench_vectors::files::normalize;
use feedbench_vectors::index::Index;
use feedbench_vectors::query_run::{MakeQuery, QueryRun, QueryStats};
use feedbench_vectors::synthetic::Generator;
use feedbench_vectors::walk::Walk;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct Embedded {
    setting: Arc<Setting>,
    reactors: Reactors,
    concurrency: u64,
    request_bytes: u64,
    query_maker: Option<MakeQuery>,
    /// The index through each mount.
    paths: Vec<PathBuf>,
    /// What it holds in memory, and what it reads from.
    pub metrics: Metrics,
}

impl Embedded {
    pub fn open(plan: &Run, dataset: &Dataset, site: &mut Site, job: &mut Job) -> Result<Self> {
        let recipe = &dataset.manifest.recipe;
        let blueprint = recipe.blueprint(dataset.manifest.graph.unwrap_or_default());
        let graph = blueprint.graph;
        let is_dataless = site.root().is_none();
        let held_nodes =
            plan.cached_nodes.min(recipe.vectors) + if is_dataless { recipe.vectors } else { 0 };
        let walk_bytes = Walk::bytes(
            graph.code_bytes_for(recipe.dimension),
            graph.degree,
            plan.lists[plan.lists.len() - 1],
        );
        let needed = blueprint.codes_bytes()
            + held_nodes * blueprint.node_bytes()
            + plan.concurrency * walk_bytes;
        if let Some(available) =
            job.share.available_memory().filter(|&available| available < needed)
        {
            let [needed, available] = [needed, available].map(|bytes| show_size(bytes as f64));
            return Err(Error::input(format!(
                "the search would hold {needed}, and {available} of memory is available; lower --cache-nodes or --concurrency"
            )));
        }
        let checked = dataset.clone();
        let cached_nodes = plan.cached_nodes;
        let (index, cache, image) = super::watching::watch(job, site.io_timeout(), move |watch| {
            checked.require(&[PIVOTS, CODES, NODES], watch)?;
            watch.begin("loading the compressed vectors", 0);
            let index = Index::open(&checked.folder, checked.manifest.recipe.vectors, watch)?;
            watch.begin("filling the node cache", 0);
            let cache = index.cache(cached_nodes, watch)?;
            let image = is_dataless.then(|| index.cache(u64::MAX, watch));
            Ok((index, cache, image.transpose()?))
        })?;
        let name = format!("{}/{NODES}", plan.place.collection);
        site.check_reading(Path::new(&name), job)?;
        site.holds_generated_data = true;
        site.leave_eviction_to_the_workload();
        let block_bytes = BLOCK_BYTES.max(site.alignment() as u64);
        let demand = Demand {
            actors: plan.concurrency,
            requests_per_actor: plan.beam_width,
            least_per_actor: plan.beam_width,
            buffer_bytes: (index.node_bytes as u64 + block_bytes - BLOCK_BYTES)
                .next_multiple_of(block_bytes) as usize,
        };
        let file_bytes = dataset.manifest.files[NODES].bytes;
        let metrics = Metrics::default()
            .with(metric::INDEX_BYTES, file_bytes)
            .with(metric::COMPRESSED_BYTES, blueprint.codes_bytes())
            .with(metric::NODE_CACHE_BYTES, cache.bytes());
        let paths = site.roots().iter().map(|root| root.join(&name)).collect();
        let prefix = site.prefix();
        let beam_width = plan.beam_width as usize;
        let setting = Arc::new(Setting {
            index,
            cache,
            image,
            name,
            prefix,
            file_bytes,
            block_bytes,
            beam_width,
        });
        Ok(Self {
            request_bytes: demand.buffer_bytes as u64,
            query_maker: (!plan.repeat_queries).then(|| query_maker(recipe, setting.clone())),
            setting,
            reactors: site.reactors(&demand, job)?,
            concurrency: plan.concurrency,
            paths,
            metrics,
        })
    }
}

/// New queries are drawn as the dataset's own were. For a user's vectors, each lies near one of them.
fn query_maker(recipe: &Recipe, setting: Arc<Setting>) -> MakeQuery {
    let metric = recipe.metric;
    if let Some(distribution) = recipe.distribution {
        let generator = Generator::new(distribution, recipe.dimension as usize, recipe.seed);
        return Arc::new(move |number, out| {
            generator.query(number, out);
            normalize(out, metric);
        });
    }
    let vectors = recipe.vectors;
    let order = Permutation::new(vectors, recipe.seed);
    Arc::new(move |number, out| setting.index.approximate(order.at(number % vectors) as u32, out))
}

impl Engine for Embedded {
    fn query_maker(&self) -> Option<MakeQuery> {
        self.query_maker.clone()
    }

    fn into_rig(self: Box<Self>, site: &Site) -> Option<FileRig> {
        let index = vec![(self.setting.name.clone(), self.setting.file_bytes)];
        Some(FileRig::reading(site, Arc::new(index), self.request_bytes, true))
    }

    fn run(
        &mut self,
        stage: String,
        query_run: &Arc<QueryRun>,
        measurement: &mut Measurement,
        job: &mut Job,
    ) -> Result<Pass> {
        // Buffered reads then at least start cold. What they find later shows in the evidence.
        self.paths.iter().for_each(|path| drop(page_cache::evict(path)));
        let searcher = |share: std::ops::Range<u64>| {
            Searcher::new(self.setting.clone(), query_run.clone(), share.count())
        };
        let searchers = self.reactors.share_out(0..self.concurrency).map(searcher).collect();
        let fraction = |_, seconds| query_run.fraction(clock::from_seconds(seconds));
        let driven = measurement.drive(stage, &mut self.reactors, searchers, fraction, job);
        driven.result?;
        let mut query_stats = QueryStats::default();
        let mut steps = Steps::default();
        let tally = &driven.effort.tally;
        for searcher in &driven.tasks {
            query_stats.merge(&searcher.query_stats);
            steps.add(searcher.steps);
        }
        job.note_delay(metric::LATENCY_P99_SECONDS, query_stats.latency.percentile_seconds(99.0));
        let (query_stats, steps) = job.try_all_reduce((query_stats, steps), |all, more| {
            all.0.merge(&more.0);
            all.1.add(more.1);
        })?;
        let reads = Reads { count: tally.read.count(), bytes: tally.totals.read_bytes };
        Ok(Pass { query_stats, effort: driven.effort, reads: Some(reads), steps: Some(steps) })
    }
}
