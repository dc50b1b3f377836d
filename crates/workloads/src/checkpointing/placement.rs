//! Which host plays which ranks, and the command that moves storage between the two phases.

use super::plan::{ReadBack, Run};
use feedbench_core::clock::{self, Nanos};
use feedbench_core::units::show_seconds;
use feedbench_core::{Error, Result};
use feedbench_harness::Job;
use feedbench_io::reactor::Totals;
use std::ops::Range;
use std::process::{Command, Stdio};
use std::time::Duration;

const LOOK_INTERVAL: Duration = Duration::from_millis(2);

pub struct Placement {
    /// The ranks that each host writes as.
    blocks: Vec<Range<u64>>,
    /// The ranks that load, which the hosts share in the same proportions.
    reading_blocks: Vec<Range<u64>>,
    host: usize,
    /// A host reads as the ranks of the host this far after it.
    shift: usize,
}

impl Placement {
    pub fn new(plan: &Run, job: &Job) -> Self {
        let writers = plan.workload.layout.ranks;
        let blocks = job.comm.hosts.split(writers);
        let edge = |writer: u64| writer * plan.workload.readers() / writers;
        Self {
            reading_blocks: blocks.iter().map(|block| edge(block.start)..edge(block.end)).collect(),
            blocks,
            host: job.comm.rank(),
            shift: usize::from(plan.read_back == ReadBack::OtherHost),
        }
    }

    fn source_host(&self) -> usize {
        (self.host + self.shift) % self.blocks.len()
    }

    pub fn writers(&self) -> Range<u64> {
        self.blocks[self.host].clone()
    }

    pub fn readers(&self) -> Range<u64> {
        self.reading_blocks[self.source_host()].clone()
    }

    /// The ranks that saved the state which this host loads.
    pub fn sources(&self) -> Range<u64> {
        self.blocks[self.source_host()].clone()
    }

    /// Fails if resharding leaves a host with nothing to read.
    pub fn check_readers(&self) -> Result<()> {
        if self.reading_blocks == self.blocks || !self.reading_blocks.iter().any(Range::is_empty) {
            return Ok(());
        }
        Err(Error::input(format!(
            "--num-processes-read leaves one of the {} hosts without a rank; give more, or fewer hosts",
            self.blocks.len()
        )))
    }

    /// The most ranks that this host plays at once.
    pub fn most(&self) -> u64 {
        self.writers().count().max(self.readers().count()) as u64
    }

    pub fn ends(&self) -> impl Iterator<Item = u64> {
        self.blocks.iter().map(|block| block.end)
    }

    pub fn host_writing_as(&self, rank: u64) -> u64 {
        self.blocks.partition_point(|block| block.end <= rank) as u64
    }

    pub fn host_reading_as(&self, rank: u64) -> u64 {
        let hosts = self.blocks.len() as u64;
        (self.host_writing_as(rank) + hosts - self.shift as u64) % hosts
    }

    /// Runs the command on every host. Returns the seconds until it had ended on all.
    pub fn remap(&self, command: &str, timeout: Nanos, job: &mut Job) -> Result<f64> {
        job.barrier()?;
        job.begin_stage("remapping");
        let began = clock::now();
        let failed = |why: String| Error::failed(format!("--remap-command {why}"));
        let mut shell = Command::new("sh");
        shell.args(["-c", command]).stdin(Stdio::null()).stdout(std::io::stderr());
        for name in feedbench_cluster::LAUNCHER_VARIABLES {
            shell.env_remove(name);
        }
        let places = [
            ("FEEDBENCH_RANK", self.host),
            ("FEEDBENCH_HOSTS", self.blocks.len()),
            ("FEEDBENCH_READS_FROM_RANK", self.source_host()),
        ];
        shell.envs(places.map(|(name, number)| (name, number.to_string())));
        let mut child = shell.spawn().map_err(|error| failed(format!("cannot start: {error}")))?;
        let outcome = loop {
            match child.try_wait() {
                Ok(Some(status)) if status.success() => break Ok(()),
                Ok(Some(status)) => break Err(failed(format!("ended with {status}"))),
                Err(error) => break Err(failed(format!("cannot be waited for: {error}"))),
                Ok(None) if clock::now() - began > timeout => {
                    let time = show_seconds(clock::seconds(timeout));
                    break Err(failed(format!("did not end within {time}; raise --io-timeout")));
                }
                Ok(None) => std::thread::sleep(LOOK_INTERVAL),
            }
            job.report(Totals::default(), None);
            if let Err(error) = job.check_interrupt() {
                break Err(error);
            }
        };
        // It may be stuck on a mount, so it is not waited for.
        let _ = child.kill();
        job.share_outcome(outcome)?;
        job.try_all_reduce(clock::now() - began, |most, more| *most = more.max(*most))
            .map(clock::seconds)
    }
}
