//! The files to load: listed in a folder, or taken from a saved extent map. None of it is timed with them.

use super::classes::{Manifest, payload_seed};
use super::plan::Shape;
use super::plan::{Backend, Load};
use feedbench_core::units::{show_count, show_plural};
use feedbench_core::{Error, Result, clock};
use feedbench_extents::Map;
use feedbench_harness::Job;
use feedbench_harness::listing::Listing;
use feedbench_harness::owned::MANIFEST;
use feedbench_harness::owned::{self, Lock};
use feedbench_harness::targets::mapping::{Mounted, Unmounted, read_map, save_map};
use feedbench_harness::volume::{Volume, require_folder};
use feedbench_raw::ByExtents;
use std::path::Path;
use std::sync::Arc;

enum Device {
    /// No back end reads extents.
    Unused,
    Mounted(ByExtents),
    Unmounted(Box<Unmounted>),
}

pub struct Source {
    /// It has extents only if a back end reads them.
    pub map: Arc<Map>,
    pub index_seconds: f64,
    /// The entries of the folder that are not loaded. Unknown without a folder.
    pub left_out: Option<u64>,
    device: Device,
    _lock: Lock,
}

/// `None` unless `dataset generate` made the folder.
fn read_manifest(folder: &Path) -> Result<Option<Manifest>> {
    if owned::read_purpose::<Shape>(&Volume::Mounted, folder, &super::classes::FOLDER)?.is_none() {
        return Ok(None);
    }
    let unfinished = || {
        Error::input(format!(
            "the dataset in {} is unfinished; repeat its `dataset generate`",
            folder.display()
        ))
    };
    owned::read_note(&Volume::Mounted, &folder.join(MANIFEST))?.map(Some).ok_or_else(unfinished)
}

fn lies_in(file: &Path, folder: &Path) -> bool {
    let parent = std::path::absolute(file).ok().and_then(|file| file.parent()?.canonicalize().ok());
    parent
        .zip(folder.canonicalize().ok())
        .is_some_and(|(parent, folder)| parent.starts_with(folder))
}

fn check_whole(listing: &Listing, manifest: &Manifest, folder: &Path) -> Result<()> {
    let found = (listing.names.count() + listing.left_out.empty, listing.sizes.iter().sum());
    if found == (manifest.files, manifest.bytes) {
        return Ok(());
    }
    let remedy = if found.0 > manifest.files {
        "remove what was added"
    } else {
        "repeat its `dataset generate`"
    };
    let describe =
        |files, bytes| format!("{} of {} bytes", show_plural(files, "file"), show_count(bytes));
    Err(Error::input(format!(
        "{} has {}, and was made with {}; {remedy}",
        folder.display(),
        describe(found.0, found.1),
        describe(manifest.files, manifest.bytes)
    )))
}

impl Source {
    pub fn find(plan: &Load, job: &mut Job) -> Result<Self> {
        let began = clock::now();
        let mut source = match (&plan.device, &plan.extent_map, &plan.data_dir) {
            (Some(device), Some(map_path), _) => Self::on_device(plan, device, map_path, job)?,
            (.., folder) => Self::in_folder(
                plan,
                folder.as_deref().expect("the plan has one or the other"),
                job,
            )?,
        };
        source.index_seconds = clock::seconds(clock::now() - began);
        Ok(source)
    }

    fn on_device(plan: &Load, name: &str, map_path: &Path, job: &mut Job) -> Result<Self> {
        let map = Arc::new(read_map(map_path)?);
        let device = Unmounted::find(name, map.origin.start_bytes, &plan.blacklist)?;
        device.confirm(
            &device.open(&map, plan.engine)?,
            map_path,
            clock::from_seconds(plan.io_timeout_seconds),
            job,
        )?;
        Ok(Self {
            map,
            index_seconds: 0.0,
            left_out: None,
            device: Device::Unmounted(Box::new(device)),
            _lock: Lock::default(),
        })
    }

    fn in_folder(plan: &Load, folder: &Path, job: &mut Job) -> Result<Self> {
        require_folder(folder)?;
        let _lock = Lock::for_reading(&Volume::Mounted, folder, job)?;
        let manifest = read_manifest(folder)?;
        if let Some(path) = plan.extent_map.as_deref().filter(|path| lies_in(path, folder)) {
            return Err(Error::input(format!(
                "the extent map {} must lie outside --data-dir",
                path.display()
            )));
        }
        let timeout = clock::from_seconds(plan.io_timeout_seconds);
        let mounted = plan
            .backends
            .contains(&Backend::Extent)
            .then(|| Mounted::of(folder, plan.engine, timeout))
            .transpose()?;
        let listing = Listing::of(&Volume::Mounted, folder, &plan.patterns, job)?;
        if let Some(manifest) = manifest.as_ref().filter(|_| plan.patterns.is_empty()) {
            check_whole(&listing, manifest, folder)?;
        }
        listing.announce("", job);
        let Listing { names, sizes, left_out } = listing;
        let saved = plan.extent_map.as_deref().filter(|path| path.exists());
        let mut map = match (&mounted, saved) {
            (None, _) => {
                let mut map = Map::default();
                map.index.names = names;
                map.index.sizes = sizes;
                map
            }
            (Some(mounted), None) => {
                // The map takes the sizes anew, with the extents.
                drop(sizes);
                mounted.resolve(names, job)?
            }
            (Some(mounted), Some(path)) => {
                let map = read_map(path)?;
                mounted.confirm(&map, &names, path, job).map(|()| map)?
            }
        };
        map.origin.payload_seed = manifest.map(|manifest| payload_seed(&manifest.classes));
        if let Some(path) = plan.extent_map.as_deref().filter(|_| saved.is_none()) {
            save_map(&map, path)?;
            job.notice(format!("Saved the extent map as {}", path.display()));
        }
        let (map, device) = match mounted {
            None => (Arc::new(map), Device::Unused),
            Some(mounted) => {
                let device = mounted.with(map);
                (device.map.clone(), Device::Mounted(device))
            }
        };
        Ok(Self { map, index_seconds: 0.0, left_out: Some(left_out.total()), device, _lock })
    }

    /// A controller is free again once this is dropped.
    pub fn by_extents(&self, plan: &Load) -> Result<ByExtents> {
        match &self.device {
            Device::Mounted(device) => Ok(device.clone()),
            Device::Unmounted(device) => device.open(&self.map, plan.engine),
            Device::Unused => unreachable!("the plan has the extent back end"),
        }
    }

    pub fn unmounted(&self) -> Option<&Unmounted> {
        if let Device::Unmounted(device) = &self.device { Some(device) } else { None }
    }
}
