//! The objects that a BenchmarkJob stands for. The webhook builds them too, to check a spec.

mod overriding;
mod ownership;
mod storage;
mod workload;

pub use workload::Lines;

use crate::pod::KEY_VARIABLE;
use crate::resource::{BENCHMARK, GROUP, KIND, MANAGED_BY, OPERATOR, Spec, VERSION};
use feedbench_core::{Error, Result, seed};
use feedbench_plan::uri::Uri;
use serde_json::{Map, Value, json};
use storage::{Role, Storage, Wiring, from_secret};

/// The image's user.
const USER: u32 = 10_001;
const WORK: &str = "/var/lib/feedbench";
const DATA: &str = "/var/lib/feedbench-data";
const TARGET_VOLUME: &str = "benchmark-target";
const LONGEST_LABEL: usize = 63;
/// In the owned Secret.
pub const SSH_KEY: &str = "ssh-key";

pub struct Owner<'a> {
    pub name: &'a str,
    pub uid: &'a str,
    pub generation: i64,
}

pub struct Blueprint {
    pub job: Value,
    /// A Job that must complete before it.
    pub preparation: Option<Value>,
    /// To be made before the Job: a claim, a Service.
    pub helpers: Vec<Value>,
    /// Without its SSH key, if it `needs_key`.
    pub secret: Option<Value>,
    pub needs_key: bool,
    /// Those that must exist.
    pub claims: Vec<String>,
    pub lines: Lines,
    pub warnings: Vec<String>,
    /// Why no Job can be made, though OME would admit it.
    pub unwritable: Option<Error>,
}

impl Owner<'_> {
    /// Differs from any that a user would choose, and changes with `content`.
    fn name_for(&self, stem: &str, content: &str) -> String {
        format!(
            "{stem}-{:010x}",
            seed::derive_from_text(0, &format!("{} {content}", self.uid)) >> 24
        )
    }

    fn labels(&self) -> Value {
        json!({BENCHMARK: self.name, MANAGED_BY: OPERATOR})
    }

    fn object(&self, api_version: &str, kind: &str, name: &str) -> Value {
        let owner = json!({
            "apiVersion": format!("{GROUP}/{VERSION}"), "kind": KIND, "name": self.name, "uid": self.uid,
            "controller": true, "blockOwnerDeletion": true,
        });
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "labels": self.labels(), "ownerReferences": [owner]}})
    }

    fn check_name(&self, clients: u32) -> Result<()> {
        let longest =
            LONGEST_LABEL - if clients > 1 { format!("-{}", clients - 1).len() } else { 0 };
        if self.name.len() > longest || clients > 1 && self.name.contains('.') {
            return Err(Error::input(format!(
                "invalid name: it takes up to {longest} characters, and with several clients no dot"
            )));
        }
        Ok(())
    }
}

/// The storage under test: where it is for the command, and what that takes.
struct Target {
    place: String,
    wiring: Wiring,
    claim: Option<Value>,
    warnings: Vec<String>,
}

