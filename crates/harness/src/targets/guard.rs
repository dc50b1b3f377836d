//! What must hold before a target is written, formatted or unbound.

use super::mark::{is_own, mark_as_own};
use super::target::{Place, Target};
use crate::Job;
use crate::owned::Lock;
use feedbench_core::suggest::shell_word;
use feedbench_core::{Error, Result};
use feedbench_devices::{Block, Pci, signatures, user_of_file};
use feedbench_host::locks::Sharing;
use feedbench_plan::io::{Targets, pci_address};
use std::fs::File;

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
pub fn is_named_in_destroy(place: &Place, targets: &Targets) -> bool {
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
    pub fn lock(&mut self, alone: bool) -> Result<()> {
        let Place::File(path) = &self.place else { return Ok(()) };
        // The lock has a descriptor of its own, so an earlier one would be in its way.
        self.lock = Lock::default();
        let open = |for_writing| File::options().read(true).write(for_writing).open(path);
        let sharing = if alone { Sharing::Exclusive } else { Sharing::Shared };
        self.lock = Lock::on_file(open, self.name.as_ref(), sharing)?;
        Ok(())
    }

    /// Fails unless it may be written, and keeps others from using it. Returns the signatures that
    /// writing erases, unless it holds nothing of the user's.
    pub fn claim_for_writing(
        &mut self,
        targets: &Targets,
        job: &mut Job,
    ) -> Result<Option<Vec<String>>> {
        check_blacklist(&self.name, &self.place.controllers(), targets)?;
        let claim = |block: &Block| block.claim().map_err(|why| in_use(&self.name, &why));
        let found = match &self.place {
            Place::Null | Place::Missing(_) | Place::Folder(_) => return Ok(None),
            Place::File(path) => {
                if let Some(why) = path.metadata().ok().and_then(|found| user_of_file(&found)) {
                    return Err(in_use(&self.name, &why));
                }
                self.is_own_file = is_own(path, &self.name, job)?;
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
        if is_named_in_destroy(&self.place, targets) {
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
        // The file must be closed before its folder can go.
        self.lock = Lock::default();
        self.held = None;
    }
}
