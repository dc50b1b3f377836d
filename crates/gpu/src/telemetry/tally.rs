//! Samples summed up as they come, by AiSIO's rule, in memory that does not grow with time.

use feedbench_core::metric;
use feedbench_core::record::{Code, Metrics, Spread, Warning};
use feedbench_core::stats::ratio;
use feedbench_tools::dcgmi::{FIELDS, Field, Sample};
use std::collections::BTreeMap;

/// A sample is transferring above either of these.
const BUSY_BYTES_PER_SECOND: f64 = 100e6;
const BUSY_PERCENT: f64 = 1.0;
/// A clock sags if its mean is below this share of its highest.
const STEADY_CLOCK: f64 = 0.95;
/// The other bits say that the GPU is idle, or that its clocks were set.
const THROTTLES: [(u64, &str); 7] = [
    (0x4, "its power cap"),
    (0x8, "a hardware slowdown"),
    (0x20, "heat"),
    (0x40, "heat, in hardware"),
    (0x80, "the power brake"),
    (0x200, "the board's limit"),
    (0x400, "its reliability policy"),
];
/// Values that agree in exponent and ten bits more share a bucket.
const BUCKET_SHIFT: u32 = 42;

/// What the link can do at best, where that is known.
#[derive(Clone, Copy, Default)]
pub struct Link {
    pub generation: Option<u32>,
    pub lanes: Option<u32>,
}

#[derive(Default)]
struct Values {
    count: u64,
    sum: f64,
    least: Option<f64>,
    /// Each one's count and highest value.
    buckets: BTreeMap<u64, (u64, f64)>,
}

impl Values {
    fn add(&mut self, value: f64) {
        self.count += 1;
        self.sum += value;
        self.least = Some(self.least.map_or(value, |least| least.min(value)));
        let bucket = self.buckets.entry(value.abs().to_bits() >> BUCKET_SHIFT).or_default();
        *bucket = (bucket.0 + 1, bucket.1.max(value));
    }

    fn spread(&self) -> Option<Spread> {
        let rank = (self.count * 95).div_ceil(100);
        let mut seen = 0;
        let p95 = self.buckets.values().find(|bucket| {
            seen += bucket.0;
            seen >= rank
        });
        let min = self.least?;
        let max = self.buckets.last_key_value()?.1.1;
        Some(Spread { mean: self.sum / self.count as f64, p95: p95?.1, min, max })
    }
}

#[derive(Default)]
pub struct Tally {
    pub samples: u64,
    transferring: u64,
    values: [Values; FIELDS.len()],
    throttle_bits: u64,
    /// The counter as it was first and last seen.
    replays: Option<(f64, f64)>,
}

impl Tally {
    pub fn add(&mut self, sample: &Sample) {
        let get = |field: Field| sample[field as usize];
        self.samples += 1;
        if let Some(now) = get(Field::Replays) {
            self.replays = Some((self.replays.map_or(now, |seen| seen.0), now));
        }
        if get(Field::Received) > Some(BUSY_BYTES_PER_SECOND)
            || get(Field::Graphics) > Some(BUSY_PERCENT)
        {
            self.transferring += 1;
            self.throttle_bits |= get(Field::Throttle).unwrap_or(0.0) as u64;
            for (values, value) in self.values.iter_mut().zip(sample) {
                value.iter().for_each(|&value| values.add(value));
            }
        }
    }

    fn spread(&self, field: Field) -> Option<Spread> {
        self.values[field as usize].spread()
    }

    pub fn transferring_percent(&self) -> Option<f64> {
        ratio(100.0 * self.transferring as f64, self.samples as f64)
    }

    pub fn fields(&self) -> BTreeMap<String, Spread> {
        let named = FIELDS.iter().zip(&self.values);
        named.filter_map(|(field, values)| Some((field.1.into(), values.spread()?))).collect()
    }

    pub fn metrics(&self) -> Metrics {
        let received = self.spread(Field::Received);
        Metrics::default()
            .with(metric::GPU_PCIE_RX_BYTES_PER_SECOND, received.map(|rate| rate.mean))
            .with(metric::GPU_PCIE_RX_P95_BYTES_PER_SECOND, received.map(|rate| rate.p95))
            .with(metric::GPU_TRANSFERRING_PERCENT, self.transferring_percent())
    }

