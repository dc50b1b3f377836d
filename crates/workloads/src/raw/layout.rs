//! Filling targets with known data, and finding how full they are.

use super::access::{Access, Terms, way_of};
use super::drive::Length;
use super::guard::mark_as_own;
use super::target::{Place, Target, path_of};
use crate::Session;
use crate::space::{self, Need};
use crate::volume::refusal;
use feedbench_core::Result;
use feedbench_core::clock::Nanos;
use feedbench_core::payload::Payload;
use feedbench_core::stats::ratio;
use feedbench_core::units::{GIB, MIB};
use feedbench_host::mounts::Filesystem;
use feedbench_io::Operation;
use feedbench_plan::io::Engine;
use feedbench_raw::{Contents, Device, Endpoint, Load, Order, Setup};
use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use std::fs::File;
use std::path::Path;

const USUAL_FILE_BYTES: u64 = GIB;
const FILL_BYTES: u64 = MIB;
const DEPTH: usize = 8;
const SAMPLES: u64 = 256;
const SAMPLE_BYTES: u64 = 4096;

/// What `device fill` writes and `--verify` expects, on every target. It never changes.
pub fn known_data() -> Payload {
    Payload::new(0x6665_6564, 0)
}

fn setup(engine: Engine, devices: Vec<Device>, load: Load, io_timeout: Nanos) -> Setup {
    let (way, queues) = (way_of(engine, &devices), devices.len());
    Setup {
        way,
        devices,
        queues,
        depth: DEPTH,
        cpus: Vec::new(),
        load,
        payload_seed: 0,
        io_timeout,
    }
}

/// Writes all of them side by side, and syncs those that the kernel caches.
pub fn fill(
    all: &[Access],
    engine: Engine,
    io_timeout: Nanos,
    session: &mut Session,
) -> Result<()> {
    let devices: Vec<Device> = all.iter().map(|access| access.device.clone()).collect();
    let largest_block = devices.iter().map(|device| device.block_bytes).max().unwrap_or(1);
    let most = all.iter().map(Access::largest_sure_transfer).fold(FILL_BYTES, u64::min);
    let load = Load {
        order: Order::Once,
        read_percent: 0,
        block_bytes: ((most / largest_block).max(1) * largest_block) as u32,
        seed: 0,
        contents: Contents::Known(known_data()),
        most_commands: u64::MAX,
    };
    let length = Length::Bytes(devices.iter().map(|device| device.bytes).sum());
    session.see_through("filling", setup(engine, devices, load, io_timeout), length, |_| ())?.1?;
    all.iter().try_for_each(|Access { device, .. }| match &device.endpoint {
        Endpoint::File(file) => {
            file.sync_all().map_err(|error| Operation::Sync.error(&device.name, &error))
        }
        _ => Ok(()),
    })
}

/// Of blocks at random places, the share that holds data; `None` where there is no data to see.
pub fn filled_percent(
    access: &Access,
    engine: Engine,
    io_timeout: Nanos,
    session: &mut Session,
) -> Result<Option<f64>> {
    let device = &access.device;
    if matches!(device.endpoint, Endpoint::Null) {
        return Ok(None);
    }
    let block_bytes =
        SAMPLE_BYTES.next_multiple_of(device.block_bytes).min(access.largest_transfer());
    let load = Load {
        order: Order::Random,
        read_percent: 100,
        block_bytes: block_bytes as u32,
        seed: 0,
        contents: Contents::Surveyed,
        most_commands: SAMPLES,
    };
    let setup = Setup { depth: 1, ..setup(engine, vec![device.clone()], load, io_timeout) };
    let length = Length::Bytes(SAMPLES * block_bytes);
    let (team, result) =
        session.see_through(&format!("sampling {}", device.name), setup, length, |_| ())?;
    let (read, blank) = (team.accounts[0].reads.count(), team.accounts[0].blank_reads);
    result.map(|()| ratio(100.0 * (read - blank) as f64, read as f64))
}

/// A file that can be given this name later; `None` where the filesystem has no such files.
fn unnamed_beside(path: &Path) -> Option<File> {
    let (path, flags) =
        (std::path::absolute(path).ok()?, OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC);
    rustix::fs::open(path.parent()?, flags, Mode::from_raw_mode(0o666)).ok().map(File::from)
}

impl Target {
    /// Makes and fills the file of a target that has none yet. Returns whether it did.
    pub fn make_file(
        &mut self,
        terms: Terms,
        io_timeout: Nanos,
        session: &mut Session,
    ) -> Result<bool> {
        let (Place::Missing(path) | Place::Folder(path)) = &self.place else { return Ok(false) };
        let (path, bytes) = (path.clone(), terms.size_bytes.unwrap_or(USUAL_FILE_BYTES));
        let refused = |error: std::io::Error| refusal(Operation::Create, &path, &error);
        space::check(
            &Filesystem::holding(&path).map_err(refused)?,
            Need { bytes, files: 1 },
            "give a smaller --size",
        )?;
        let stays = matches!(self.place, Place::Missing(_));
        // A file without a name goes with the process, however that ends.
        // So one that stays gets its name only once it is whole.
        let (file, is_named) = match stays.then(|| unnamed_beside(&path)) {
            None => (tempfile::tempfile_in(&path).map_err(refused)?, false),
            Some(Some(file)) => (file, false),
            Some(None) => (File::create_new(&path).map_err(refused)?, true),
        };
        let _ = crate::owned::lock(&file, &path, true);
        self.place = Place::File(path_of(&file));
        // In one piece where the filesystem can.
        let _ = rustix::fs::fallocate(&file, rustix::fs::FallocateFlags::empty(), 0, bytes);
        let mut filled = file.set_len(bytes).map_err(refused).and_then(|()| {
            let access = self.open(Terms { engine: Engine::Psync, writes: true, ..terms })?;
            fill(&[access], Engine::Psync, io_timeout, session)
        });
        if filled.is_ok() && stays {
            mark_as_own(&path_of(&file), true);
            if !is_named {
                let named =
                    rustix::fs::linkat(CWD, path_of(&file), CWD, &path, AtFlags::SYMLINK_FOLLOW);
                filled = named.map_err(|errno| refused(errno.into()));
            }
        } else if is_named {
            let _ = std::fs::remove_file(&path);
        }
        (self.held, self.is_own_file) = (Some(file), stays);
        filled.map(|()| true)
    }
}
