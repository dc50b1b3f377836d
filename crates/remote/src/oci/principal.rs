//! Who signs: a user, a user's session, or the instance that feedbench runs on.

use super::instance::Instance;
use super::signing::{Signer, parse_key};
use crate::clouds::profiles::{Profile, expand, read_section, read_text};
use crate::environment::variable;
use crate::fault::{Fault, Outcome};
use crate::link::Link;
use feedbench_core::secrets::remember;
use feedbench_core::suggest;
use feedbench_plan::uri::Parameters;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::Mutex;

const MODES: [&str; 4] =
    ["user_principal", "security_token", "instance_principal", "instance_obo_user"];
/// `oci session refresh` rewrites the token's file, so a long run reads it again.
const REREAD_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Region {
    pub name: String,
    pub domain: String,
}

impl Region {
    /// Regions of the smaller realms need an endpoint.
    pub fn named(name: &str) -> Self {
        let domain = match name {
            "eu-frankfurt-2" | "eu-madrid-2" => "oraclecloud.eu",
            "us-langley-1" | "us-luke-1" => "oraclegovcloud.com",
            _ if name.starts_with("us-gov-") => "oraclegovcloud.com",
            _ if name.starts_with("uk-gov-") => "oraclegovcloud.uk",
            _ => "oraclecloud.com",
        };
        Self { name: name.into(), domain: domain.into() }
    }

    pub fn url_of(&self, service: &str) -> String {
        format!("https://{service}.{}.{}", self.name, self.domain)
    }
}

pub fn no_region() -> Fault {
    Fault::fatal("give the parameter region, or put one in the OCI profile")
}

pub struct Identity {
    pub signer: Signer,
    pub region: Option<Region>,
    pub renew_at: Instant,
}

enum Source {
    /// `place` names the profile in a message.
    Config {
        profile: Profile,
        place: String,
        in_session: bool,
    },
    Instance(Box<Instance>),
}

pub struct Principal {
    source: Source,
    /// It beats the profile's and the instance's.
    region: Option<Region>,
    token: Option<String>,
    latest: Mutex<Option<Arc<Identity>>>,
}

fn read_config(parameters: &Parameters, in_session: bool) -> Outcome<Source> {
    let setting = |key, name| parameters.get(key).map(String::from).or_else(|| variable(name));
    let path = expand(&setting("config_file", "OCI_CONFIG_FILE").unwrap_or("~/.oci/config".into()));
    let name = setting("profile", "OCI_CLI_PROFILE").unwrap_or("DEFAULT".into());
    let no_credentials = |fault| Fault::fatal(format!("found no OCI credentials: {fault}"));
    let own = read_section(&path, &name).map_err(no_credentials)?;
    let own =
        own.ok_or_else(|| Fault::fatal(format!("{} has no profile '{name}'", path.display())))?;
    let mut profile = read_section(&path, "DEFAULT")?.unwrap_or_default();
    profile.extend(own);
    Ok(Source::Config {
        profile,
        place: format!("profile '{name}' of {}", path.display()),
        in_session,
    })
}

impl Principal {
    pub fn find(parameters: &Parameters, issuers: Link) -> Outcome<Self> {
        let token = parameters.get("security_token").map(String::from);
        token.iter().for_each(|token| remember(token));
        let instance = || Source::Instance(Box::new(Instance::new(issuers)));
        let (source, token) = match parameters.get("auth").unwrap_or(MODES[0]) {
            "user_principal" => (read_config(parameters, false)?, None),
            "security_token" => (read_config(parameters, true)?, token),
            "instance_principal" => (instance(), None),
            "instance_obo_user" if token.is_some() => (instance(), token),
            "instance_obo_user" => {
                return Err(Fault::fatal("instance_obo_user needs the parameter security_token"));
            }
            other => return Err(Fault::fatal(suggest::unknown("auth", other, &MODES).to_string())),
        };
        let region = parameters.get("region").map(Region::named);
        let principal = Self { source, region, token, latest: Mutex::default() };
        // A mistake in the profile is bad input, and shows without the network.
        if let Source::Config { profile, place, in_session } = &principal.source {
            principal.of_profile(profile, place, *in_session)?;
        }
        Ok(principal)
    }

    pub async fn identity(&self) -> Outcome<Arc<Identity>> {
        let mut latest = self.latest.lock().await;
        if let Some(identity) = latest.as_ref().filter(|found| Instant::now() < found.renew_at) {
            return Ok(identity.clone());
        }
        let mut identity = match &self.source {
            Source::Config { profile, place, in_session } => {
                self.of_profile(profile, place, *in_session)?
            }
            Source::Instance(instance) => {
                let mut identity = instance.identity().await?;
                identity.signer.delegation.clone_from(&self.token);
                identity
            }
        };
        identity.region = self.region.clone().or(identity.region);
        Ok(latest.insert(Arc::new(identity)).clone())
    }

    fn of_profile(&self, profile: &Profile, place: &str, in_session: bool) -> Outcome<Identity> {
        let get = |key: &str| {
            profile.get(key).ok_or_else(|| Fault::fatal(format!("{place} has no {key}")))
        };
        let key_file = expand(get("key_file")?);
        let key = parse_key(read_text(&key_file)?.as_bytes(), &key_file.to_string_lossy())?;
        let key_id = if in_session {
            let token = match &self.token {
                Some(token) if !profile.contains_key("security_token_file") => token.clone(),
                _ => read_text(&expand(get("security_token_file")?))?,
            };
            remember(token.trim());
            format!("ST${}", token.trim())
        } else {
            format!("{}/{}/{}", get("tenancy")?, get("user")?, get("fingerprint")?)
        };
        Ok(Identity {
            signer: Signer::new(key_id, key),
            region: profile.get("region").map(|name| Region::named(name)),
            renew_at: Instant::now() + REREAD_AFTER,
        })
    }
}
