//! Leader election by a Lease. Each replica times the holder's silence by its own clock.

use crate::log;
use crate::resource::{OPERATOR, kind};
use feedbench_core::Error;
use kube::api::{Api, DynamicObject, PostParams};
use serde_json::{Value, json};
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout, timeout_at};

pub struct Candidate {
    leases: Api<DynamicObject>,
    identity: String,
    length: Duration,
}

/// A Lease's spec as last seen, and since when it is so.
type Sighting = (Value, Instant);

fn leases() -> kube::api::ApiResource {
    kind("coordination.k8s.io", "v1", "Lease")
}

impl Candidate {
    pub fn new(client: kube::Client, namespace: &str, seconds: u32) -> Self {
        let identity = format!(
            "{}_{:08x}",
            feedbench_host::inventory::host_name(),
            RandomState::new().hash_one(()) as u32
        );
        Self {
            leases: Api::namespaced_with(client, namespace, &leases()),
            identity,
            length: Duration::from_secs(seconds.into()),
        }
    }

    /// Takes or renews it, if that is ours to do. Of two that try, the API server refuses one.
    async fn claim(&self, seen: &mut Sighting) -> kube::Result<bool> {
        let found = self.leases.get_opt(OPERATOR).await?;
        let mut lease = found
            .clone()
            .unwrap_or_else(|| DynamicObject::new(OPERATOR, &leases()).data(json!({})));
        let spec = &mut lease.data["spec"];
        let now = format!("{:.6}", jiff::Timestamp::now());
        if seen.0 != *spec {
            *seen = (spec.clone(), Instant::now());
        }
        let holder = spec["holderIdentity"].as_str().unwrap_or_default();
        if holder != self.identity {
            if !holder.is_empty()
                && seen.1.elapsed()
                    < Duration::from_secs(spec["leaseDurationSeconds"].as_u64().unwrap_or(0))
            {
                return Ok(false);
            }
            spec["leaseTransitions"] =
                spec["leaseTransitions"].as_u64().map_or(0, |count| count + 1).into();
            spec["holderIdentity"] = self.identity.as_str().into();
            spec["acquireTime"] = now.as_str().into();
        }
        spec["renewTime"] = now.into();
        spec["leaseDurationSeconds"] = self.length.as_secs().into();
        match found {
            Some(_) => self.leases.replace(OPERATOR, &PostParams::default(), &lease).await,
            None => self.leases.create(&PostParams::default(), &lease).await,
        }
        .map(|_| true)
    }

    pub async fn win(&self) {
        let mut seen = (Value::Null, Instant::now());
        loop {
            match timeout(self.length / 3, self.claim(&mut seen)).await {
                Ok(Ok(true)) => return log(format!("leading, as {}", self.identity)),
                Ok(Ok(false)) => {}
                Ok(Err(error)) => log(format!("cannot take the Lease: {error}")),
                Err(_) => log("the API server does not answer"),
            }
            sleep(self.length / 8).await;
        }
    }

    /// Returns well before another replica can take over.
    pub async fn hold(&self) -> Error {
        let mut seen = (Value::Null, Instant::now());
        let mut renewed = Instant::now();
        loop {
            sleep(self.length / 8).await;
            let began = Instant::now();
            let deadline = renewed + self.length * 2 / 3;
            match timeout_at(deadline, self.claim(&mut seen)).await {
                Ok(Ok(true)) => renewed = began,
                Ok(Err(error)) if Instant::now() < deadline => {
                    log(format!("cannot renew the Lease: {error}"))
                }
                _ => return Error::failed("lost the Lease"),
            }
        }
    }

    /// So that the next replica need not wait.
    pub async fn give_up(&self) {
        let release = async {
            let mut lease = self
                .leases
                .get(OPERATOR)
                .await
                .ok()
                .filter(|lease| lease.data["spec"]["holderIdentity"] == *self.identity)?;
            lease.data["spec"]["holderIdentity"] = "".into();
            self.leases.replace(OPERATOR, &PostParams::default(), &lease).await.ok()
        };
        let _ = timeout(self.length / 3, release).await;
    }
}