    pub fn warnings(&self, best: Link) -> Vec<Warning> {
        let idle = (self.transferring == 0).then(|| {
            "No sample showed the GPU transferring, so it has no figures. Check --gpu and \
             --destination, or run for longer."
                .into()
        });
        let replays = self.replays.filter(|(first, last)| last > first).map(|(first, last)| {
            format!("The GPU's link repeated {} packets. Check its slot and riser.", last - first)
        });
        let all = [
            (Code::GpuIdle, idle),
            (Code::GpuClock, self.sag(Field::SmClock, "SM")),
            (Code::GpuClock, self.sag(Field::MemoryClock, "memory")),
            (Code::GpuThrottled, self.throttling()),
            (Code::GpuReplays, replays),
            (Code::GpuLink, self.downtraining(Field::Generation, "generation", best.generation)),
            (Code::GpuLink, self.downtraining(Field::Lanes, "width", best.lanes)),
        ];
        let warning = |(code, message): (Code, Option<String>)| Some(Warning::new(code, message?));
        all.into_iter().filter_map(warning).collect()
    }

    fn sag(&self, field: Field, name: &str) -> Option<String> {
        let clock = self.spread(field).filter(|clock| clock.mean < STEADY_CLOCK * clock.max)?;
        let [mean, max] = [clock.mean, clock.max].map(|hertz| hertz / 1e6);
        Some(format!(
            "The GPU's {name} clock sagged to a mean of {mean:.0} MHz from {max:.0}. Lock its clocks \
             with nvidia-smi before comparing runs."
        ))
    }

    fn throttling(&self) -> Option<String> {
        let set = THROTTLES.iter().filter(|(bit, _)| self.throttle_bits & bit != 0);
        let causes = set.map(|cause| cause.1).collect::<Vec<_>>().join(" and ");
        (!causes.is_empty())
            .then(|| format!("The GPU was throttled by {causes}. Check its cooling and power."))
    }

    fn downtraining(&self, field: Field, name: &str, best: Option<u32>) -> Option<String> {
        let Spread { min, max, .. } = self.spread(field)?;
        let best = max.max(best.unwrap_or(0).into());
        (min < best).then(|| {
            format!("The GPU's link ran at {name} {min} where it can do {best}. Check its slot and power saving.")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tally(samples: impl IntoIterator<Item = Vec<(Field, f64)>>) -> Tally {
        let mut tally = Tally::default();
        for values in samples {
            let mut sample = Sample::default();
            values.into_iter().for_each(|(field, value)| sample[field as usize] = Some(value));
            tally.add(&sample);
        }
        tally
    }

    #[test]
    fn only_transferring_samples_count() {
        let idle = (0..60).map(|_| vec![(Field::Received, 100e6), (Field::Graphics, 1.0)]);
        let busy = (1..=19).map(|step| vec![(Field::Received, f64::from(step) * 1e9)]);
        let computing = vec![(Field::Received, 0.0), (Field::Graphics, 1.1)];
        let all = tally(idle.chain(busy).chain([computing]));
        assert_eq!(all.transferring_percent(), Some(25.0));
        let expected = Spread { mean: 9.5e9, p95: 18e9, min: 0.0, max: 19e9 };
        assert_eq!((all.fields()["pcie_rx_bytes_per_second"], all.fields().len()), (expected, 2));
    }

    #[test]
    fn days_of_samples_take_few_buckets() {
        let mut values = Values::default();
        (0..1_000_000).for_each(|step| values.add(30e9 + f64::from(step) * 30e3));
        assert!(values.buckets.len() < 1100);
        assert!((values.spread().unwrap().p95 / 58.5e9 - 1.0).abs() < 1.0 / 1024.0);
    }

    #[test]
    fn each_guard_has_its_warning() {
        let codes = |field, values: [f64; 2]| {
            let all = tally(values.map(|value| vec![(Field::Received, 1e9), (field, value)]));
            let warnings = all.warnings(Link { generation: Some(5), lanes: None });
            warnings.into_iter().map(|warning| warning.code.name().to_owned()).collect::<String>()
        };
        for (field, fine, bad, code) in [
            (Field::SmClock, [2e9, 1.9e9], [2e9, 1.5e9], "gpu_clock"),
            (Field::Throttle, [1.0, 2.0], [0.0, 4.0], "gpu_throttled"),
            (Field::Replays, [7.0, 7.0], [7.0, 8.0], "gpu_replays"),
            (Field::Generation, [5.0, 5.0], [4.0, 4.0], "gpu_link"),
            (Field::Lanes, [8.0, 8.0], [16.0, 8.0], "gpu_link"),
            (Field::Received, [0.0, 1e9], [0.0, 0.0], "gpu_idle"),
        ] {
            assert_eq!([codes(field, fine), codes(field, bad)], ["", code]);
        }
    }
}
