//! The files of deploy/, for one namespace and image, and with a certificate.

use crate::resource::OPERATOR;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use clap::Args;
use feedbench_core::{Error, Result};

const USUAL_NAMESPACE: &str = "feedbench-system";
/// As the files have it, for kustomize to replace.
const IMAGE_IN_FILES: &str = "feedbench:latest";
const COMMON: [&str; 3] = [
    include_str!("../deploy/crd.yaml"),
    include_str!("../deploy/rbac.yaml"),
    include_str!("../deploy/operator.yaml"),
];
const NAMESPACE: &str = include_str!("../deploy/namespace.yaml");
const WEBHOOK: &str = include_str!("../deploy/webhook.yaml");
const CERTIFICATE: &str = include_str!("../deploy/certificate.yaml");

#[derive(Args)]
pub struct Flags {
    /// Container image for the operator and the benchmark pods
    #[arg(long, default_value = crate::USUAL_IMAGE)]
    image: String,
    /// Namespace for the operator; BenchmarkJobs can be in any namespace
    #[arg(long, default_value = USUAL_NAMESPACE)]
    namespace: String,
    /// Let cert-manager issue the webhook's certificate [default: make a new one, and print its key]
    #[arg(long)]
    cert_manager: bool,
    /// Webhook URL of an operator outside the cluster, such as https://10.0.0.5:9443/validate
    #[arg(long, value_name = "URL", conflicts_with = "cert_manager")]
    webhook_url: Option<String>,
}

/// They go into YAML as they are.
fn check(flag: &str, text: &str, also: &str) -> Result<()> {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || also.contains(c));
    if is_plain {
        Ok(())
    } else {
        Err(Error::input(format!("{flag} takes letters, digits and {also}")))
    }
}

/// The webhook, and the Secret with its certificate.
fn self_signed(flags: &Flags) -> Result<[String; 2]> {
    let mut names = vec![format!("{OPERATOR}.{}.svc", flags.namespace)];
    let mut webhook = in_namespace(WEBHOOK, flags);
    if let Some(url) = &flags.webhook_url {
        check("--webhook-url", url, ":/._-[]")?;
        let parsed = url.parse::<hyper::Uri>().ok().filter(|uri| uri.scheme_str() == Some("https"));
        let host = parsed
            .as_ref()
            .and_then(hyper::Uri::host)
            .ok_or_else(|| Error::input("--webhook-url starts with https://"))?;
        names.push(host.trim_matches(['[', ']']).into());
        let line = |line: &str| {
            if line.trim_start().starts_with("service:") {
                format!("    url: \"{url}\"\n")
            } else {
                format!("{line}\n")
            }
        };
        webhook = webhook.lines().map(line).collect();
    }
    let made = rcgen::generate_simple_self_signed(names)
        .map_err(|error| Error::cannot("make a certificate", error))?;
    let [certificate, key] =
        [made.cert.pem(), made.signing_key.serialize_pem()].map(|text| STANDARD.encode(text));
    let webhook = webhook
        .lines()
        .filter(|line| !line.contains("cert-manager.io"))
        .map(|line| format!("{line}\n"))
        .collect::<String>();
    let secret = format!(
        "apiVersion: v1\nkind: Secret\nmetadata: {{name: {OPERATOR}-tls, namespace: \"{}\"}}\ntype: kubernetes.io/tls\n\
         data:\n  tls.crt: {certificate}\n  tls.key: {key}\n",
        flags.namespace
    );
    Ok([
        secret,
        webhook.replace(
            "  clientConfig:\n",
            &format!("  clientConfig:\n    caBundle: {certificate}\n"),
        ),
    ])
}

fn in_namespace(file: &str, flags: &Flags) -> String {
    file.replace(USUAL_NAMESPACE, &flags.namespace)
}

pub fn render(flags: &Flags) -> Result<String> {
    check("--image", &flags.image, ":/._-@")?;
    check("--namespace", &flags.namespace, "-")?;
    let last = if flags.cert_manager {
        [CERTIFICATE, WEBHOOK].map(|file| in_namespace(file, flags))
    } else {
        self_signed(flags)?
    };
    // Deleting these objects must not take a namespace that has other things.
    let namespace = (flags.namespace == USUAL_NAMESPACE).then(|| NAMESPACE.to_string());
    let common = COMMON.map(|file| in_namespace(file, flags).replace(IMAGE_IN_FILES, &flags.image));
    Ok(namespace.into_iter().chain(common).chain(last).collect::<Vec<_>>().join("---\n"))
}
