//! What a target's name stands for on this host. Finding it changes nothing.

use super::file::Scratch;
use crate::owned::Lock;
use crate::volume::refusal;
use feedbench_core::record::Device as Record;
use feedbench_core::units::MIB;
use feedbench_core::{Error, Result};
use feedbench_devices::{Block, KERNEL_DRIVER, Pci, USER_DRIVERS};
use feedbench_host::lookups;
use feedbench_io::Operation;
use feedbench_plan::io::{Engine, NULL_TARGET, Targets, pci_address};
use std::fs::File;
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

#[derive(Debug)]
pub enum Place {
    Null,
    File(PathBuf),
    /// A file is to be made here, and stays.
    Missing(PathBuf),
    /// A file without a name is to be made in it.
    Folder(PathBuf),
    Block(Block),
    /// Named by its character device.
    Namespace(Block),
    /// Not under the kernel's driver.
    Controller(Pci),
}

pub struct Target {
    pub name: String,
    pub place: Place,
    /// Kept open: a claim against other users, or the file that `place` leads to.
    pub held: Option<File>,
    /// feedbench made this file, and vouches for it again once it has written to it.
    pub is_own_file: bool,
    pub lock: Lock,
    /// Holds the file of a folder's target, where that cannot be without a name.
    pub scratch: Option<Scratch>,
}

fn is_among_devices(path: &Path) -> bool {
    let absolute = std::path::absolute(path).unwrap_or_default();
    let folder = absolute.ancestors().find_map(|folder| folder.canonicalize().ok());
    folder.is_some_and(|folder| folder.starts_with("/dev") && !folder.starts_with("/dev/shm"))
}

/// fio takes its job file where feedbench takes a target.
fn is_settings(path: &Path, bytes: u64) -> bool {
    const EXTENSIONS: [&str; 9] =
        ["fio", "job", "ini", "cfg", "conf", "toml", "yaml", "yml", "json"];
    let extension = path.extension().unwrap_or_default();
    bytes < MIB && EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// Leads to this very file, whatever becomes of its name, for outside programs too.
pub fn path_of(file: &File) -> PathBuf {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()).into()
}

impl Place {
    fn of_address(address: &str) -> Result<Self> {
        let pci = Pci::at(address)?;
        if pci.driver().as_deref() != Some(KERNEL_DRIVER) {
            return Ok(Self::Controller(pci));
        }
        let first = pci.namespaces().into_iter().next();
        first.map(Self::Block).ok_or_else(|| Error::input(format!("{address} has no namespace")))
    }

    pub fn find(name: &str) -> Result<Self> {
        if name == NULL_TARGET {
            return Ok(Self::Null);
        }
        if let Some(address) = pci_address(name) {
            return Self::of_address(&address);
        }
        let path = Path::new(name);
        lookups::revalidate_with_ancestors(path);
        let found = match path.metadata() {
            // A mistyped device must not become a file.
            Err(error)
                if error.kind() == ErrorKind::NotFound
                    && !path.is_symlink()
                    && !is_among_devices(path) =>
            {
                return Ok(Self::Missing(path.into()));
            }
            found => found.map_err(|error| refusal(Operation::Open, path, &error))?,
        };
        let kind = found.file_type();
        match Block::of_node(&found) {
            _ if kind.is_file() && is_settings(path, found.len()) => Err(Error::input(format!(
                "{name} looks like a job or configuration file, and a target is what gets measured; \
                 give the file or device to measure, and the job's settings as flags"
            ))),
            _ if kind.is_file() => Ok(Self::File(path.into())),
            _ if kind.is_dir() => Ok(Self::Folder(path.into())),
            Some(block) if kind.is_block_device() => Ok(Self::Block(block)),
            Some(block) if kind.is_char_device() => Ok(Self::Namespace(block)),
            _ => Err(Error::input(format!(
                "{name} is no file, folder, block device or NVMe namespace such as /dev/ng0n1"
            ))),
        }
    }

    pub fn block(&self) -> Option<&Block> {
        if let Self::Block(block) | Self::Namespace(block) = self { Some(block) } else { None }
    }

    pub fn file(&self) -> Option<&PathBuf> {
        if let Self::File(path) = self { Some(path) } else { None }
    }