fn target(spec: &Spec, owner: &Owner, secret: &str) -> Result<Target> {
    let mounted = |claim_name: &str, sub_path: Option<&str>, claim| {
        let mut mount = json!({"name": TARGET_VOLUME, "mountPath": DATA});
        if let Some(path) = sub_path {
            mount["subPath"] = path.into();
        }
        let volumes = vec![
            json!({"name": TARGET_VOLUME, "persistentVolumeClaim": {"claimName": claim_name}}),
        ];
        Target {
            place: DATA.into(),
            wiring: Wiring { volumes, mounts: vec![mount], ..Wiring::default() },
            claim,
            warnings: Vec::new(),
        }
    };
    match (&spec.target.claim, &spec.target.storage_class, &spec.target.bucket) {
        (Some(claim), None, None) => match claim.sub_path.as_deref() {
            Some(path) if path.starts_with('/') || path.split('/').any(|part| part == "..") => {
                Err(Error::input("subPath must be relative, without '..'"))
            }
            sub_path => Ok(mounted(&claim.name, sub_path, None)),
        },
        (None, Some(class), None) => {
            let mode = class.access_mode.as_deref().unwrap_or(if spec.clients() > 1 {
                "ReadWriteMany"
            } else {
                "ReadWriteOnce"
            });
            let wanted = json!({"storageClassName": class.name, "accessModes": [mode], "resources": {"requests": {"storage": class.size}}});
            let name = owner.name_for(&format!("{}-data", owner.name), &wanted.to_string());
            let mut claim = owner.object("v1", "PersistentVolumeClaim", &name);
            claim["spec"] = wanted;
            Ok(mounted(&name, None, Some(claim)))
        }
        (None, None, Some(bucket)) => {
            let storage = Storage::new(bucket, Role::Data)?;
            let place = bucket.storage_uri.clone().unwrap_or_default();
            Ok(Target {
                place,
                wiring: storage.wiring(secret)?,
                claim: None,
                warnings: storage.warnings(),
            })
        }
        _ => Err(Error::input("give one of claim, storageClass and bucket")),
    }
}

fn claim_of(volume: &Value) -> Option<&str> {
    volume["persistentVolumeClaim"]["claimName"].as_str()
}

/// Kubernetes would replace `$(NAME)` with a variable, which may hold a credential.
fn literal(words: impl IntoIterator<Item = String>) -> Vec<String> {
    words.into_iter().map(|word| word.replace('$', "$$")).collect()
}

fn pod(image: &str, command: Vec<String>, arguments: Vec<String>, wirings: [&Wiring; 2]) -> Value {
    let all = |own: Value, part: fn(&Wiring) -> &Vec<Value>| -> Vec<Value> {
        own.as_array().into_iter().chain(wirings.map(part)).flatten().cloned().collect()
    };
    let resources = json!({"cpu": "2", "memory": "2Gi"});
    json!({
        "restartPolicy": "Never",
        "enableServiceLinks": false,
        "automountServiceAccountToken": false,
        "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}],
        "securityContext": {
            "runAsNonRoot": true, "runAsUser": USER, "runAsGroup": USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "volumes": all(json!([{"name": "feedbench-work", "emptyDir": {}}, {"name": "feedbench-tmp", "emptyDir": {}}]), |wiring| &wiring.volumes),
        "containers": [{
            "name": "feedbench",
            "image": image,
            "command": literal(command),
            "args": literal(arguments),
            "workingDir": WORK,
            "env": all(json!([]), |wiring| &wiring.env),
            "resources": {"requests": resources, "limits": resources},
            "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
            "volumeMounts": all(
                json!([{"name": "feedbench-work", "mountPath": WORK}, {"name": "feedbench-tmp", "mountPath": "/tmp"}]),
                |wiring| &wiring.mounts
            ),
        }],
    })
}

/// Makes an Indexed Job of it, with one pod on each node, and returns the Service that names them.
fn spread(job: &mut Value, owner: &Owner, service_name: &str, clients: u32) -> Value {
    let spec = &mut job["spec"];
    spec["completionMode"] = "Indexed".into();
    spec["completions"] = clients.into();
    spec["parallelism"] = clients.into();
    // A helper that missed the end must not keep the Job running.
    spec["successPolicy"] = json!({"rules": [{"succeededIndexes": "0"}]});
    let pod = &mut spec["template"]["spec"];
    pod["subdomain"] = service_name.into();
    if pod["affinity"]["podAntiAffinity"].is_null() {
        let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": owner.labels()}});
        pod["affinity"]["podAntiAffinity"] =
            json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]});
    }
    let mut service = owner.object("v1", "Service", service_name);
    service["spec"] =
        json!({"clusterIP": "None", "selector": owner.labels(), "publishNotReadyAddresses": true});
    service
}

