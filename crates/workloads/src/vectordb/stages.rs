//! The stages of `vectordb datagen`. Each that is not yet done writes drafts, enters their seals in
//! the manifest, and then moves them into the dataset's folder.

use super::datagen::note_stage;
use super::dataset::{Dataset, FILES, MANIFEST, QUERIES, TRUTH};
use super::own_files::{DRAFTS, expected_of, is_draft_name};
use super::plan::{Datagen, Graph};
use feedbench_core::clock::{self, Nanos};
use feedbench_core::units::MIB;
use feedbench_core::{Error, Result};
use feedbench_harness::Job;
use feedbench_harness::owned::{self, OwnedFolder};
use feedbench_harness::probe::Abilities;
use feedbench_harness::site::Site;
use feedbench_harness::volume::Volume;
use feedbench_io::Operation;
use feedbench_vectors::build::{self, CODES, LINKS, NODES, PIVOTS, VECTORS};
use feedbench_vectors::seal::Seal;
use feedbench_vectors::truth::Truth;
use feedbench_vectors::{Watch, Workspace, codes};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use tempfile::TempDir;

const COPY_BYTES: u64 = 8 * MIB;

pub struct Stages {
    pub dataset: Dataset,
    pub owned: OwnedFolder,
    workspace: Workspace,
    /// Holds the drafts where the storage cannot overwrite, which the builder needs.
    _elsewhere: Option<TempDir>,
    io_timeout: Nanos,
}

/// Renames the draft, or copies it from start to end where it cannot be renamed.
fn move_into_place(draft: &Path, path: &Path, watch: &Watch) -> Result<()> {
    let failed = |error| Operation::Write.error(path.display(), &error);
    match watch.blocking(|| fs::rename(draft, path)) {
        Err(error) if owned::is_unsupported(&error) => {}
        renamed => return renamed.map_err(failed),
    }
    let from = File::open(draft).map_err(|error| Operation::Open.error(draft.display(), &error))?;
    let mut to = watch.blocking(|| File::create_new(path)).map_err(failed)?;
    while watch.blocking(|| io::copy(&mut (&from).take(COPY_BYTES), &mut to)).map_err(failed)? > 0 {
        watch.check()?;
    }
    watch.blocking(|| to.sync_all()).map_err(|error| Operation::Sync.error(path.display(), &error))
}

impl Stages {
    pub fn new(dataset: Dataset, owned: OwnedFolder, site: &Site, job: &mut Job) -> Result<Self> {
        let mut workspace =
            Workspace { finished: dataset.folder.clone(), drafts: dataset.folder.join(DRAFTS) };
        let mut elsewhere = None;
        if site.is_fuse() && !Abilities::of(&owned.path)?.overwrites {
            let folder = tempfile::Builder::new().prefix("feedbench-build-").tempdir();
            let folder = folder.map_err(|error| Error::cannot("make a folder in TMPDIR", error))?;
            workspace.drafts = folder.path().join(DRAFTS);
            job.notice(format!(
                "The storage cannot overwrite a file, so each is built in {} (TMPDIR) and copied",
                folder.path().display()
            ));
            elsewhere = Some(folder);
        }
        let io_timeout = site.io_timeout();
        Ok(Self { dataset, owned, workspace, _elsewhere: elsewhere, io_timeout })
    }

    fn save_manifest(&self) -> Result<()> {
        self.owned.write_note(MANIFEST, &self.dataset.manifest)
    }

