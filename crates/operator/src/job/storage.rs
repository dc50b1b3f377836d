//! A location as arguments and variables. Credentials are never among the arguments.

use crate::resource::Location;
use feedbench_core::{Error, Result, suggest};
use feedbench_plan::uri::{
    Bucket, DATA_VARIABLE, Destination, KEYS, OUTPUT_VARIABLE, Parameters, Uri, check_endpoint,
};
use serde_json::{Value, json};

/// Where Linux and the image keep things. A claim mounted there would hide them.
const IMAGE_FOLDERS: [&str; 16] = [
    "bin", "boot", "dev", "etc", "home", "lib", "lib32", "lib64", "libx32", "proc", "run", "sbin",
    "sys", "tmp", "usr", "var",
];
const GOOGLE_KEY: &str = "gcp_credentials_path";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Output,
    Data,
}

/// What a location adds to the pod.
#[derive(Default)]
pub struct Wiring {
    pub arguments: Vec<String>,
    /// Of an output: only its endpoint and parameters, for a command that publishes nothing.
    pub access: Vec<String>,
    pub env: Vec<Value>,
    pub volumes: Vec<Value>,
    pub mounts: Vec<Value>,
    /// For the owned Secret.
    pub inline: Vec<(String, String)>,
}

pub struct Storage<'a> {
    location: &'a Location,
    role: Role,
    pub uri: Uri,
}

pub fn from_secret(variable: &str, secret: &str, key: &str, optional: bool) -> Value {
    json!({"name": variable, "valueFrom": {"secretKeyRef": {"name": secret, "key": key, "optional": optional}}})
}

fn check_sub_path(path: &str) -> Result<()> {
    let first = path.split('/').find(|segment| !matches!(*segment, "" | "."));
    match first {
        _ if path.starts_with('/') => Err(Error::input("the sub-path must not start with /")),
        Some(first) if !IMAGE_FOLDERS.contains(&first) => Ok(()),
        _ => Err(Error::input(format!(
            "the sub-path {path} is mounted at /{path}, where it would hide the image's own files; choose another"
        ))),
    }
}

impl<'a> Storage<'a> {
    /// The errors are OME's, as far as OME has them.
    pub fn new(location: &'a Location, role: Role) -> Result<Self> {
        let text = location
            .storage_uri
            .as_deref()
            .ok_or_else(|| Error::input("storageUri cannot be empty"))?;
        let uri: Uri =
            text.parse().map_err(|error: Error| error.within("error parsing storage URI"))?;
        Uri::without_credentials(text)?;
        location.endpoint.as_deref().map(check_endpoint).transpose()?;
        if let Uri::Pvc { subpath, .. } = &uri {
            check_sub_path(subpath)?;
        }
        let storage = Self { location, role, uri };
        if role == Role::Data && Bucket::new(&storage.uri, &storage.parameters(), &[])?.is_none() {
            return Err(Error::input("a bucket is s3://, az://, gs:// or oci://"));
        }
        let known = storage.secret_keys();
        let mut named = location.secret_ref.iter().flat_map(|secret| secret.keys.keys());
        named.find(|key| !known.contains(&key.as_str())).map_or(Ok(()), |key| {
            Err(suggest::unknown("credential in secretRef.keys", key, &known))
        })?;
        Ok(storage)
    }

    fn parameters(&self) -> Parameters {
        self.location.parameters.clone().into_iter().collect()
    }

