//! Filling targets with known data, and finding how full they are.

use super::access::{Access, kind_of};
use super::drive::Length;
use crate::Job;
use feedbench_core::Result;
use feedbench_core::clock::Nanos;
use feedbench_core::payload::Payload;
use feedbench_core::stats::ratio;
use feedbench_core::units::MIB;
use feedbench_io::Operation;
use feedbench_plan::io::Engine;
use feedbench_raw::{Contents, Device, Endpoint, Load, Order, Setup};

pub const FILL_BYTES: u64 = MIB;
const DEPTH: usize = 8;
const SAMPLES: u64 = 256;
const SAMPLE_BYTES: u64 = 4096;

/// What `device fill` writes and `--verify` expects, on every target. It never changes.
pub fn known_data() -> Payload {
    Payload::new(0x6665_6564, 0)
}

fn setup(engine: Engine, devices: Vec<Device>, load: Load, io_timeout: Nanos) -> Setup {
    let kind = kind_of(engine, &devices);
    let queues = devices.len();
    Setup {
        kind,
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
pub fn fill(all: &[Access], engine: Engine, io_timeout: Nanos, job: &mut Job) -> Result<()> {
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
    job.run_workers("filling", setup(engine, devices, load, io_timeout), length, |_| ())?.2?;
    all.iter().try_for_each(|Access { device, .. }| match &device.endpoint {
        Endpoint::File(file) => {
            let file = file.clone();
            let synced = job.flushing(move || file.sync_all())?;
            synced.map_err(|error| Operation::Sync.error(&device.name, &error))
        }
        _ => Ok(()),
    })
}

/// Of blocks at random places, the share that holds data; `None` where there is no data to see.
pub fn filled_percent(
    access: &Access,
    engine: Engine,
    io_timeout: Nanos,
    job: &mut Job,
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
    // One read at a time would take seconds on storage that a neighbour keeps busy.
    let mut setup = setup(engine, vec![device.clone()], load, io_timeout);
    // The limit holds for each queue, and a blocking engine has one in every thread.
    setup.load.most_commands /= setup.threads() as u64;
    let length = Length::Bytes(SAMPLES * block_bytes);
    let (workers, _, result) =
        job.run_workers(&format!("sampling {}", device.name), setup, length, |_| ())?;
    let read = workers.accounts[0].reads.count();
    let blank = workers.accounts[0].blank_reads;
    result.map(|()| ratio(100.0 * (read - blank) as f64, read as f64))
}