pub fn build(spec: &Spec, owner: &Owner, image: &str) -> Result<Blueprint> {
    let output = Storage::new(&spec.output_location, Role::Output)
        .map_err(|error| error.within("invalid storage"))?;
    let clients = spec.clients();
    let secret_name = owner.name_for(owner.name, &owner.generation.to_string());
    let service_name = owner.name_for("feedbench", "");
    owner.check_name(clients)?;
    let target =
        target(spec, owner, &secret_name).map_err(|error| error.within("invalid target"))?;
    let mut lines = workload::lines(&spec.workload, &target.place, &target.wiring.arguments)
        .map_err(|error| error.within("invalid workload"))?;
    lines
        .run
        .extend(spec.result_folder_name.iter().map(|name| format!("--result-folder-name={name}")));
    let unwritable = output.check_writable().err();
    let mut wiring =
        if unwritable.is_some() { Wiring::default() } else { output.wiring(&secret_name)? };

    let mut command = vec![OPERATOR.to_string(), "pod".into()];
    if let Uri::Pvc { claim, subpath } = &output.uri {
        command.push(format!("--claim={claim}"));
        command.push(format!("--mounted={claim}=/{subpath}"));
    }
    let claims_under_test = target.wiring.volumes.iter().filter_map(claim_of);
    command.extend(claims_under_test.map(|claim| format!("--mounted={claim}={DATA}")));
    if clients > 1 {
        command.extend([
            format!("--clients={clients}"),
            format!("--job={}", owner.name),
            format!("--service={service_name}"),
        ]);
        wiring.env.push(from_secret(KEY_VARIABLE, &secret_name, SSH_KEY, false));
    }
    // A bucket under test may borrow the output's endpoint and parameters.
    let is_shared = matches!(&spec.target.bucket, Some(bucket) if bucket.storage_uri.iter().any(|uri| uri.starts_with(&format!("{}://", output.uri.scheme()))));
    let borrowed = wiring.access.iter().filter(|_| is_shared);
    command.extend(
        lines
            .datagen
            .iter()
            .flat_map(|own| own.iter().chain(borrowed.clone()))
            .map(|word| format!("--datagen={word}")),
    );
    command.push("--".into());
    let mut pod = pod(
        image,
        command,
        [&lines.run[..], &wiring.arguments].concat(),
        [&target.wiring, &wiring],
    );
    if let Some(name) = &spec.service_account_name {
        pod["serviceAccountName"] = name.as_str().into();
    }
    overriding::apply(&mut pod, &spec.pod_override);
    overriding::check(&pod).map_err(|error| error.within("invalid podOverride"))?;
    let preparation =
        target.claim.as_ref().and_then(|claim| ownership::grant_own_claim(&mut pod, claim, owner));

    let volumes = pod["volumes"].as_array().into_iter().flatten();
    let claims = volumes.filter_map(claim_of);
    let claims = claims
        .filter(|&name| target.claim.as_ref().is_none_or(|own| own["metadata"]["name"] != name))
        .map(String::from)
        .collect();
    let mut job = owner.object("batch/v1", "Job", owner.name);
    job["metadata"]["annotations"] = json!({"logging-forward": "true"});
    job["spec"] = json!({"backoffLimit": 0, "template": {"metadata": {"labels": owner.labels()}, "spec": pod}});
    let service = (clients > 1).then(|| spread(&mut job, owner, &service_name, clients));
    let inline: Map<String, Value> = target
        .wiring
        .inline
        .into_iter()
        .chain(wiring.inline)
        .map(|(key, value)| (key, value.into()))
        .collect();
    let secret = (clients > 1 || !inline.is_empty()).then(|| {
        let mut secret = owner.object("v1", "Secret", &secret_name);
        secret["immutable"] = true.into();
        secret["stringData"] = inline.into();
        secret
    });
    let helpers = target.claim.into_iter().chain(service).collect();
    let warnings = [output.warnings(), target.warnings].concat();
    Ok(Blueprint {
        job,
        preparation,
        helpers,
        secret,
        needs_key: clients > 1,
        claims,
        lines,
        warnings,
        unwritable,
    })
}
