//! Makes the operator's own claim writable, and leaves the owners and modes of the user's alone.
//!
//! A new volume usually belongs to root, and without privilege only `fsGroup` can change that. But
//! the kubelet applies `fsGroup` to every volume of a pod, recursively and for good. So a pod that
//! also mounts a volume of the user's has none, and an earlier pod applies it to the new claim alone.

use super::{DATA, Owner, TARGET_VOLUME, USER, claim_of};
use crate::resource::PREPARES;
use serde_json::{Value, json};

/// The kubelet makes these kinds of volume anew for each pod.
const PRIVATE_KINDS: [&str; 5] = ["emptyDir", "secret", "configMap", "projected", "downwardAPI"];

fn set_fs_group(pod: &mut Value) {
    pod["securityContext"]["fsGroup"] = USER.into();
    pod["securityContext"]["fsGroupChangePolicy"] = "OnRootMismatch".into();
}

/// The benchmark's pod without its work and its other volumes, so that it is scheduled alike.
fn preparing_job(pod: &Value, volume: &Value, owner: &Owner) -> Value {
    let mut pod = pod.clone();
    set_fs_group(&mut pod);
    pod["volumes"] = json!([volume]);
    let container = &mut pod["containers"][0];
    container["command"] = json!(["feedbench"]);
    container["args"] = json!(["--version"]);
    container["env"] = json!([]);
    container["envFrom"] = json!([]);
    container["volumeMounts"] = json!([{"name": TARGET_VOLUME, "mountPath": DATA}]);
    let name = owner.name_for("feedbench-prepare", &pod.to_string());
    let mut labels = owner.labels();
    labels[PREPARES] = name.as_str().into();
    let mut job = owner.object("batch/v1", "Job", &name);
    job["spec"] =
        json!({"backoffLimit": 0, "template": {"metadata": {"labels": labels}, "spec": pod}});
    job
}

/// Lets `pod` write to the claim that the operator makes. Returns a Job if one must run first.
pub fn grant_own_claim(pod: &mut Value, claim: &Value, owner: &Owner) -> Option<Value> {
    if !pod["securityContext"]["fsGroup"].is_null() {
        return None;
    }
    let volumes = pod["volumes"].as_array()?.clone();
    let is_own = |volume: &Value| {
        volume["name"] == TARGET_VOLUME && claim_of(volume) == claim["metadata"]["name"].as_str()
    };
    let is_private = |volume: &Value| PRIVATE_KINDS.iter().any(|&kind| !volume[kind].is_null());
    let own = volumes.iter().find(|volume| is_own(volume))?;
    if volumes.iter().all(|volume| is_own(volume) || is_private(volume)) {
        set_fs_group(pod);
        return None;
    }
    let job = preparing_job(pod, own, owner);
    let groups = &mut pod["securityContext"]["supplementalGroups"];
    *groups = groups.as_array().into_iter().flatten().cloned().chain([USER.into()]).collect();
    Some(job)
}
