//! Publishing into a folder of this host, such as a mounted volume.

use super::files::blocking;
use super::{File, RECORD_START_BYTES, Sent, Target};
use crate::fault::Outcome;
use feedbench_core::units::MIB;
use std::fs;
use std::io::{ErrorKind, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

const PIECE_BYTES: u64 = 8 * MIB;
const DRAFT: &str = ".feedbench-publish.part";

pub struct Folder(pub PathBuf);

#[async_trait::async_trait(?Send)]
impl Target for Folder {
    async fn open(&self) -> Outcome<()> {
        Ok(())
    }

    async fn peek(&self, name: &str) -> Outcome<Option<Vec<u8>>> {
        let (path, mut start) = (self.0.join(name), Vec::new());
        blocking(move || match fs::File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            file => {
                file?.take(RECORD_START_BYTES as u64).read_to_end(&mut start).map(|_| Some(start))
            }
        })
        .await
    }

    /// Whole or not at all.
    async fn store(&self, file: &File, sent: &Sent) -> Outcome<Option<u64>> {
        let (path, draft) = (self.0.join(&file.name), self.0.join(DRAFT));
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
            fs::rename(draft, &path)?;
            path.metadata().map(|found| Some(found.len()))
        })
        .await
    }

    async fn remove(&self, name: &str) -> Outcome<()> {
        let (path, folder) = (self.0.join(name), self.0.clone());
        // The folder goes too if that was all that it held.
        blocking(move || fs::remove_file(path).map(|()| drop(fs::remove_dir(folder)))).await
    }

    async fn tidy(&self) {
        let _ = self.remove(DRAFT).await;
    }
}
