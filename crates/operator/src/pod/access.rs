//! Explains a failure that comes from a claim which the pod may not write to.

use rustix::fs::Access;
use rustix::io::Errno;
use rustix::process::{getegid, geteuid, getgroups};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The C library's words for EACCES, EPERM and EROFS.
const DENIALS: [&str; 3] =
    ["Permission denied", "Operation not permitted", "Read-only file system"];

/// A claim, and where the pod has it.
#[derive(Clone)]
pub struct Mounted {
    claim: String,
    path: PathBuf,
}

impl std::str::FromStr for Mounted {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (claim, path) = text.split_once('=').ok_or("it takes CLAIM=PATH")?;
        Ok(Self { claim: claim.into(), path: path.into() })
    }
}

fn identity() -> String {
    let mut groups = getgroups().unwrap_or_default();
    groups.retain(|&group| group != getegid());
    groups.insert(0, getegid());
    let groups: Vec<String> = groups.iter().map(|group| group.as_raw().to_string()).collect();
    format!("user {} with the groups {}", geteuid().as_raw(), groups.join(", "))
}

/// Returns `None` if the pod may write to the folder.
fn refusal(claim: &str, folder: &Path) -> Option<String> {
    let why = rustix::fs::access(folder, Access::WRITE_OK | Access::EXEC_OK).err()?;
    let start = format!("the pod cannot write to the claim {claim}");
    if why == Errno::ROFS {
        return Some(format!("{start}, which is mounted or exported read-only"));
    }
    let found = folder.metadata().ok()?;
    Some(format!(
        "{start}: it runs as {}, and {} has owner {}, group {} and mode {:o}. In \
         podOverride.securityContext, set runAsUser, runAsGroup or supplementalGroups to ids that \
         may write there, or set fsGroup, which changes the group and mode of every file on the \
         pod's claims. The kubelet makes a missing sub-path as root",
        identity(),
        folder.display(),
        found.uid(),
        found.gid(),
        found.mode() & 0o7777,
    ))
}

impl Mounted {
    /// The folders of this claim in which the paths that `error` names would be made.
    fn folders_named_in<'a>(&self, error: &'a str) -> Vec<&'a Path> {
        let paths = error.split([' ', ':', ';', ',', '\'']).map(Path::new);
        let inside = paths.filter(|path| path.starts_with(&self.path));
        inside.filter_map(|path| path.ancestors().find(|folder| folder.is_dir())).collect()
    }
}

/// Says why access was denied and what to do. A claim is only judged after such a failure, since
/// a run that only reads needs no right to write.
pub fn explain(error: &str, mounts: &[Mounted]) -> Option<String> {
    if !DENIALS.iter().any(|denial| error.contains(denial)) {
        return None;
    }
    let named = mounts.iter().find_map(|mount| {
        mount.folders_named_in(error).into_iter().find_map(|folder| refusal(&mount.claim, folder))
    });
    named.or_else(|| mounts.iter().find_map(|mount| refusal(&mount.claim, &mount.path)))
}