    /// Whether all these files are whole. One that no longer is, is named.
    fn has_whole(&self, names: &'static [&'static str], job: &mut Job) -> Result<bool> {
        if !names.iter().all(|name| self.dataset.manifest.has(name)) {
            return Ok(false);
        }
        // All later stages are made from the vectors, so those are always read whole.
        let verify = self.dataset.verify || names.contains(&VECTORS);
        let dataset = Dataset { verify, ..self.dataset.clone() };
        let fault = super::watching::watch(job, self.io_timeout, move |watch| {
            names.iter().find_map(|name| dataset.fault_of(name, watch).transpose()).transpose()
        })?;
        Ok(fault.map(|fault| job.notice(format!("{fault}, so it must be made again"))).is_none())
    }

    /// Makes files and enters them in the manifest.
    fn make(
        &mut self,
        stage: &str,
        names: &'static [&'static str],
        job: &mut Job,
        work: impl FnOnce(&Dataset, &Workspace, &Arc<Watch>) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        self.discard(names, job)?;
        self.remove_drafts()?;
        Volume::Mounted.make_folder(&self.workspace.drafts)?;
        let began = clock::now();
        let dataset = self.dataset.clone();
        let workspace = self.workspace.clone();
        let seals = super::watching::watch(job, self.io_timeout, move |watch| {
            work(&dataset, &workspace, watch)?;
            let seal = |name: &&str| {
                let path = workspace.drafts.join(name);
                watch.begin(format!("sealing {name}"), 0);
                let synced = watch.blocking(|| File::open(&path)?.sync_all());
                synced.map_err(|error| Operation::Sync.error(path.display(), &error))?;
                Ok((name.to_string(), Seal::of(&path, dataset.threads, watch)?))
            };
            names.iter().map(seal).collect::<Result<Vec<_>>>()
        })?;
        // A stage can take hours, in which somebody may have put a file under one of its names.
        self.discard(names, job)?;
        // The seals come first, so that no file lies in the folder that cannot be shown to be ours.
        self.dataset.manifest.files.extend(seals);
        self.save_manifest()?;
        let Workspace { finished, drafts } = self.workspace.clone();
        super::watching::watch(job, self.io_timeout, move |watch| {
            names.iter().try_for_each(|name| {
                watch.begin(format!("storing {name}"), 0);
                move_into_place(&drafts.join(name), &finished.join(name), watch)
            })
        })?;
        self.remove_drafts()?;
        Volume::Mounted.sync_folder(&self.dataset.folder)?;
        note_stage(stage, began, job);
        Ok(())
    }

    pub fn make_data(&mut self, plan: &Datagen, job: &mut Job) -> Result<()> {
        const DATA: &[&str] = &[VECTORS, QUERIES];
        if !self.has_whole(DATA, job)? {
            if self.dataset.manifest.recipe.imported_from.is_some()
                && plan.data.vector_file.is_none()
            {
                return Err(Error::input("the vectors must be imported again; give --vector-file"));
            }
            // Whatever was made from vectors that went bad may be bad too.
            self.discard(&FILES, job)?;
            let data = plan.data.clone();
            self.make("vectors", DATA, job, move |dataset, workspace, watch| {
                dataset.manifest.recipe.write(
                    &data,
                    Some(&workspace.drafts),
                    dataset.threads,
                    watch,
                )
            })?;
        }
        if !self.has_whole(&[TRUTH], job)? {
            self.make("ground truth", &[TRUTH], job, |dataset, workspace, watch| {
                watch.begin("finding the ground truth", 0);
                let truth = Truth::compute(
                    &dataset.vectors()?,
                    &dataset.queries(watch)?,
                    dataset.threads,
                    watch,
                )?;
                watch.blocking(|| truth.save(&workspace.drafts.join(TRUTH)))
            })?;
        }
        Ok(())
    }

    pub fn make_index(&mut self, graph: Graph, memory_bytes: u64, job: &mut Job) -> Result<()> {
        let built = self.dataset.manifest.graph;
        let same_codes = built.is_some_and(|built| built.code_bytes == graph.code_bytes);
        let same_links =
            built.is_some_and(|built| Graph { code_bytes: graph.code_bytes, ..built } == graph);
        let outdated =
            [(PIVOTS, same_codes), (CODES, same_codes), (LINKS, same_links), (NODES, same_links)];
        let outdated: Vec<&str> =
            outdated.into_iter().filter(|file| !file.1).map(|file| file.0).collect();
        self.discard(&outdated, job)?;
        self.dataset.manifest.graph = Some(graph);
        self.save_manifest()?;
        let recipe = &self.dataset.manifest.recipe;
        let blueprint = recipe.blueprint(graph);
        let seed = recipe.seed;
        if !self.has_whole(&[PIVOTS, CODES], job)? {
            self.make("compression", &[PIVOTS, CODES], job, move |dataset, workspace, watch| {
                let code_bytes = graph.code_bytes_for(blueprint.dimension);
                codes::write(workspace, code_bytes, seed, dataset.threads, watch)
            })?;
        }
        if !self.has_whole(&[NODES], job)? {
            self.discard(&[NODES], job)?;
            if !self.has_whole(&[LINKS], job)? {
                self.make("graph", &[LINKS], job, move |dataset, workspace, watch| {
                    blueprint.link(workspace, memory_bytes, seed, dataset.threads, watch)
                })?;
            }
            self.make("layout", &[NODES], job, |_, workspace, watch| {
                build::lay_out(workspace, watch)
            })?;
        }
        self.discard(&[LINKS], job)?;
        self.remove_drafts()
    }

    /// Takes files off the storage, and then out of the manifest. If one is not feedbench's, all stay.
    fn discard(&mut self, names: &[&str], job: &mut Job) -> Result<()> {
        let Dataset { folder, manifest, .. } = &self.dataset;
        let mut found = Vec::new();
        for name in names {
            let seal = expected_of(folder, name, Some(manifest), job)?;
            if self.owned.check_replaceable(name, super::own_files::sealed(seal))? {
                found.push(folder.join(name));
            }
        }
        found.iter().try_for_each(|path| Volume::Mounted.remove_file(path))?;
        let sealed = &mut self.dataset.manifest.files;
        let was_listed = names.iter().filter_map(|name| sealed.remove(*name)).count() > 0;
        if was_listed { self.save_manifest() } else { Ok(()) }
    }

    fn remove_drafts(&self) -> Result<()> {
        let drafts = &self.workspace.drafts;
        if drafts.is_symlink() {
            return Err(owned::in_the_way(drafts.display()));
        }
        let names: Vec<String> = Volume::Mounted.names_in(drafts).collect::<Result<_>>()?;
        for name in names.iter().filter(|name| is_draft_name(name)) {
            Volume::Mounted.remove_file(&drafts.join(name))?;
        }
        Volume::Mounted.remove_folder(drafts);
        Ok(())
    }
}
