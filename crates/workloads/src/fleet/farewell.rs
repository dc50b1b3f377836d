//! The end of a run on several hosts: rank 0 learns each one's share, and how it ended.

use crate::Session;
use crate::requests::Requests;
use feedbench_cluster::{Cluster, out_of_step};
use feedbench_core::record::{Client, Host, Record, Straggler, Warning};
use feedbench_core::{Error, Result, stats};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
struct Farewell {
    host: Host,
    client: Client,
    warnings: Vec<Warning>,
    requests: Requests,
    error: Option<Error>,
}

/// The first cause that any host knows of.
fn cause(cluster: &Cluster, farewells: &[&Farewell]) -> Result<()> {
    let own_errors = farewells.iter().filter_map(|farewell| {
        let error = farewell.error.clone().filter(|error| *error != out_of_step())?;
        Some(error.within(&farewell.host.name))
    });
    let first = cluster.trouble().cloned();
    let known = first.clone().filter(|error| *error != out_of_step());
    known.into_iter().chain(own_errors).next().or(first).map_or(Ok(()), Err)
}

/// For a host that cannot even begin.
pub fn part_company(cluster: &Cluster, error: Error) -> Error {
    cluster.raise(&error);
    cluster.farewell(&Farewell::default(), &mut || ());
    error
}

/// Adds the warnings that rank 0 does not have, each once, with the hosts that gave it.
fn merge_warnings(record: &mut Record, others: &[(usize, Farewell)]) {
    let mut found: Vec<(&Warning, &str, usize)> = Vec::new();
    for (_, Farewell { host, warnings, .. }) in others {
        for warning in warnings.iter().filter(|warning| !record.warnings.contains(warning)) {
            match found.iter_mut().find(|known| known.0.code == warning.code) {
                Some(known) => known.2 += usize::from(known.1 != host.name),
                None => found.push((warning, &host.name, 0)),
            }
        }
    }
    for (Warning { code, message }, name, more) in found {
        let more = if more > 0 { format!(", and likewise on {more} more") } else { String::new() };
        record.warn(code, format!("On {name}{more}: {message}"));
    }
}

fn straggler(hosts: &[Host], metric: &str) -> Option<Straggler> {
    let values: Vec<f64> = hosts.iter().filter_map(|host| host.share.get(metric)).collect();
    let (value, median) = (stats::max(&values)?, stats::median(&values)?);
    let rank = hosts.iter().position(|host| host.share.get(metric) == Some(value))?;
    let host = hosts[rank].name.clone();
    Some(Straggler { host, rank: rank as u64, metric: metric.into(), value, median })
}

impl Session {
    /// Returns how the run ended on all hosts together.
    pub(crate) fn take_leave(&mut self, outcome: Result<()>) -> Result<()> {
        let Some(cluster) = self.fleet.cluster.clone() else { return outcome };
        if let Err(error) = &outcome {
            cluster.raise(error);
        }
        let (client, offset) = (self.record.client.clone(), cluster.clock_offset());
        let host = self.host();
        host.share.set("cpu_seconds", client.cpu_seconds);
        host.share.set("peak_rss_bytes", client.peak_rss_bytes);
        host.clock_offset_seconds = offset.map(|offset| offset.seconds);
        host.clock_uncertainty_seconds = offset.map(|offset| offset.uncertainty_seconds);
        let own = Farewell {
            host: host.clone(),
            client,
            warnings: self.record.warnings.clone(),
            requests: self.requests.clone(),
            error: outcome.err(),
        };
        let others = cluster.farewell(&own, &mut || self.stand_by());
        let all: Vec<&Farewell> = [&own].into_iter().chain(others.iter().map(|(_, f)| f)).collect();
        let outcome = cause(&cluster, &all);

        let record = &mut self.record;
        record.client = Client {
            cpu_seconds: all.iter().map(|each| each.client.cpu_seconds).sum(),
            peak_rss_bytes: all.iter().filter_map(|each| each.client.peak_rss_bytes).max(),
            host_cpu_seconds: all.iter().map(|each| each.client.host_cpu_seconds).sum(),
        };
        record.plan["hosts"] = serde_json::json!(self.fleet.hosts);
        if outcome.is_ok() {
            merge_warnings(record, &others);
        }
        for (rank, farewell) in others {
            self.requests.add(farewell.requests);
            record.hosts.get_mut(rank).into_iter().for_each(|host| host.clone_from(&farewell.host));
        }
        record.straggler = self.delay_metric.and_then(|metric| straggler(&record.hosts, metric));
        outcome
    }
}
