//! The embedded back end: DiskANN's index file, searched by our reactors.

use super::dataset::Dataset;
use super::engine::{Engine, Pass, Reads, Steps};
use super::searcher::{Searcher, Setting};
use crate::Session;
use crate::budget::Demand;
use crate::site::Site;
use feedbench_core::record::Metrics;
use feedbench_core::units::show_size;
use feedbench_core::{Error, Result, clock};
use feedbench_host::{memory, page_cache};
use feedbench_io::reactor::Reactors;
use feedbench_plan::vectordb::Run;
use feedbench_vectors::build::{BLOCK_BYTES, CODES, NODES, PIVOTS};
use feedbench_vectors::exam::{Exam, Sheet};
use feedbench_vectors::index::Index;
use feedbench_vectors::walk::Walk;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct Embedded {
    setting: Arc<Setting>,
    reactors: Reactors,
    concurrency: u64,
    /// The index through each mount.
    paths: Vec<PathBuf>,
    /// What it holds in memory, and what it reads from.
    pub metrics: Metrics,
}

impl Embedded {
    pub fn open(
        plan: &Run,
        dataset: &Dataset,
        site: &mut Site,
        session: &mut Session,
    ) -> Result<Self> {
        let recipe = &dataset.manifest.recipe;
        let blueprint = recipe.blueprint(dataset.manifest.graph.unwrap_or_default());
        let (graph, is_dataless) = (blueprint.graph, site.root().is_none());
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
        if let Some(available) = memory::available_bytes().filter(|&available| available < needed) {
            let [needed, available] = [needed, available].map(|bytes| show_size(bytes as f64));
            return Err(Error::input(format!(
                "the search would hold {needed}, and {available} of memory is available; lower --cache-nodes or --concurrency"
            )));
        }
        let (checked, cached_nodes) = (dataset.clone(), plan.cached_nodes);
        let (index, cache, image) = session.watch(site.io_timeout(), move |watch| {
            checked.require(&[PIVOTS, CODES, NODES], watch)?;
            watch.begin("loading the compressed vectors", 0);
            let index = Index::open(&checked.folder, checked.manifest.recipe.vectors, watch)?;
            watch.begin("filling the node cache", 0);
            let (cache, image) = (
                index.cache(cached_nodes, watch)?,
                is_dataless.then(|| index.cache(u64::MAX, watch)),
            );
            Ok((index, cache, image.transpose()?))
        })?;
        let name = format!("{}/{NODES}", plan.place.collection);
        site.check_reading(Path::new(&name), session)?;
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
            .with("index_bytes", file_bytes)
            .with("compressed_bytes", blueprint.codes_bytes())
            .with("node_cache_bytes", cache.bytes());
        let paths = site.roots().iter().map(|root| root.join(&name)).collect();
        let (prefix, beam_width) = (site.prefix(), plan.beam_width as usize);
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
            setting,
            reactors: site.reactors(&demand, session)?,
            concurrency: plan.concurrency,
            paths,
            metrics,
        })
    }
}

impl Engine for Embedded {
    fn run(&mut self, stage: String, exam: &Arc<Exam>, session: &mut Session) -> Result<Pass> {
        // Buffered reads then at least start cold. What they find later shows in the evidence.
        self.paths.iter().for_each(|path| drop(page_cache::evict(path)));
        let searcher = |share: std::ops::Range<u64>| {
            Searcher::new(self.setting.clone(), exam.clone(), share.count())
        };
        let searchers = self.reactors.share_out(0..self.concurrency).map(searcher).collect();
        let driven = session.drive(stage, &mut self.reactors, searchers, |_, seconds| {
            exam.fraction(clock::from_seconds(seconds))
        });
        driven.result?;
        let (mut sheet, mut steps, tally) =
            (Sheet::default(), Steps::default(), &driven.effort.tally);
        for searcher in &driven.tasks {
            sheet.merge(&searcher.sheet);
            steps.add(searcher.steps);
        }
        session.note_delay("latency_p99_seconds", sheet.latency.percentile_seconds(99.0));
        let (sheet, steps) = session.agree((sheet, steps), |all, more| {
            all.0.merge(&more.0);
            all.1.add(more.1);
        })?;
        let reads = Reads { count: tally.read.count(), bytes: tally.totals.read_bytes };
        Ok(Pass { sheet, effort: driven.effort, reads: Some(reads), steps: Some(steps) })
    }
}
