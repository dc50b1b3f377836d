//! Runs each argument as a job, side by side under MPI. Rank 0 prints their records as JSON.

use feedbench_cluster::{Cluster, Launcher};
use feedbench_harness::hosts::Communicator;
use feedbench_harness::{Job, Process};
use feedbench_plan::hosts::Hosts;
use std::sync::Arc;
use std::time::Duration;

fn main() {
    let launcher = Launcher::detect().expect("a launcher started this");
    let name = feedbench_host::inventory::host_name();
    let cluster = Arc::new(Cluster::join(launcher, &name, Duration::from_secs(60)).unwrap());
    let hosts = Hosts { counts: vec![None; cluster.size], ..Hosts::default() };
    let comm = Communicator::new(hosts, Some(cluster.clone()), false);
    let workloads = feedbench_workloads::WORKLOADS;
    let mut job = Job::new(Process { workloads, comm, ..Process::default() });
    let work = |line: String| {
        let workload = feedbench_workloads::find(line.split(' ').next().unwrap()).unwrap();
        let matches = workload.flags().get_matches_from(line.split(' '));
        let plan = workload.resolve(&matches, &mut Vec::new()).unwrap().plan;
        move |job: &mut Job| job.carry_out(&*plan)
    };
    let ended = job.side_by_side(std::env::args().skip(1).map(work).collect()).unwrap();
    let _ = job.conclude(Ok(()));
    if cluster.rank == 0 {
        let records: Vec<_> = ended.into_iter().map(|(record, _)| record).collect();
        println!("{}", serde_json::to_string(&records).unwrap());
    } else {
        cluster.await_rank_0();
    }
    cluster.leave(0);
}
