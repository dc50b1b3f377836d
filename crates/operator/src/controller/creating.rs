//! Makes a BenchmarkJob's Job, and what that needs first.
//!
//! The Job has the BenchmarkJob's name, so the API server allows no second one, whatever happens here.

use super::{Context, claims};
use crate::job::{self, Blueprint, Owner, SSH_KEY};
use crate::resource::{Spec, kind};
use kube::ResourceExt;
use kube::api::{DynamicObject, PostParams};
use serde_json::Value;
use std::sync::atomic::Ordering::Relaxed;

/// Why there is no Job.
pub struct Obstacle {
    pub reason: &'static str,
    pub message: String,
    /// No watch tells when it is gone.
    pub needs_retry: bool,
}

fn obstacle(reason: &'static str, message: impl ToString, needs_retry: bool) -> Option<Obstacle> {
    Some(Obstacle { reason, message: message.to_string(), needs_retry })
}

pub fn code_of(error: &kube::Error) -> Option<u16> {
    if let kube::Error::Api(status) = error { Some(status.code) } else { None }
}

pub fn is_owned(object: &DynamicObject, by: &DynamicObject) -> bool {
    object.owner_references().iter().any(|owner| Some(&owner.uid) == by.metadata.uid.as_ref())
}

impl Context {
    /// Returns false if one of that name exists.
    pub(super) async fn create(&self, beside: &DynamicObject, object: Value) -> kube::Result<bool> {
        let name = object["kind"].as_str().unwrap_or_default();
        let api = self.api(beside, &kind(if name == "Job" { "batch" } else { "" }, "v1", name));
        match api
            .create(
                &PostParams::default(),
                &serde_json::from_value(object).map_err(kube::Error::SerdeError)?,
            )
            .await
        {
            Err(error) if code_of(&error) == Some(409) => Ok(false),
            created => created.map(|_| true),
        }
    }

    async fn create_all(
        &self,
        object: &DynamicObject,
        blueprint: Blueprint,
    ) -> kube::Result<Option<Obstacle>> {
        let Blueprint { job, preparation, helpers, mut secret, needs_key, .. } = blueprint;
        if let (Some(secret), true) = (&mut secret, needs_key) {
            match rcgen::KeyPair::generate() {
                Ok(key) => secret["stringData"][SSH_KEY] = key.serialize_pem().into(),
                Err(error) => return Ok(obstacle("NoKey", error, true)),
            }
        }
        // Their names come from their contents, so one that exists is from an earlier try.
        for helper in helpers.into_iter().chain(secret) {
            self.create(object, helper).await?;
        }
        if let Some(preparation) = &preparation
            && let Some(obstacle) = self.prepare(object, preparation).await?
        {
            return Ok(Some(obstacle));
        }
        if self.create(object, job).await? {
            self.counters.jobs_created.fetch_add(1, Relaxed);
            if let Some(preparation) = &preparation {
                self.remove_preparation(object, preparation).await?;
            }
            return Ok(None);
        }
        let name = object.name_any();
        let jobs = self.api(object, &super::jobs());
        Ok(match jobs.get_opt(&name).await? {
            Some(found) if is_owned(&found, object) => None,
            _ => obstacle(
                "JobNameTaken",
                format!("Another Job is named {name}; delete it, or choose another name."),
                true,
            ),
        })
    }

    pub(super) async fn start(&self, object: &DynamicObject) -> kube::Result<Option<Obstacle>> {
        let name = object.name_any();
        let uid = object.uid().unwrap_or_default();
        let owner =
            Owner { name: &name, uid: &uid, generation: object.metadata.generation.unwrap_or(0) };
        let blueprint =
            match Spec::of(&object.data).and_then(|spec| job::build(&spec, &owner, &self.image)) {
                Ok(Blueprint { unwritable: Some(why), .. }) => {
                    return Ok(obstacle("UnsupportedStorage", why, false));
                }
                Ok(blueprint) => blueprint,
                Err(error) => return Ok(obstacle("InvalidSpec", error, false)),
            };
        for claim in &blueprint.claims {
            let is_name = !claim.trim_matches('.').is_empty()
                && claim.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c));
            let found =
                if is_name { self.api(object, &claims()).get_opt(claim).await? } else { None };
            if found.is_none_or(|found| found.metadata.deletion_timestamp.is_some()) {
                return Ok(obstacle(
                    "ClaimNotFound",
                    format!(
                        "The claim {claim} is not in this namespace. The Job starts when it is."
                    ),
                    false,
                ));
            }
        }
        match self.create_all(object, blueprint).await {
            // A quota, a policy, or a field that the API server does not take.
            Err(kube::Error::Api(status)) if matches!(status.code, 400 | 403 | 422) => {
                Ok(obstacle("Rejected", &status.message, true))
            }
            created => created,
        }
    }
}
