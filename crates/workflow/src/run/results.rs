//! Where a command of feedbench's saves its result on a target, and how that comes back.

use super::{Runner, watcher};
use crate::output::ARTIFACTS;
use crate::plan::Invocation;
use crate::transport::Target;
use feedbench_core::{Result, seed};
use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

const POINTS: &str = "points.jsonl";
/// Results come back after Ctrl-C or a time-out too, if that takes no longer.
const LAST_FETCH: Duration = Duration::from_secs(30);

impl Runner<'_> {
    /// Where on the target a command saves its result, and the name of its folder there.
    pub(super) fn result_place(
        &mut self,
        step: usize,
        invocation: &Invocation,
    ) -> Result<(String, String)> {
        let watch = watcher(self.caller, self.deadline);
        let own = &mut self.state.steps[step];
        own.results_begun += 1;
        let name = if own.results_begun == 1 {
            own.id.clone()
        } else {
            format!("{}-{}", own.id, own.results_begun)
        };
        let is_shared = invocation.results_dir.is_some() || invocation.collection.is_some();
        let name = invocation.folder_name.clone().unwrap_or(if is_shared {
            format!("{}-{name}", self.state.id)
        } else {
            name
        });
        let target = self.target(step)?;
        let cache = (!target.is_here()).then(|| target.cache(&watch)).transpose()?;
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let folder = match (&invocation.results_dir, &invocation.collection, cache) {
            (Some(folder), ..) => folder.clone(),
            (_, Some(collection), None) => text(collection),
            (_, Some(collection), Some(cache)) => {
                let folder = format!(
                    "{}/{:016x}",
                    self.own_folder(&cache),
                    seed::derive_from_text(0, &text(collection))
                );
                self.send_points(step, collection, &folder).map(|()| folder)?
            }
            (.., None) => text(&self.folder.path.join(ARTIFACTS).join("results")),
            (.., Some(cache)) => self.own_folder(&cache) + "/results",
        };
        Ok((folder, name))
    }

    /// So that a sweep on a target takes over just what the initiator's folder has.
    fn send_points(&mut self, step: usize, collection: &Path, there: &str) -> Result<()> {
        let watch = watcher(self.caller, self.deadline);
        for sweep in collection.read_dir().into_iter().flatten().flatten() {
            if let Ok((len, file)) = File::open(sweep.path().join(POINTS))
                .and_then(|file| Ok((file.metadata()?.len(), file)))
            {
                self.target(step)?.write(
                    &format!("{there}/{}/{POINTS}", sweep.file_name().display()),
                    (file, len),
                    &watch,
                )?;
            }
        }
        Ok(())
    }

    pub(super) fn fetch(
        &mut self,
        step: usize,
        there: &str,
        collection: Option<&Path>,
    ) -> Result<()> {
        let caller = self.caller;
        let began = Instant::now();
        let strictly = watcher(caller, self.deadline);
        let watch = || if began.elapsed() > LAST_FETCH { strictly() } else { Ok(()) };
        let stem = format!("{ARTIFACTS}/results/{}", there.rsplit('/').next().unwrap_or_default());
        let target = self.targets.reach(&self.plan.steps[step].transport, &watch)?;
        let is_there = Path::new(there) == self.folder.path.join(&stem);
        let mut name = stem.clone();
        if !(target.is_here() && is_there) {
            let mut names =
                std::iter::once(name).chain((2..).map(|number| format!("{stem}-{number}")));
            name = names.find(|name| !self.folder.path.join(name).exists()).unwrap_or_default();
            target.get(there, &self.folder.path.join(&name), &watch)?;
        }
        let here = self.folder.path.join(&name);
        let is_remote = !target.is_here();
        self.state.steps[step].results.extend(here.is_dir().then_some(name));
        match collection.filter(|_| is_remote) {
            Some(collection) => Target::default().get(
                &here.to_string_lossy(),
                &collection.join(here.file_name().unwrap_or_default()),
                &watch,
            ),
            None => Ok(()),
        }
    }
}
