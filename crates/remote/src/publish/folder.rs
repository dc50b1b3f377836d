//! Publishing into a folder of this host, such as a mounted volume.

use super::files::blocking;
use super::{File, Holder, RECORD, RECORD_START_BYTES, Sent, Target};
use crate::fault::Outcome;
use feedbench_core::units::MIB;
use feedbench_host::output;
use ring::digest::{Context, Digest, SHA256};
use rustix::fs::XattrFlags;
use std::cell::OnceCell;
use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

const PIECE_BYTES: u64 = 8 * MIB;
/// Holds the SHA-256 of a published file, which shows later that it is still what feedbench wrote.
const DIGEST_ATTRIBUTE: &str = "user.feedbench.sha256";

pub struct Folder {
    /// The location that the user named, which may be a link.
    location: PathBuf,
    /// The result folder's name there.
    name: String,
    /// Its own, since another feedbench may publish here too.
    draft: String,
    /// Whether the result folder existed before this process wrote to it.
    was_there: OnceCell<bool>,
}

impl Folder {
    pub fn new(location: &Path, name: &str) -> Self {
        Self {
            location: location.into(),
            name: name.into(),
            draft: output::draft_name(),
            was_there: OnceCell::new(),
        }
    }

    fn path(&self) -> PathBuf {
        self.location.join(&self.name)
    }

    async fn existing(&self, name: &str) -> Outcome<Option<PathBuf>> {
        let location = self.location.clone();
        let name = format!("{}/{name}", self.name);
        blocking(move || output::existing_file(&location, &name)).await
    }
}

fn is_as_published(path: &Path, digest: &Digest) -> bool {
    let mut noted = [0; ring::digest::SHA256_OUTPUT_LEN];
    rustix::fs::lgetxattr(path, DIGEST_ATTRIBUTE, &mut noted).is_ok() && noted == digest.as_ref()
}

#[async_trait::async_trait(?Send)]
impl Target for Folder {
    async fn open(&self) -> Outcome<()> {
        let path = self.path();
        let _ = self.was_there.set(blocking(move || Ok(path.exists())).await?);
        Ok(())
    }

    async fn peek(&self) -> Outcome<Option<Vec<u8>>> {
        let Some(path) = self.existing(RECORD).await? else { return Ok(None) };
        blocking(move || {
            let mut start = Vec::new();
            fs::File::open(path)?.take(RECORD_START_BYTES as u64).read_to_end(&mut start)?;
            Ok(Some(start))
        })
        .await
    }

    async fn is_in_the_way(&self, file: &File, holder: Holder) -> Outcome<bool> {
        let Some(path) = self.existing(&file.name).await? else { return Ok(false) };
        let found = File::on_disk(&file.name, path.clone()).await?;
        let digest = found.sha256().await?;
        if found.bytes == file.bytes && digest.as_ref() == file.sha256().await?.as_ref() {
            return Ok(false);
        }
        blocking(move || Ok(holder != Holder::ThisRun || !is_as_published(&path, &digest))).await
    }

    /// Whole or not at all, where the filesystem can rename.
    async fn store(&self, file: &File, only_new: bool, sent: &Sent) -> Outcome<Option<u64>> {
        let path = self.path().join(&file.name);
        let draft = self.path().join(&self.draft);
        let names = (path.clone(), draft.clone());
        let out = blocking(move || {
            names.0.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::File::create_new(names.1).map(Arc::new)
        });
        let out = out.await?;
        let mut digest = Context::new(&SHA256);
        for offset in (0..file.bytes).step_by(PIECE_BYTES as usize) {
            let data = file.read(offset, PIECE_BYTES).await?;
            digest.update(&data);
            sent.bytes.fetch_add(data.len() as u64, Ordering::Relaxed);
            let out = out.clone();
            blocking(move || (&*out).write_all(&data)).await?;
        }
        let digest = digest.finish();
        blocking(move || -> io::Result<_> {
            out.sync_all()?;
            drop(out);
            let finish = if only_new { output::move_to_new } else { output::move_over };
            finish(&draft, &path).inspect_err(|_| drop(fs::remove_file(&draft)))?;
            // Without attributes, a file that has changed since is refused instead of replaced.
            let flags = XattrFlags::empty();
            let _ = rustix::fs::lsetxattr(&path, DIGEST_ATTRIBUTE, digest.as_ref(), flags);
            path.metadata().map(|found| Some(found.len()))
        })
        .await
    }

    async fn remove(&self, name: &str) -> Outcome<()> {
        let folder = self.path();
        let path = folder.join(name);
        let is_own_folder = self.was_there.get() == Some(&false);
        blocking(move || {
            fs::remove_file(path)?;
            if is_own_folder {
                // This fails, as it should, if the folder holds anything else.
                let _ = fs::remove_dir(folder);
            }
            Ok(())
        })
        .await
    }

    async fn tidy(&self) {
        let _ = self.remove(&self.draft).await;
    }
}
