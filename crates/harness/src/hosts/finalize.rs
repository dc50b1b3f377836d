//! The end of a run on several hosts: rank 0 learns each one's share, and how it ended.

use crate::Job;
use crate::requests::Requests;
use feedbench_cluster::{Cluster, out_of_step};
use feedbench_core::metric::{self, Metric};
use feedbench_core::record::{Client, Host, Record, Straggler, Warning};
use feedbench_core::{Error, Result, stats};
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
struct FinalReport {
    host: Host,
    client: Client,
    warnings: Vec<Warning>,
    requests: Requests,
    error: Option<Error>,
}

/// The first cause that any host knows of.
fn cause(cluster: &Cluster, reports: &[&FinalReport]) -> Result<()> {
    let own_errors = reports.iter().filter_map(|report| {
        let error = report.error.clone().filter(|error| *error != out_of_step())?;
        Some(error.within(&report.host.name))
    });
    let first = cluster.abort_reason().cloned();
    let known = first.clone().filter(|error| *error != out_of_step());
    known.into_iter().chain(own_errors).next().or(first).map_or(Ok(()), Err)
}

/// Ends the run on all hosts, for a host that cannot even begin.
pub fn abort(cluster: &Cluster, error: Error) -> Error {
    cluster.raise(&error);
    cluster.gather_final(&FinalReport::default(), &mut || ());
    error
}

/// Adds the warnings that rank 0 does not have, each once, with the hosts that gave it.
fn merge_warnings(record: &mut Record, others: &[(usize, FinalReport)]) {
    let mut found: Vec<(&Warning, &str, usize)> = Vec::new();
    for (_, FinalReport { host, warnings, .. }) in others {
        for warning in warnings.iter().filter(|warning| !record.warnings.contains(warning)) {
            let is_alike =
                |known: &Warning| known.code == warning.code && known.subject == warning.subject;
            match found.iter_mut().find(|known| is_alike(known.0)) {
                Some(known) => known.2 += usize::from(known.1 != host.name),
                None => found.push((warning, &host.name, 0)),
            }
        }
    }
    for (warning, name, more) in found {
        let more = if more > 0 { format!(", and likewise on {more} more") } else { String::new() };
        let message = format!("On {name}{more}: {}", warning.message);
        record.add_warning(Warning { host: Some(name.into()), message, ..warning.clone() });
    }
}

fn straggler(hosts: &[Host], metric: Metric) -> Option<Straggler> {
    let values: Vec<f64> = hosts.iter().filter_map(|host| host.share.get(metric)).collect();
    let value = stats::max(&values)?;
    let median = stats::median(&values)?;
    let rank = hosts.iter().position(|host| host.share.get(metric) == Some(value))?;
    let host = hosts[rank].name.clone();
    Some(Straggler { host, rank: rank as u64, metric: metric.key(), value, median })
}

impl Job {
    /// Returns how the run ended on all hosts together.
    pub(crate) fn finalize(&mut self, outcome: Result<()>) -> Result<()> {
        let Some(cluster) = self.comm.cluster.clone() else { return outcome };
        if let Err(error) = &outcome {
            cluster.raise(error);
        }
        let client = self.record.client.clone();
        let offset = cluster.clock_offset();
        let host = self.host();
        host.share.set(metric::CPU_SECONDS, client.cpu_seconds);
        host.share.set(metric::PEAK_RSS_BYTES, client.peak_rss_bytes);
        host.clock_offset_seconds = offset.map(|offset| offset.seconds);
        host.clock_uncertainty_seconds = offset.map(|offset| offset.uncertainty_seconds);
        let own = FinalReport {
            host: host.clone(),
            client,
            warnings: self.record.warnings.clone(),
            requests: self.requests.clone(),
            error: outcome.err(),
        };
        let others = if self.share.is_whole() {
            cluster.gather_final(&own, &mut || self.keep_alive())
        } else {
            self.reduce(vec![(cluster.rank, own.clone())], Extend::extend).split_off(1)
        };
        let all: Vec<&FinalReport> =
            [&own].into_iter().chain(others.iter().map(|(_, f)| f)).collect();
        let outcome = cause(&cluster, &all);

        let record = &mut self.record;
        record.client = Client {
            cpu_seconds: all.iter().map(|each| each.client.cpu_seconds).sum(),
            peak_rss_bytes: all.iter().filter_map(|each| each.client.peak_rss_bytes).max(),
            host_cpu_seconds: all.iter().map(|each| each.client.host_cpu_seconds).sum(),
        };
        record.plan["hosts"] = serde_json::json!(self.comm.hosts);
        if outcome.is_ok() {
            merge_warnings(record, &others);
        }
        for (rank, report) in others {
            self.requests.add(report.requests);
            record.hosts.get_mut(rank).into_iter().for_each(|host| host.clone_from(&report.host));
        }
        record.straggler = self.delay_metric.and_then(|metric| straggler(&record.hosts, metric));
        outcome
    }
}
