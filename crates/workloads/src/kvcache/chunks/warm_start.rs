//! Begins a trial in the middle of its load, where the cache has been in use for a while.
//!
//! Playing the earlier requests would take far longer than the trial, so only the cache's decisions
//! are made. Of the chunks that it then holds, only those that the trial will touch need files.

use super::cache::Cache;
use super::plan::Setup;
use super::sizing::Pass;
use super::source::{self, Request, Source};
use super::trial::Hosts;
use feedbench_core::{Error, Result};
use feedbench_harness::Job;
use feedbench_io::reactor::Totals;
use std::collections::BTreeSet;

/// A longer past hardly changes the cache, and would be gone through before every trial.
const MOST_EARLIER_REQUESTS: u64 = 100_000;

pub struct WarmStart {
    pub cache: Cache,
    /// The requests that follow, with their times counted from the first.
    pub source: Source,
}

/// Gives the cache a request, unless that belongs to another host's own cache. Returns what it evicts.
fn decide(cache: &mut Cache, request: &Request, number: u64, hosts: &Hosts) -> Option<Vec<u64>> {
    let is_own = hosts.serves(number);
    let decision = (is_own || hosts.share_cache).then(|| cache.serve(&request.chunks, is_own))?;
    Some(decision.writes.iter().filter_map(|write| write.1).collect())
}

fn show_life(number: u64, job: &mut Job) -> Result<()> {
    if number.is_multiple_of(1024) {
        job.report(Totals::default(), None);
        job.check_interrupt()?;
    }
    Ok(())
}

fn earlier_requests(pass: Pass) -> u64 {
    MOST_EARLIER_REQUESTS.min(pass.requests / 2)
}

/// Returns the speed-up at which a trial of so many seconds gets `rate` requests a second. The load's
/// mean rate would not do, since a trace has lulls and bursts.
pub fn speedup_for(
    (setup, pass): (&Setup, Pass),
    [rate, seconds]: [f64; 2],
    job: &mut Job,
) -> Result<f64> {
    // This refuses a trace whose time never advances.
    pass.speedup(Some(rate), 1.0)?;
    job.begin_stage("going through the requests");
    let mut first = None;
    for (number, request) in (0..).zip(source::start(setup)?) {
        let time = request?.seconds;
        show_life(number, job)?;
        let Some(count) = number.checked_sub(earlier_requests(pass)) else { continue };
        let span = time - *first.get_or_insert(time);
        if count as f64 >= rate * seconds && span > 0.0 {
            return Ok(rate * span / count as f64);
        }
    }
    Err(Error::input("the trace has too few requests for a trial"))
}

impl WarmStart {
    /// Takes an empty cache through the first half of the load.
    pub fn new(
        (setup, pass): (&Setup, Pass),
        mut cache: Cache,
        hosts: &Hosts,
        job: &mut Job,
    ) -> Result<Self> {
        job.begin_stage("going through the earlier requests");
        let mut source = source::start(setup)?;
        for (number, request) in (0..earlier_requests(pass)).zip(&mut source) {
            decide(&mut cache, &request?, number, hosts);
            show_life(number, job)?;
        }
        let mut first = None;
        let shifted = source.map(move |request| {
            request
                .map(|it| Request { seconds: it.seconds - *first.get_or_insert(it.seconds), ..it })
        });
        Ok(Self { cache, source: Box::new(shifted) })
    }

    /// Returns the chunks that this host has stored, and that any host asks for or evicts within the
    /// next so many seconds of the load.
    pub fn needed_chunks(self, seconds: f64, hosts: &Hosts, job: &mut Job) -> Result<Vec<u64>> {
        let mut later = self.cache.clone();
        let mut needed = BTreeSet::new();
        for (number, request) in (0..).zip(self.source) {
            let request = request?;
            if request.seconds > seconds {
                break;
            }
            if let Some(evicted) = decide(&mut later, &request, number, hosts) {
                let touched = evicted.into_iter().chain(request.chunks);
                needed.extend(touched.filter(|&chunk| self.cache.holds_own(chunk)));
            }
            show_life(number, job)?;
        }
        Ok(needed.into_iter().collect())
    }
}
