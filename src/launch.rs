//! Decides this process's part: alone, the starter of a launcher, or one host of several.

use crate::cli::{Action, Cli};
use crate::mpirun::{self, put_this_host_first, tell_beginning, tell_ending};
use crate::{console, exit_code_of};
use feedbench_cluster::{Cluster, Launcher};
use feedbench_core::{Error, Result};
use feedbench_harness::flags::{Placing, USUAL_HOST_TIMEOUT};
use feedbench_harness::hosts::{Communicator, abort};
use feedbench_host::inventory;
use std::sync::Arc;
use std::time::Duration;

/// A launcher ends all processes when one fails. Rank 0 gets this long to be the one that says why.
const HEAD_START: Duration = Duration::from_secs(2);

fn told(outcome: Result<u8>) -> u8 {
    outcome.unwrap_or_else(|error| {
        console::tell_error(&error);
        exit_code_of(&error)
    })
}

/// Returns the exit code.
pub fn carry_out(cli: Result<Cli>) -> u8 {
    let launcher = Launcher::detect();
    let several = launcher.filter(|launcher| !launcher.is_alone());
    // After bad usage too: the others may have found no fault, and be waiting.
    let needs_all = cli.as_ref().map_or(true, |cli| cli.needs_all_hosts);
    match several {
        Some(launcher) if needs_all => as_one_of(launcher, cli.and_then(Cli::into_action)),
        Some(launcher) if launcher.rank > 0 => 0,
        _ => told(
            cli.and_then(Cli::into_action).and_then(|action| alone(action, launcher.is_some())),
        ),
    }
}

fn alone(action: Action, is_launched: bool) -> Result<u8> {
    let (workload, mut invocation) = match action {
        Action::Measure(workload, invocation) => (workload, *invocation),
        Action::Other(work) => return work(),
    };
    if invocation.placing.as_ref().is_some_and(|placing| placing.mpirun.is_some()) {
        invocation.check_placing()?;
    }
    let Some(Placing { hosts, mpirun, .. }) = invocation.placing.take() else {
        return crate::execute(workload, invocation, Communicator::default());
    };
    let dry_run = invocation.printing.dry_run;
    if let Some(mut mpirun) = mpirun {
        if !dry_run {
            put_this_host_first(&mut mpirun.hosts);
            return mpirun::run(&mpirun);
        }
        console::tell(&format!("Would start: {}", mpirun::shown(&mpirun)?));
    } else if hosts.count() > 1 && !dry_run {
        return Err(Error::input("the launcher does not tell its processes their MPI ranks"));
    }
    crate::execute(workload, invocation, Communicator::new(hosts, None, is_launched))
}

fn as_one_of(launcher: Launcher, action: Result<Action>) -> u8 {
    let mut invocation = action.map(|action| match action {
        Action::Measure(workload, invocation) => (workload, *invocation),
        Action::Other(_) => unreachable!("only a benchmark takes the flags of hosts"),
    });
    let placing = invocation.as_mut().ok().and_then(|(_, invocation)| invocation.placing.take());
    let timeout = placing.as_ref().map_or(USUAL_HOST_TIMEOUT, |placing| placing.timeout);
    let name = inventory::host_name();
    let cluster = match Cluster::join(launcher, &name, timeout) {
        Ok(cluster) => Arc::new(cluster),
        Err(error) => {
            if launcher.rank > 0 {
                std::thread::sleep(HEAD_START);
            }
            return told(Err(invocation.err().unwrap_or(error).within(name)));
        }
    };
    if cluster.rank == 0 {
        tell_beginning();
    }
    let outcome =
        invocation.map_err(|error| abort(&cluster, error)).and_then(|(workload, invocation)| {
            let mut hosts = placing.map(|placing| placing.hosts).unwrap_or_default();
            hosts.counts.resize(cluster.size, None);
            crate::execute(
                workload,
                invocation,
                Communicator::new(hosts, Some(cluster.clone()), true),
            )
        });
    if let Err(error) = &outcome {
        cluster.raise(error);
    }
    let code = match cluster.rank {
        0 => told(outcome),
        _ if cluster.await_rank_0() => 0,
        _ => told(cluster.abort_reason().cloned().map_or(outcome, Err)),
    };
    if cluster.rank == 0 {
        tell_ending(code);
    }
    cluster.leave(code);
    code
}
