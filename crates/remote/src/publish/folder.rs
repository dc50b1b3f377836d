//! Publishing into a folder of this host, such as a mounted volume.

use super::files::blocking;
use super::{File, RECORD, RECORD_START_BYTES, Sent, Target};
use crate::fault::Outcome;
use feedbench_core::units::MIB;
use rustix::fs::{CWD, RenameFlags};
use rustix::io::Errno;
use std::fs;
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

const PIECE_BYTES: u64 = 8 * MIB;

pub struct Folder {
    path: PathBuf,
    /// Its own, since another feedbench may publish here too.
    draft: String,
}

impl Folder {
    pub fn new(path: PathBuf) -> Self {
        Self { path, draft: format!(".feedbench-{:x}.part", getrandom::u64().unwrap_or(0)) }
    }
}

fn rename_if_new(from: &Path, to: &Path) -> io::Result<()> {
    match rustix::fs::renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
        // NFS and many FUSE servers take no flags.
        Err(Errno::INVAL | Errno::NOSYS) if !to.exists() => fs::rename(from, to),
        Err(Errno::INVAL | Errno::NOSYS) => Err(ErrorKind::AlreadyExists.into()),
        renamed => Ok(renamed?),
    }
}

#[async_trait::async_trait(?Send)]
impl Target for Folder {
    async fn open(&self) -> Outcome<()> {
        Ok(())
    }

    async fn peek(&self) -> Outcome<Option<Vec<u8>>> {
        let (path, mut start) = (self.path.join(RECORD), Vec::new());
        blocking(move || match fs::File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            file => {
                file?.take(RECORD_START_BYTES as u64).read_to_end(&mut start).map(|_| Some(start))
            }
        })
        .await
    }

    /// Whole or not at all.
    async fn store(&self, file: &File, only_new: bool, sent: &Sent) -> Outcome<Option<u64>> {
        let (path, draft) = (self.path.join(&file.name), self.path.join(&self.draft));
        let names = (path.clone(), draft.clone());
        let out = blocking(move || {
            names.0.parent().map_or(Ok(()), fs::create_dir_all)?;
            let _ = fs::remove_file(&names.1);
            fs::File::create_new(names.1).map(Arc::new)
        });
        let out = out.await?;
        for offset in (0..file.bytes).step_by(PIECE_BYTES as usize) {
            let (data, out) = (file.read(offset, PIECE_BYTES).await?, out.clone());
            sent.bytes.fetch_add(data.len() as u64, Ordering::Relaxed);
            blocking(move || (&*out).write_all(&data)).await?;
        }
        blocking(move || {
            out.sync_all()?;
            let renamed =
                if only_new { rename_if_new(&draft, &path) } else { fs::rename(&draft, &path) };
            renamed.inspect_err(|_| drop(fs::remove_file(draft)))?;
            path.metadata().map(|found| Some(found.len()))
        })
        .await
    }

    async fn remove(&self, name: &str) -> Outcome<()> {
        let (path, folder) = (self.path.join(name), self.path.clone());
        // The folder goes too if that was all that it held.
        blocking(move || fs::remove_file(path).map(|()| drop(fs::remove_dir(folder)))).await
    }

    async fn tidy(&self) {
        let _ = self.remove(&self.draft).await;
    }
}
