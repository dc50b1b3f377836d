//! What must hold before a target is written, formatted or unbound.

use super::target::{Place, Target};
use feedbench_core::suggest::shell_word;
use feedbench_core::{Error, Result};
use feedbench_devices::{Block, Pci, signatures, user_of_file};
use feedbench_plan::io::{Targets, pci_address};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const MARK: &str = "user.feedbench";

/// Its format, and what any other writer would change. While feedbench writes, the time is left
/// open, so that a sweep that was killed can go on.
fn mark_of(path: &Path, is_writing: bool) -> Option<String> {
    let found = path.metadata().ok()?;
    let time = if is_writing {
        "open".into()
    } else {
        format!("{}.{}", found.mtime(), found.mtime_nsec())
    };
    Some(format!("1 {} {} {time}", found.ino(), found.len()))
}

/// Says that feedbench wrote all that is in the file. Without extended attributes it needs `--destroy`.
pub fn mark_as_own(path: &Path, is_writing: bool) {
    let mark = mark_of(path, is_writing).unwrap_or_default();
    let _ = rustix::fs::setxattr(path, MARK, mark.as_bytes(), rustix::fs::XattrFlags::empty());
}

fn is_own(path: &Path) -> bool {
    let mut found = [0; 128];
    let Ok(len) = rustix::fs::getxattr(path, MARK, &mut found[..]) else { return false };
    [false, true]
        .into_iter()
        .filter_map(|is_writing| mark_of(path, is_writing))
        .any(|mark| mark.as_bytes() == &found[..len])
}

pub fn in_use(name: &str, why: &str) -> Error {
    Error::input(format!("{name} is in use, so no flag lets feedbench change it: {why}"))
}

pub fn check_blacklist(name: &str, controllers: &[Pci], targets: &Targets) -> Result<()> {
    match controllers.iter().find(|pci| targets.blacklist.contains(&pci.address)) {
        Some(pci) => Err(Error::input(format!(
            "{name} is left alone, since PCI_BLACKLIST has {}",
            pci.address
        ))),
        None => Ok(()),
    }
}

/// Whether `--destroy` names it, or for a namespace its controller.
pub fn is_doomed(place: &Place, targets: &Targets) -> bool {
    let by_controller =
        |address: String| place.controllers().iter().any(|pci| pci.address == address);
    targets.destroy.iter().any(|name| {
        pci_address(name).is_some_and(by_controller)
            || Place::find(name).is_ok_and(|named| named.identity() == place.identity())
    })
}

pub fn holding(signatures: &[String]) -> String {
    if signatures.is_empty() { "no known signature".into() } else { signatures.join(", ") }
}

pub fn needs_destroy(name: &str, signatures: &[String]) -> Error {
    Error::input(format!(
        "this would erase {name}, which has {}; to allow that, add --destroy {}",
        holding(signatures),
        shell_word(name)
    ))
}

impl Target {
    /// Keeps another feedbench from writing to a file, and if `alone` from reading it.
    pub fn lock(&self, alone: bool) -> Result<()> {
        let (Place::File(_), Some(file)) = (&self.place, &self.held) else { return Ok(()) };
        crate::owned::lock(file, self.name.as_ref(), alone)
    }

    /// Fails unless it may be written, and keeps others from using it. Returns the signatures that
    /// writing erases, unless it holds nothing of the user's.
    pub fn claim_for_writing(&mut self, targets: &Targets) -> Result<Option<Vec<String>>> {
        check_blacklist(&self.name, &self.place.controllers(), targets)?;
        let claim = |block: &Block| block.claim().map_err(|why| in_use(&self.name, &why));
        let found = match &self.place {
            Place::Null | Place::Missing(_) | Place::Folder(_) => return Ok(None),
            Place::File(path) => {
                if let Some(why) = path.metadata().ok().and_then(|found| user_of_file(&found)) {
                    return Err(in_use(&self.name, &why));
                }
                self.is_own_file = is_own(path);
                if self.is_own_file {
                    mark_as_own(path, true);
                    return Ok(None);
                }
                signatures::of_file(path)
            }
            Place::Block(block) | Place::Namespace(block) => {
                self.held = Some(claim(block)?);
                signatures::of_block(block)
            }
            Place::Controller(pci) => {
                pci.claim().map_err(|why| in_use(&self.name, &why))?;
                signatures::found_in(&super::access::read_start(pci, signatures::START_BYTES)?)
            }
        };
        if is_doomed(&self.place, targets) {
            Ok(Some(found))
        } else {
            Err(needs_destroy(&self.name, &found))
        }
    }
}

impl Drop for Target {
    fn drop(&mut self) {
        if let (Place::File(path), true) = (&self.place, self.is_own_file) {
            mark_as_own(path, false);
        }
    }
}
