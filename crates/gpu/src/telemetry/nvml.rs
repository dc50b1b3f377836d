//! Samples from NVML. Activity comes from its performance monitor, on Hopper and newer.

use super::Feed;
use super::tally::Link;
use crate::cuda;
use feedbench_core::{Error, Result};
use feedbench_tools::dcgmi::{Field, INTERVAL_MILLISECONDS, Sample};
use nvml_wrapper::enum_wrappers::device::{Clock, PcieUtilCounter};
use nvml_wrapper::enums::gpm::GpmMetricId;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::gpm::gpm_metrics_get;
use nvml_wrapper::{Device, Nvml};
use std::time::{Duration, Instant};

/// NVML's header asks for more than 100 ms between two samples of the performance monitor.
const INTERVAL: Duration = Duration::from_millis(INTERVAL_MILLISECONDS + 5);
const MIB: f64 = 1_048_576.0;
const MONITORED: [(Field, GpmMetricId, f64); 6] = [
    (Field::Graphics, GpmMetricId::GraphicsUtil, 1.0),
    (Field::SmActive, GpmMetricId::SmUtil, 1.0),
    (Field::SmOccupancy, GpmMetricId::SmOccupancy, 1.0),
    (Field::Dram, GpmMetricId::DramBwUtil, 1.0),
    (Field::Sent, GpmMetricId::PcieTxPerSec, MIB),
    (Field::Received, GpmMetricId::PcieRxPerSec, MIB),
];

/// A GPU as NVML and DCGM number it, which need not be as CUDA does.
#[derive(Clone)]
pub struct Identity {
    pub index: u32,
    pub name: Option<String>,
    pub link: Link,
}

impl Identity {
    /// Without the libraries to tell, the two numbers are taken to be one.
    pub fn of(gpu: u32) -> Self {
        let look_up = || {
            let nvml = Nvml::init().ok()?;
            let device = match cuda::Device::find(gpu).and_then(cuda::Device::pci_address) {
                Ok(address) => nvml.device_by_pci_bus_id(address).ok()?,
                Err(_) => nvml.device_by_index(gpu).ok()?,
            };
            let link = Link {
                generation: device.max_pcie_link_gen().ok(),
                lanes: device.max_pcie_link_width().ok(),
            };
            Some(Self { index: device.index().ok()?, name: device.name().ok(), link })
        };
        look_up().unwrap_or(Self { index: gpu, name: None, link: Link::default() })
    }
}

pub fn watch(index: u32, feed: &Feed) -> Result<()> {
    let nvml = Nvml::init().map_err(|error| {
        Error::input(format!(
            "cannot start NVML (libnvidia-ml.so.1, part of NVIDIA's driver): {error}"
        ))
    })?;
    let device = nvml
        .device_by_index(index)
        .map_err(|error| Error::input(format!("NVML cannot find GPU {index}: {error}")))?;
    let has_monitor = device.gpm_support().unwrap_or(false);
    let snapshot = || has_monitor.then(|| device.gpm_sample().ok()).flatten();
    let mut earlier = snapshot();
    let mut began = Instant::now();
    loop {
        std::thread::sleep(INTERVAL.saturating_sub(began.elapsed()));
        let later = snapshot();
        began = Instant::now();
        let mut sample = guards(&device);
        let monitored = earlier.as_ref().zip(later.as_ref()).and_then(|(earlier, later)| {
            gpm_metrics_get(&nvml, earlier, later, &MONITORED.map(|metric| metric.1)).ok()
        });
        for ((field, _, factor), result) in MONITORED.into_iter().zip(monitored.unwrap_or_default())
        {
            let value = result.ok().map(|result| result.value * factor);
            sample[field as usize] = value.filter(|value| value.is_finite() && *value >= 0.0);
        }
        if sample[Field::Received as usize].is_none() {
            coarse_activity(&device, &mut sample);
        }
        if !feed.push(&sample) {
            return Ok(());
        }
        earlier = later;
    }
}

fn scaled(value: Result<u32, NvmlError>, factor: f64) -> Option<f64> {
    value.ok().map(|value| f64::from(value) * factor)
}

fn guards(device: &Device) -> Sample {
    let mut sample = Sample::default();
    for (field, value) in [
        (Field::SmClock, scaled(device.clock_info(Clock::SM), 1e6)),
        (Field::MemoryClock, scaled(device.clock_info(Clock::Memory), 1e6)),
        (Field::Throttle, device.current_throttle_reasons().ok().map(|why| why.bits() as f64)),
        (Field::Replays, scaled(device.pcie_replay_counter(), 1.0)),
        (Field::Generation, scaled(device.current_pcie_link_gen(), 1.0)),
        (Field::Lanes, scaled(device.current_pcie_link_width(), 1.0)),
    ] {
        sample[field as usize] = value;
    }
    sample
}

/// Older GPUs count their link's kilobytes for 20 ms on request.
fn coarse_activity(device: &Device, sample: &mut Sample) {
    for (field, value) in [
        (Field::Graphics, scaled(device.utilization_rates().map(|busy| busy.gpu), 1.0)),
        (Field::Sent, scaled(device.pcie_throughput(PcieUtilCounter::Send), 1e3)),
        (Field::Received, scaled(device.pcie_throughput(PcieUtilCounter::Receive), 1e3)),
    ] {
        sample[field as usize] = sample[field as usize].or(value);
    }
}