    /// The same for any two names of one thing.
    pub fn identity(&self) -> String {
        match self {
            Self::Null => NULL_TARGET.into(),
            Self::File(path) | Self::Folder(path) | Self::Missing(path) => {
                path.metadata().map_or(path.display().to_string(), |found| {
                    format!("{} {}", found.dev(), found.ino())
                })
            }
            Self::Block(block) | Self::Namespace(block) => block.name.clone(),
            Self::Controller(pci) => pci.address.clone(),
        }
    }

    pub fn controllers(&self) -> Vec<Pci> {
        match self {
            Self::Controller(pci) => vec![pci.clone()],
            _ => self.block().map(Pci::serving).unwrap_or_default(),
        }
    }

    /// The engine that `auto` stands for.
    pub fn usual_engine(&self) -> Engine {
        match self {
            Self::Null => Engine::Null,
            Self::Namespace(_) => Engine::Passthrough,
            Self::Controller(_) => Engine::Userspace,
            _ if feedbench_io::local::uring_availability().is_ok() => Engine::Uring,
            _ => Engine::Psync,
        }
    }
}

pub fn describe_block(block: &Block) -> Record {
    Record {
        name: block.node().display().to_string(),
        kind: if block.namespace().is_some() { "nvme" } else { "block" }.into(),
        model: block.model(),
        serial: block.serial(),
        pci_address: Pci::serving(block).into_iter().next().map(|pci| pci.address),
        bytes: Some(block.bytes()),
        block_bytes: Some(block.block_bytes()),
        ..Record::default()
    }
}

pub fn describe_controller(pci: &Pci) -> Record {
    Record {
        name: pci.address.clone(),
        kind: "controller".into(),
        model: pci.property("model"),
        serial: pci.property("serial"),
        pci_address: Some(pci.address.clone()),
        driver: pci.driver(),
        ..Record::default()
    }
}

pub fn is_for_user_space(pci: &Pci) -> bool {
    pci.driver().is_some_and(|driver| USER_DRIVERS.contains(&driver.as_str()))
}

impl Target {
    pub fn new(name: String, place: Place) -> Self {
        Self { name, place, held: None, is_own_file: false, lock: Lock::default(), scratch: None }
    }

    pub fn find_all(targets: &Targets) -> Result<Vec<Self>> {
        let mut all: Vec<Self> = Vec::new();
        for name in &targets.names {
            let mut place = Place::find(name)?;
            let mut held = None;
            if let Place::File(path) = &mut place {
                let file =
                    File::open(&path).map_err(|error| refusal(Operation::Open, path, &error))?;
                *path = path_of(held.insert(file));
            }
            let is_same = |other: &&Self| {
                !matches!(place, Place::Null) && other.place.identity() == place.identity()
            };
            if let Some(other) = all.iter().find(is_same) {
                return Err(Error::input(format!(
                    "{name} names the target {} again; name it once, and give it more --queues instead",
                    other.name
                )));
            }
            if matches!(place, Place::Missing(_)) && targets.size_bytes.is_none() {
                return Err(Error::input(format!("{name} does not exist; give --size to make it")));
            }
            let mut target = Self::new(name.clone(), place);
            target.held = held;
            all.push(target);
        }
        Ok(all)
    }

    /// Tells it from another that has its name and size later, or from another folder.
    pub fn fingerprint(&self) -> String {
        let path = Path::new(&self.name);
        let file = path
            .metadata()
            .ok()
            .map(|found| (path.canonicalize().ok(), found.ino(), found.created().ok()));
        match &self.place {
            Place::Block(block) | Place::Namespace(block) => block.fingerprint(),
            Place::Null | Place::Controller(_) => String::new(),
            _ => format!("{file:?}"),
        }
    }

    pub fn describe(&self) -> Record {
        let plain = |kind: &str| Record { kind: kind.into(), ..Record::default() };
        let record = match &self.place {
            Place::Null => plain("null"),
            Place::File(_) | Place::Missing(_) | Place::Folder(_) => plain("file"),
            Place::Block(block) | Place::Namespace(block) => describe_block(block),
            Place::Controller(pci) => describe_controller(pci),
        };
        Record { name: self.name.clone(), ..record }
    }
}

/// The engine that `auto` stands for on these targets.
pub fn usual_engine(targets: &[Target]) -> Engine {
    targets[0].place.usual_engine()
}
