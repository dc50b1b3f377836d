//! S3's settings and credentials, looked for in the order of AWS's own tools.

use super::aws_process::Process;
use super::profiles::{Profile, expand, read_section};
use super::{Adapter, Cloud, no_retries};
use crate::client::Setup;
use crate::environment::variable;
use crate::fault::{Fault, Outcome};
use crate::link::Link;
use feedbench_core::units::parse_switch;
use feedbench_plan::uri::Bucket;
use object_store::StaticCredentialProvider;
use object_store::aws::{
    AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential, AwsCredentialProvider,
    Checksum,
};
use std::sync::Arc;

/// The name of a directory bucket of S3 Express ends so.
const EXPRESS_SUFFIX: &str = "--x-s3";
/// Settings of the bucket that `object_store` reads under these names.
const BUCKET_VARIABLES: [&str; 4] =
    ["AWS_S3_EXPRESS", "AWS_REQUEST_PAYER", "AWS_SERVER_SIDE_ENCRYPTION", "AWS_SSE_KMS_KEY_ID"];

#[async_trait::async_trait]
impl Cloud for AmazonS3 {
    async fn secrets(&self) -> object_store::Result<Vec<String>> {
        let found = self.credentials().get_credential().await?;
        Ok([&found.key_id, &found.secret_key].into_iter().chain(&found.token).cloned().collect())
    }
}

fn with_variables(mut builder: AmazonS3Builder, names: &[&str]) -> Outcome<AmazonS3Builder> {
    for (name, value) in names.iter().filter_map(|name| Some((name, variable(name)?))) {
        builder = builder.with_config(name.to_lowercase().parse()?, value);
    }
    Ok(builder)
}

fn read_profile(named: Option<&str>) -> Outcome<Profile> {
    let name = named.unwrap_or("default");
    let in_config = if name == "default" { name.into() } else { format!("profile {name}") };
    let files = [
        ("AWS_CONFIG_FILE", "~/.aws/config", in_config.as_str()),
        ("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials", name),
    ];
    let mut merged: Option<Profile> = None;
    for (setting, usual, section) in files {
        let path = expand(&variable(setting).unwrap_or(usual.into()));
        if let Some(found) = if path.exists() { read_section(&path, section)? } else { None } {
            merged.get_or_insert_default().extend(found);
        }
    }
    if merged.is_none() && named.is_some() {
        return Err(Fault::fatal(format!(
            "AWS's config and credentials files have no profile '{name}'"
        )));
    }
    let mut profile = merged.unwrap_or_default();
    if let Some(services) = profile.get("services") {
        let path = expand(&variable(files[0].0).unwrap_or(files[0].1.into()));
        let section = read_section(&path, &format!("services {services}"))?.ok_or_else(|| {
            Fault::fatal(format!("{} has no section [services {services}]", path.display()))
        })?;
        profile.extend(section);
    }
    if let Some(endpoint) = profile.remove("s3.endpoint_url") {
        profile.insert("endpoint_url".into(), endpoint);
    }
    Ok(profile)
}

fn keys(get: impl Fn(&str) -> Option<String>) -> Outcome<Option<AwsCredentialProvider>> {
    match (get("aws_access_key_id"), get("aws_secret_access_key")) {
        (Some(key_id), Some(secret_key)) => {
            let credential = AwsCredential { key_id, secret_key, token: get("aws_session_token") };
            Ok(Some(Arc::new(StaticCredentialProvider::new(credential))))
        }
        (None, None) => Ok(None),
        _ => Err(Fault::fatal("credentials need both aws_access_key_id and aws_secret_access_key")),
    }
}

/// `issued` is a builder whose requests go to the issuers.
fn credentials(
    bucket: &Bucket,
    (name, profile): (Option<&str>, &Profile),
    issued: AmazonS3Builder,
) -> Outcome<AwsCredentialProvider> {
    let provider = |builder: AmazonS3Builder| Ok(builder.build()?.credentials().clone());
    let issued = with_variables(issued, &["AWS_ENDPOINT_URL_STS", "AWS_ROLE_SESSION_NAME"])?;
    let web_identity = |token_file: &str, role: &str| {
        if let Ok(token) = std::fs::read_to_string(token_file) {
            feedbench_core::secrets::remember(token.trim());
        }
        let builder = issued.clone().with_config(Key::WebIdentityTokenFile, token_file);
        provider(builder.with_config(Key::RoleArn, role))
    };
    if let Some(found) = keys(|key| bucket.parameters.get(key).map(String::from))? {
        return Ok(found);
    }
    if bucket.parameters.get("aws_profile").is_none() {
        if let Some(found) = keys(|key| variable(&key.to_uppercase()))? {
            return Ok(found);
        }
        if let Some((file, role)) =
            variable("AWS_WEB_IDENTITY_TOKEN_FILE").zip(variable("AWS_ROLE_ARN"))
        {
            return web_identity(&file, &role);
        }
    }
    if let Some((file, role)) = profile.get("web_identity_token_file").zip(profile.get("role_arn"))
    {
        return web_identity(file, role);
    }
    if ["role_arn", "sso_session", "sso_start_url"].iter().any(|key| profile.contains_key(*key)) {
        return Ok(Arc::new(Process::aws_cli(name.unwrap_or("default"))));
    }
    if let Some(found) = keys(|key| profile.get(key).cloned())? {
        return Ok(found);
    }
    if let Some(command) = profile.get("credential_process") {
        return Ok(Arc::new(Process::new(command)));
    }
    let container = [
        "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
        "AWS_CONTAINER_CREDENTIALS_FULL_URI",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    ];
    let [relative, full, token_file] = container.map(|name| variable(name).is_some());
    let disabled =
        variable("AWS_EC2_METADATA_DISABLED").is_some_and(|v| v.eq_ignore_ascii_case("true"));
    if disabled && !(relative || full && token_file) {
        return Err(Fault::fatal(
            "found no AWS credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE",
        ));
    }
    let mut builder = with_variables(issued, &container)?;
    if let Some(endpoint) = variable("AWS_EC2_METADATA_SERVICE_ENDPOINT") {
        builder = builder.with_metadata_endpoint(endpoint.trim_end_matches('/'));
    }
    provider(builder)
}

