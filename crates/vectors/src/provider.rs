//! DiskANN's storage provider. Its builder has no hooks, so its file accesses are used to report
//! progress, to cancel it and to skip its stages.

use crate::{Watch, Workspace, files};
use feedbench_core::{Error, Result};
use feedbench_diskann::{CODES, Folder, NODES, PIVOTS, Provider, Stream, VECTORS};
use feedbench_io::Operation;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// The builder always quantizes first. We have done that, so it gets a few numbers instead, in
/// files whose names start with this.
pub const PLACEHOLDER: &str = "index_mem.index_tempFiles_decoy_";

const TRAINING: u8 = 0;
const COMPRESSING: u8 = 1;
const LINKING: u8 = 2;
/// The builder has asked to lay the index out, so the graph is whole.
const LINKED: u8 = 3;
const PASS_THROUGH: u8 = 4;

struct State {
    workspace: Workspace,
    /// The names that stand for finished files. All others stand for drafts.
    inputs: &'static [&'static str],
    watch: Arc<Watch>,
    phase: AtomicU8,
    /// The builder takes a failed read for the end of the vectors, and would go on without them.
    first_error: OnceLock<Error>,
}

struct Interceptor(Arc<State>);

/// Calls DiskANN with the files as they are. It reads `inputs` from among the finished ones.
pub fn with_files<T, E: std::fmt::Display>(
    workspace: &Workspace,
    inputs: &'static [&'static str],
    watch: &Arc<Watch>,
    call: impl FnOnce(&Provider) -> Result<T, E>,
) -> Result<T> {
    let (state, provider) = start(workspace, inputs, watch, PASS_THROUGH);
    state.finish(call(&provider))
}

/// Runs the builder for the graph only, since the codes and the layout are stages of their own.
pub fn build_graph_only<E: std::fmt::Display>(
    workspace: &Workspace,
    watch: &Arc<Watch>,
    build: impl FnOnce(&Provider) -> Result<(), E>,
) -> Result<()> {
    let (state, provider) = start(workspace, &[VECTORS, PIVOTS, CODES], watch, TRAINING);
    let built = build(&provider);
    state.finish(if state.phase.load(Relaxed) == LINKED { Ok(()) } else { built })
}

fn start(
    workspace: &Workspace,
    inputs: &'static [&'static str],
    watch: &Arc<Watch>,
    phase: u8,
) -> (Arc<State>, Provider) {
    let state = Arc::new(State {
        workspace: workspace.clone(),
        inputs,
        watch: watch.clone(),
        phase: phase.into(),
        first_error: OnceLock::new(),
    });
    (state.clone(), Provider(Arc::new(Interceptor(state))))
}

impl State {
    fn is_placeholder(&self, name: &str) -> bool {
        [VECTORS, PIVOTS, CODES].contains(&name) && self.phase.load(Relaxed) < LINKING
    }

    /// Only drafts are written or deleted.
    fn draft_of(&self, name: &str) -> PathBuf {
        let prefix = if self.is_placeholder(name) { PLACEHOLDER } else { "" };
        self.workspace.drafts.join(format!("{prefix}{name}"))
    }

    fn path_of(&self, name: &str) -> PathBuf {
        match self.inputs.contains(&name) && !self.is_placeholder(name) {
            true => self.workspace.finished.join(name),
            false => self.draft_of(name),
        }
    }

    fn call<T>(
        &self,
        operation: Operation,
        path: &Path,
        call: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        if let Some(error) = self.first_error.get().cloned().or(self.watch.check().err()) {
            return Err(io::Error::other(self.first_error.get_or_init(|| error).to_string()));
        }
        self.watch.blocking(call).inspect_err(|error| {
            if error.kind() != io::ErrorKind::Interrupted {
                let _ = self.first_error.set(operation.error(path.display(), error));
            }
        })
    }

    fn finish<T>(&self, result: Result<T, impl std::fmt::Display>) -> Result<T> {
        match self.first_error.get() {
            Some(error) => Err(error.clone()),
            None => result.map_err(|error| Error::failed(format!("DiskANN failed: {error}"))),
        }
    }
}

impl Folder for Interceptor {
    fn open(&self, name: &str) -> io::Result<Box<dyn Stream>> {
        let state = self.0.clone();
        let part = name
            .strip_suffix(".bin")
            .and_then(|rest| rest.rsplit_once("subshard-")?.1.parse::<u64>().ok());
        if let Some(part) = part {
            state.watch.begin(format!("linking the graph's part {}", part + 1), 0);
        } else if name == VECTORS {
            let _ = state.phase.compare_exchange(COMPRESSING, LINKING, Relaxed, Relaxed);
        }
        let path = state.path_of(name);
        let file = state.call(Operation::Open, &path, || File::open(&path))?;
        let progress_of = self.size_of(name).filter(|_| name == VECTORS || part.is_some());
        Ok(Box::new(MonitoredFile { file, path, state, position: 0, progress_of }))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn Stream>> {
        let state = self.0.clone();
        let step = |from, to| state.phase.compare_exchange(from, to, Relaxed, Relaxed).is_ok();
        if name == NODES && step(LINKING, LINKED) {
            return Err(io::Error::other("the layout is a stage of its own"));
        } else if name == CODES {
            step(TRAINING, COMPRESSING);
        }
        let path = state.draft_of(name);
        let file = state.call(Operation::Create, &path, || files::create(&path))?;
        Ok(Box::new(MonitoredFile { file, path, state, position: 0, progress_of: None }))
    }

    fn size_of(&self, name: &str) -> Option<u64> {
        let path = self.0.path_of(name);
        let size = || match path.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            found => found.map(|found| Some(found.len())),
        };
        self.0.call(Operation::Open, &path, size).ok()?
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        let path = self.0.draft_of(name);
        self.0.call(Operation::Delete, &path, || std::fs::remove_file(&path))
    }
}

struct MonitoredFile {
    file: File,
    path: PathBuf,
    state: Arc<State>,
    position: u64,
    /// The file's size, if how far it has been read shows how far the build is.
    progress_of: Option<u64>,
}

impl Read for MonitoredFile {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.state.call(Operation::Read, &self.path, || self.file.read(out))?;
        self.position += count as u64;
        if let Some(size) = self.progress_of {
            // What follows the last vector has no known length.
            self.state.watch.reach(self.position, if self.position < size { size } else { 0 });
        }
        Ok(count)
    }
}

impl Write for MonitoredFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.state.call(Operation::Write, &self.path, || self.file.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for MonitoredFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = self.file.seek(to)?;
        Ok(self.position)
    }
}
