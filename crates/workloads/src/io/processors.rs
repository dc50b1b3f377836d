//! A point's processors: choosing and tuning them, loading the others, and watching their cost.

use feedbench_core::clock::{self, MILLISECOND, Nanos};
use feedbench_core::stats::{self, ratio};
use feedbench_core::{Error, Result};
use feedbench_devices::topology;
use feedbench_devices::tuning::{self, Change, Tuner};
use feedbench_host::{cpus, usage};
use feedbench_plan::io::{Frequency, Point};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::JoinHandle;

const FREQUENCY_INTERVAL: Nanos = 500 * MILLISECOND;

/// What a point asks of the processors. Points that agree in it need no change between them.
pub fn demands(point: &Point) -> String {
    let Point { cpus, frequency, turbo, smt, siblings, stress, .. } = point;
    format!("{:?}", (cpus, frequency, turbo, smt, siblings, stress))
}

fn choose(point: &Point, list: Option<&[usize]>, siblings: Option<bool>) -> Result<Vec<usize>> {
    let count = point.cpus as usize;
    let chosen = match list {
        Some(list) => cpus::Cpus::choose(None, Some(&list[..count]))?.allowed,
        None => topology::choose(&topology::cores(), count, siblings)?,
    };
    if count > cpus::usable() {
        return Err(Error::input(format!(
            "--cpus {count} is more than this process's quota of {}",
            cpus::usable()
        )));
    }
    if point.stress && cpus::permitted().len() == count {
        return Err(Error::input(format!(
            "--stress needs a processor that --cpus {count} leaves free"
        )));
    }
    Ok(chosen)
}

fn turbo(point: &Point) -> Result<Option<Change>> {
    point.turbo.map_or(Ok(None), tuning::turbo)
}

fn frequency(point: &Point, cpu: usize) -> Result<Vec<Change>> {
    match &point.frequency {
        None => Ok(Vec::new()),
        Some(Frequency::Governor(name)) => Ok(tuning::governor(cpu, name)?.into_iter().collect()),
        Some(Frequency::Kilohertz(kilohertz)) => tuning::frequency(cpu, *kilohertz),
    }
}

/// Fails if the host lacks what the point asks for. Changes nothing.
pub fn check(point: &Point, list: Option<&[usize]>) -> Result<()> {
    let switches_smt = point.smt.map_or(Ok(None), tuning::smt)?.is_some();
    // Threads that are switched off cannot be counted yet.
    if !switches_smt || tuning::smt_is_on() {
        choose(point, list, if switches_smt { Some(false) } else { point.siblings })?;
    }
    turbo(point)?;
    frequency(point, cpus::permitted()[0]).map(drop)
}

/// A thread that computes on each processor that the point leaves free.
#[derive(Default)]
struct Stress {
    stop: Arc<AtomicBool>,
    /// Their own, which is no cost of the I/O.
    cpu_time: Arc<AtomicU64>,
    threads: Vec<JoinHandle<()>>,
}

impl Stress {
    fn start(&mut self, cpu: usize) -> Result<()> {
        let stop = self.stop.clone();
        let cpu_time = self.cpu_time.clone();
        let thread = std::thread::Builder::new().name("stress".into()).spawn(move || {
            let _ = cpus::confine_thread(&[cpu]);
            let mut value = cpu as u64;
            let mut told = 0;
            while !stop.load(Relaxed) {
                (0..20_000).for_each(|_| {
                    value = std::hint::black_box(feedbench_core::seed::mix(value + 1) >> 1)
                });
                let used = clock::from_seconds(usage::thread_cpu_seconds());
                cpu_time.fetch_add(used - std::mem::replace(&mut told, used), Relaxed);
            }
        });
        self.threads.push(
            thread.map_err(|error| Error::failed(format!("cannot start a thread: {error}")))?,
        );
        Ok(())
    }
}

impl Drop for Stress {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

#[derive(Default)]
pub struct Processors {
    pub chosen: Vec<usize>,
    demands: String,
    stress: Stress,
    tuner: Tuner,
}

impl Processors {
    pub fn set_for(&mut self, point: &Point, list: Option<&[usize]>) -> Result<()> {
        if self.demands == demands(point) {
            return Ok(());
        }
        self.restore()?;
        self.tuner.apply(point.smt.map_or(Ok(None), tuning::smt)?)?;
        self.tuner.apply(turbo(point)?)?;
        self.chosen = choose(point, list, point.siblings)?;
        // One by one, since processors can share their setting.
        self.chosen.iter().try_for_each(|&cpu| self.tuner.apply(frequency(point, cpu)?))?;
        let free =
            cpus::permitted().into_iter().filter(|cpu| point.stress && !self.chosen.contains(cpu));
        free.into_iter().try_for_each(|cpu| self.stress.start(cpu))?;
        self.demands = demands(point);
        Ok(())
    }

    pub fn restore(&mut self) -> Result<()> {
        (self.demands, self.stress) = Default::default();
        self.tuner
            .restore()
            .map_err(|error| error.and_then_say("`feedbench device restore` tries again."))
    }

    pub fn meter(&self) -> Meter<'_> {
        Meter { processors: self, first: None, last: None, next_frequency: 0, hertz: Vec::new() }
    }
}

/// The process's use of processors over the measured time, and their frequency.
pub struct Meter<'a> {
    processors: &'a Processors,
    /// The time, and the CPU-seconds.
    first: Option<(Nanos, f64)>,
    last: Option<(Nanos, f64)>,
    next_frequency: Nanos,
    hertz: Vec<f64>,
}

impl Meter<'_> {
    pub fn look(&mut self, is_measuring: bool) {
        let stress = clock::seconds(self.processors.stress.cpu_time.load(Relaxed));
        let now = clock::now();
        let used = usage::process_cpu_seconds() - stress;
        if is_measuring {
            self.first.get_or_insert((now, used));
        } else if self.first.is_some() {
            self.last.get_or_insert((now, used));
        }
        if is_measuring && now >= self.next_frequency {
            self.next_frequency = now + FREQUENCY_INTERVAL;
            self.hertz.extend(tuning::hertz(&self.processors.chosen));
        }
    }

    pub fn cores(&self) -> Option<f64> {
        let (first, last) = self.first.zip(self.last)?;
        ratio((last.1 - first.1).max(0.0), clock::seconds(last.0 - first.0))
    }

    pub fn hertz(&self) -> Option<f64> {
        stats::mean(&self.hertz)
    }
}
