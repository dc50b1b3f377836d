//! Decides this process's part: alone, the starter of a launcher, or one host of several.

use crate::cli::{Action, Cli, Placing, USUAL_HOST_TIMEOUT, Work};
use crate::mpirun::{put_this_host_first, tell_beginning, tell_ending};
use crate::{console, exit_code_of};
use feedbench_cluster::{Cluster, Launcher};
use feedbench_core::{Error, Result};
use feedbench_host::inventory;
use feedbench_workloads::{Fleet, part_company};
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
    let mut invocation = match action {
        Action::Measure(invocation) => *invocation,
        Action::Other(work) => return work(),
    };
    let Some(Placing { hosts, mpirun, .. }) = invocation.placing.take() else {
        return crate::execute(invocation, Fleet::default());
    };
    if let Some(mut mpirun) = mpirun {
        if let Work::Plan(plan) = &invocation.work
            && let Some((total, noun)) = plan.actors()
        {
            hosts.check(total, noun)?;
        }
        if !invocation.dry_run {
            put_this_host_first(&mut mpirun.hosts);
            return mpirun.run();
        }
        console::tell(&format!("Would start: {}", mpirun.shown()?));
    } else if hosts.count() > 1 && !invocation.dry_run {
        return Err(Error::input("the launcher does not tell its processes their MPI ranks"));
    }
    crate::execute(invocation, Fleet { hosts, cluster: None, is_launched })
}

fn as_one_of(launcher: Launcher, action: Result<Action>) -> u8 {
    let mut invocation = action.map(|action| match action {
        Action::Measure(invocation) => *invocation,
        Action::Other(_) => unreachable!("only a benchmark takes the flags of hosts"),
    });
    let placing = invocation.as_mut().ok().and_then(|invocation| invocation.placing.take());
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
        invocation.map_err(|error| part_company(&cluster, error)).and_then(|invocation| {
            let mut hosts = placing.map(|placing| placing.hosts).unwrap_or_default();
            hosts.counts.resize(cluster.size, None);
            crate::execute(
                invocation,
                Fleet { hosts, cluster: Some(cluster.clone()), is_launched: true },
            )
        });
    if let Err(error) = &outcome {
        cluster.raise(error);
    }
    let code = match cluster.rank {
        0 => told(outcome),
        _ if cluster.await_rank_0() => 0,
        _ => told(cluster.trouble().cloned().map_or(outcome, Err)),
    };
    if cluster.rank == 0 {
        tell_ending(code);
    }
    cluster.leave(code);
    code
}
