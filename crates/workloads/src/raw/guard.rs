//! What must hold before a target is written, formatted or unbound.

use super::target::{Place, Target};
use feedbench_core::suggest::shell_word;
use feedbench_core::{Error, Result};
use feedbench_devices::{Block, Pci, loop_on, signatures};
use feedbench_plan::io::{Targets, pci_address};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const MARK: &str = "user.feedbench";

/// Its format, and what any other writer would change.
fn mark_of(path: &Path) -> Option<String> {
    let found = path.metadata().ok()?;
    Some(format!("1 {} {} {}.{}", found.ino(), found.len(), found.mtime(), found.mtime_nsec()))
}

/// Says that feedbench wrote all that is in the file. Without extended attributes it needs `--destroy`.
pub fn mark_as_own(path: &Path) {
    let mark = mark_of(path).unwrap_or_default();
    let _ = rustix::fs::setxattr(path, MARK, mark.as_bytes(), rustix::fs::XattrFlags::empty());
}

fn is_own(path: &Path) -> bool {
    let mut found = [0; 128];
    let len = rustix::fs::getxattr(path, MARK, &mut found[..]);
    len.is_ok_and(|len| mark_of(path).is_some_and(|mark| mark.as_bytes() == &found[..len]))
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
    /// Fails unless it may be written, and keeps others from using it. Returns the signatures that
    /// writing erases, unless it holds nothing of the user's.
    pub fn claim_for_writing(&mut self, targets: &Targets) -> Result<Option<Vec<String>>> {
        check_blacklist(&self.name, &self.place.controllers(), targets)?;
        let claim = |block: &Block| block.claim().map_err(|why| in_use(&self.name, &why));
        let found = match &self.place {
            Place::Null | Place::Missing(_) | Place::Folder(_) => return Ok(None),
            Place::File(path) => {
                self.held = loop_on(path).as_ref().map(claim).transpose()?;
                self.is_own_file = is_own(path);
                if self.is_own_file {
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
            mark_as_own(path);
        }
    }
}
