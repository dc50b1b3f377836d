//! Azure's credentials: a connection string, a key or a SAS, and otherwise an identity.

use super::{Adapter, Cloud, no_retries};
use crate::client::Setup;
use crate::environment::variable;
use crate::fault::{Fault, Outcome};
use crate::link::Link;
use feedbench_core::secrets::remember;
use feedbench_plan::uri::Bucket;
use object_store::azure::{AzureConfigKey, AzureCredential, MicrosoftAzure, MicrosoftAzureBuilder};

const IDENTITY_VARIABLES: [&str; 7] = [
    "AZURE_CLIENT_ID",
    "AZURE_CLIENT_SECRET",
    "AZURE_TENANT_ID",
    "AZURE_FEDERATED_TOKEN_FILE",
    "AZURE_AUTHORITY_HOST",
    "AZURE_USE_AZURE_CLI",
    "IDENTITY_ENDPOINT",
];

#[async_trait::async_trait]
impl Cloud for MicrosoftAzure {
    async fn secrets(&self) -> object_store::Result<Vec<String>> {
        Ok(match &*self.credentials().get_credential().await? {
            AzureCredential::BearerToken(token) => vec![token.clone()],
            AzureCredential::SASToken(pairs) => {
                pairs.iter().filter(|(name, _)| name == "sig").map(|pair| pair.1.clone()).collect()
            }
            AzureCredential::AccessKey(_) => Vec::new(),
        })
    }
}

#[derive(Debug, Default, PartialEq)]
struct Account {
    name: Option<String>,
    key: Option<String>,
    sas: Option<String>,
    endpoint: Option<String>,
}

fn parse_connection_string(text: &str) -> Outcome<Account> {
    let field = |wanted: &str| {
        let mut pairs = text.split(';').filter_map(|pair| pair.split_once('='));
        let (_, value) = pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted))?;
        Some(value.trim().to_string())
    };
    let name = field("AccountName");
    let by_suffix = name.as_ref().zip(field("EndpointSuffix")).map(|(name, suffix)| {
        let protocol = field("DefaultEndpointsProtocol").unwrap_or("https".into());
        format!("{protocol}://{name}.blob.{suffix}")
    });
    let key = field("AccountKey");
    let sas = field("SharedAccessSignature");
    if key.is_none() && sas.is_none() {
        return Err(Fault::fatal(
            "the connection string has no AccountKey or SharedAccessSignature",
        ));
    }
    Ok(Account { name, key, sas, endpoint: field("BlobEndpoint").or(by_suffix) })
}

/// `get` takes the end of a parameter's or a variable's name.
fn find_account(get: impl Fn(&str) -> Option<String>) -> Outcome<Option<Account>> {
    if let Some(text) = get("connection_string") {
        return parse_connection_string(&text).map(Some);
    }
    let key = get("account_key").or_else(|| get("key"));
    let sas = get("sas_token");
    Ok((key.is_some() || sas.is_some()).then_some(Account { key, sas, ..Account::default() }))
}

pub fn set_up(bucket: &Bucket, issuers: Link) -> Outcome<Setup> {
    let parameter = |key: &str| bucket.parameters.get(&format!("azure_{key}")).map(String::from);
    let from_variable = |key: &str| variable(&format!("AZURE_STORAGE_{}", key.to_uppercase()));
    let account = match find_account(parameter)? {
        Some(account) => account,
        None => find_account(from_variable)?.unwrap_or_default(),
    };
    let asked = parameter("account_name");
    if let Some((asked, found)) = asked.as_ref().zip(account.name.as_ref()).filter(|(a, b)| a != b)
    {
        return Err(Fault::fatal(format!(
            "the connection string is for the account '{found}', not for '{asked}'"
        )));
    }
    let name = asked.or(account.name).or_else(|| from_variable("account_name"));
    let plain = MicrosoftAzureBuilder::new()
        .with_account(name.ok_or_else(|| Fault::fatal("give the parameter azure_account_name"))?)
        .with_container_name(&bucket.name)
        .with_retry(no_retries());
    let mut issued = plain.clone().with_http_connector(issuers);
    if let Some(key) = account.key {
        remember(&key);
        issued = issued.with_access_key(key);
    } else if let Some(sas) = account.sas {
        sas.split(['&', '?']).filter_map(|pair| pair.strip_prefix("sig=")).for_each(remember);
        issued = issued.with_config(AzureConfigKey::SasKey, sas);
    } else {
        let token =
            variable("AZURE_FEDERATED_TOKEN_FILE").and_then(|f| std::fs::read_to_string(f).ok());
        token
            .iter()
            .chain(&variable("AZURE_CLIENT_SECRET"))
            .for_each(|secret| remember(secret.trim()));
        for (name, value) in
            IDENTITY_VARIABLES.iter().filter_map(|name| Some((name, variable(name)?)))
        {
            issued = issued.with_config(name.to_lowercase().parse()?, value.trim_end_matches('/'));
        }
    }
    // The library's message can quote a piece of the secret.
    let malformed =
        |_| Fault::fatal("Azure's credentials are malformed; copy the key or the SAS whole");
    let builder = plain.with_credentials(issued.build().map_err(malformed)?.credentials().clone());
    let open = Box::new(move |endpoint: Option<&str>, link| {
        let builder = builder.clone().with_http_connector(link);
        let builder = endpoint
            .map(String::from)
            .into_iter()
            .fold(builder, MicrosoftAzureBuilder::with_endpoint);
        Ok(Box::new(Adapter(builder.build()?)) as _)
    });
    Ok(Setup { endpoint: account.endpoint.or_else(|| from_variable("endpoint")), open })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_string_keeps_the_equals_signs_of_its_values() {
        let text = "DefaultEndpointsProtocol=https;AccountName=a;AccountKey=a2V5==;EndpointSuffix=core.chinacloudapi.cn";
        let account = parse_connection_string(text).unwrap();
        assert_eq!(account.key.as_deref(), Some("a2V5=="));
        assert_eq!(account.endpoint.as_deref(), Some("https://a.blob.core.chinacloudapi.cn"));
        assert!(parse_connection_string("AccountName=a").is_err());
    }
}