    /// The parameters that a Secret can hold.
    fn secret_keys(&self) -> Vec<&'static str> {
        let own = KEYS.iter().filter(|key| key.scheme == self.uri.scheme());
        own.filter(|key| key.is_secret || key.name == GOOGLE_KEY).map(|key| key.name).collect()
    }

    fn inline_credentials(&self) -> impl Iterator<Item = (&'static str, &String)> {
        let keys = self.secret_keys().into_iter().filter(|&key| key != GOOGLE_KEY);
        keys.filter_map(|key| Some((key, self.location.parameters.get(key)?)))
    }

    /// OME admits more than can be written to.
    pub fn check_writable(&self) -> Result<()> {
        Destination::new(&self.uri, &self.parameters(), &[]).map(drop)
    }

    pub fn warnings(&self) -> Vec<String> {
        let field = if self.role == Role::Output { "outputLocation" } else { "target.bucket" };
        let mut all = self.uri.warnings(&self.parameters());
        all.extend(self.location.ignored.keys().map(|key| format!("The field {key} is ignored.")));
        all.extend(self.check_writable().err().map(|why| {
            format!("Results cannot be written there, so it will stay Pending: {why}.")
        }));
        let inline: Vec<&str> = self.inline_credentials().map(|pair| pair.0).collect();
        if !inline.is_empty() {
            let advice = match self.location.secret_ref {
                Some(_) => "remove what secretRef replaces",
                None => "use secretRef",
            };
            all.push(format!(
                "Whoever can read this BenchmarkJob can read {}; {advice}.",
                inline.join(" and ")
            ));
        }
        all.into_iter().map(|text| format!("{field}: {text}")).collect()
    }

    /// `owned` names the Secret that inline credentials go to.
    pub fn wiring(&self, owned: &str) -> Result<Wiring> {
        let (role, prefix) = if self.role == Role::Output {
            ("output", OUTPUT_VARIABLE)
        } else {
            ("data", DATA_VARIABLE)
        };
        let mut wiring = Wiring::default();
        let variable = |key: &str| format!("{prefix}{}", key.to_uppercase());
        let own = KEYS.iter().filter(|key| key.scheme == self.uri.scheme() && !key.is_secret);
        let mut public: Vec<(String, String)> = own
            .filter_map(|key| {
                Some((key.name.into(), self.location.parameters.get(key.name)?.clone()))
            })
            .collect();
        for (key, value) in self.inline_credentials().filter(|_| self.location.secret_ref.is_none())
        {
            wiring.env.push(from_secret(&variable(key), owned, &format!("{role}.{key}"), false));
            wiring.inline.push((format!("{role}.{key}"), value.clone()));
        }
        if let Some(secret) = &self.location.secret_ref {
            for key in self.secret_keys() {
                let named = secret.keys.get(key).map(String::as_str);
                if key == GOOGLE_KEY {
                    let name = format!("{role}-credentials");
                    let folder = format!("/run/feedbench-{role}");
                    let items = [json!({"key": named.unwrap_or("key.json"), "path": "key.json"})];
                    wiring.volumes.push(json!({"name": name, "secret": {"secretName": secret.name, "items": items}}));
                    wiring
                        .mounts
                        .push(json!({"name": name, "mountPath": folder, "readOnly": true}));
                    public.push((key.into(), format!("{folder}/key.json")));
                } else {
                    // Azure has three kinds of credential, of which one is enough.
                    wiring.env.push(from_secret(
                        &variable(key),
                        &secret.name,
                        named.unwrap_or(key),
                        named.is_none() && self.uri.scheme() == "az",
                    ));
                }
            }
        }
        if self.role == Role::Output {
            wiring
                .access
                .extend(public.iter().map(|(key, value)| format!("--parameter={key}={value}")));
            wiring.access.extend(
                self.location.endpoint.iter().map(|url| format!("--storage-endpoint={url}")),
            );
            wiring.arguments = self.uri.arguments(&public.into_iter().collect())?;
            wiring.arguments.extend(
                self.location
                    .endpoint
                    .iter()
                    .flat_map(|url| ["--storage-endpoint".into(), url.clone()]),
            );
        } else {
            wiring.arguments.extend(
                public.iter().map(|(key, value)| format!("--data-parameter={key}={value}")),
            );
            wiring
                .arguments
                .extend(self.location.endpoint.iter().map(|url| format!("--data-endpoint={url}")));
        }
        if let Uri::Pvc { claim, subpath } = &self.uri {
            let name = "benchmark-output-storage";
            wiring
                .volumes
                .push(json!({"name": name, "persistentVolumeClaim": {"claimName": claim}}));
            wiring.mounts.push(
                json!({"name": name, "mountPath": format!("/{subpath}"), "subPath": subpath}),
            );
        }
        Ok(wiring)
    }
}
