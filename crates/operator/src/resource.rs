//! BenchmarkJob's fields, as deploy/crd.yaml has them. They are a contract: add, never rename.

use feedbench_core::{Error, Result};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::collections::BTreeMap;

pub const GROUP: &str = "feedbench.dev";
pub const VERSION: &str = "v1beta1";
pub const KIND: &str = "BenchmarkJob";
pub const OPERATOR: &str = "feedbench-operator";
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// OME's label, with the BenchmarkJob's name.
pub const BENCHMARK: &str = "benchmark";
/// Marks a pod that prepares a claim, with the name of its Job.
pub const PREPARES: &str = "feedbench.dev/prepares";

/// Objects are handled as JSON: one that does not fit a type would stop the watch of all.
pub fn kind(group: &str, version: &str, kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
}

pub fn benchmark_jobs() -> ApiResource {
    kind(GROUP, VERSION, KIND)
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub workload: Workload,
    pub target: Target,
    pub output_location: Location,
    pub result_folder_name: Option<String>,
    pub clients: Option<u32>,
    pub pod_override: Map<String, Value>,
    pub service_account_name: Option<String>,
    pub ttl_seconds_after_finished: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Workload {
    pub command: String,
    pub options: Map<String, Value>,
    pub datagen: Option<Map<String, Value>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Target {
    pub claim: Option<Claim>,
    pub storage_class: Option<Class>,
    pub bucket: Option<Location>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Claim {
    pub name: String,
    pub sub_path: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Class {
    pub name: String,
    pub size: Value,
    pub access_mode: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Location {
    pub storage_uri: Option<String>,
    pub parameters: BTreeMap<String, String>,
    pub secret_ref: Option<SecretRef>,
    pub endpoint: Option<String>,
    /// The other fields of OME's StorageSpec.
    #[serde(flatten)]
    pub ignored: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SecretRef {
    pub name: String,
    /// For a parameter, its key in the Secret.
    pub keys: BTreeMap<String, String>,
}

impl Spec {
    pub fn of(object: &Value) -> Result<Self> {
        Self::deserialize(&object["spec"])
            .map_err(|error| Error::input(format!("invalid spec: {error}")))
    }

    pub fn clients(&self) -> u32 {
        self.clients.unwrap_or(1)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    #[default]
    Pending,
    Running,
    Completed,
    Failed,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_transition_time: String,
}

/// What a pod tells of its run, in its termination message.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Results {
    pub summary: Option<String>,
    pub location: Option<String>,
    pub passed: Option<bool>,
    pub metrics: BTreeMap<String, f64>,
    pub warnings: Vec<String>,
    pub error: Option<String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub state: State,
    pub start_time: Option<String>,
    pub completion_time: Option<String>,
    pub failure_message: Option<String>,
    pub last_reconcile_time: Option<String>,
    pub conditions: Vec<Condition>,
    pub results: Option<Results>,
    pub job_uid: Option<String>,
    /// The generation at which the Job's time to live ran out. No Job is made for it again.
    pub expired_generation: Option<i64>,
}

impl Status {
    pub fn of(object: &DynamicObject) -> Self {
        Self::deserialize(&object.data["status"]).unwrap_or_default()
    }
}