/// The library knows only `amazonaws.com`, and China's regions have a domain of their own.
fn endpoint_in_china(service: &str, region: &str) -> Option<String> {
    region.starts_with("cn-").then(|| format!("https://{service}.{region}.amazonaws.com.cn"))
}

/// For virtual-host style, the library expects the bucket's name in the endpoint already. `None`
/// if its host is an address, before which no name can stand.
fn with_bucket_as_host(endpoint: &str, bucket: &str) -> Option<String> {
    let (scheme, rest) = endpoint.split_once("://")?;
    let is_address = rest.starts_with('[')
        || rest.split([':', '/']).next()?.parse::<std::net::Ipv4Addr>().is_ok();
    let name =
        if rest.starts_with(&format!("{bucket}.")) { "".into() } else { format!("{bucket}.") };
    (!is_address).then(|| format!("{scheme}://{name}{rest}"))
}

pub fn set_up(bucket: &Bucket, issuers: Link, hash_uploads: bool) -> Outcome<Setup> {
    let parameter = |key| bucket.parameters.get(key).map(String::from);
    let name = parameter("aws_profile").or_else(|| variable("AWS_PROFILE"));
    let profile = read_profile(name.as_deref())?;
    let first = |variables: [&str; 2], key| {
        variables.into_iter().find_map(variable).or_else(|| profile.get(key).cloned())
    };
    let region = parameter("aws_region")
        .or_else(|| first(["AWS_REGION", "AWS_DEFAULT_REGION"], "region"))
        .unwrap_or("us-east-1".into());
    let endpoint = first(["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"], "endpoint_url");
    let is_virtual = match variable("AWS_VIRTUAL_HOSTED_STYLE_REQUEST") {
        Some(switch) => parse_switch(&switch)
            .map_err(|error| Fault::fatal(format!("AWS_VIRTUAL_HOSTED_STYLE_REQUEST: {error}")))?,
        None => profile.get("s3.addressing_style").is_some_and(|style| style == "virtual"),
    };
    let plain = AmazonS3Builder::new()
        .with_bucket_name(&bucket.name)
        .with_region(&region)
        .with_retry(no_retries());
    let mut issued = plain.clone().with_http_connector(issuers);
    if let Some(endpoint) = endpoint_in_china("sts", &region) {
        issued = issued.with_config(Key::StsEndpoint, endpoint);
    }
    let mut builder = with_variables(plain, &BUCKET_VARIABLES)?
        .with_credentials(credentials(bucket, (name.as_deref(), &profile), issued)?)
        .with_unsigned_payload(!hash_uploads)
        // One object is deleted by a DELETE, which every server has.
        .with_disable_bulk_delete(true);
    // A bucket with Object Lock takes nothing without a checksum. The setting is that of AWS's tools.
    let checksums = variable("AWS_REQUEST_CHECKSUM_CALCULATION")
        .or_else(|| profile.get("request_checksum_calculation").cloned());
    if hash_uploads && !checksums.is_some_and(|when| when.eq_ignore_ascii_case("when_required")) {
        builder = builder.with_checksum_algorithm(Checksum::SHA256);
    }
    let name = bucket.name.clone();
    let open = Box::new(move |endpoint: Option<&str>, link| {
        let builder = builder.clone().with_http_connector(link);
        let builder = match endpoint.map(String::from).or(endpoint_in_china("s3", &region)) {
            None if name.ends_with(EXPRESS_SUFFIX) => builder.with_s3_express(true),
            None => builder.with_virtual_hosted_style_request(is_virtual),
            Some(endpoint) => match with_bucket_as_host(&endpoint, &name).filter(|_| is_virtual) {
                Some(own) => builder.with_endpoint(own).with_virtual_hosted_style_request(true),
                None => builder.with_endpoint(endpoint),
            },
        };
        Ok(Box::new(Adapter(builder.build()?)) as _)
    });
    Ok(Setup { endpoint, open })
}
