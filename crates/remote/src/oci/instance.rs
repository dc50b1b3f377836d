//! An instance's identity: its certificate buys a token for a key that is made here.

use super::principal::{Identity, Region};
use super::signing::{Signer, parse_key};
use crate::environment::variable;
use crate::fault::{Fault, Outcome};
use crate::link::{Link, parse_json};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use bytes::Bytes;
use feedbench_core::secrets::remember;
use getrandom::SysRng;
use getrandom::rand_core::UnwrapErr;
use http::Method;
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use ring::signature::RsaKeyPair;
use rsa::pkcs8::{EncodePrivateKey, EncodePublicKey};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use x509_cert::der::Decode;

const METADATA_URL: &str = "http://169.254.169.254/opc/v2";
const KEY_BITS: usize = 2048;
/// For a token that does not tell when it expires.
const ASSUMED_LIFE_SECONDS: i64 = 600;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RegionInfo {
    region_identifier: String,
    realm_domain_component: String,
}

#[derive(Deserialize)]
struct Issued {
    token: String,
}

pub struct Instance {
    issuers: Link,
    /// In DER: the private key, then the public one. Making one takes long enough to stall a run.
    session_key: OnceLock<Option<[Vec<u8>; 2]>>,
}

fn make_key() -> Option<[Vec<u8>; 2]> {
    let key = rsa::PrivateKey::new(&mut UnwrapErr(SysRng), KEY_BITS).ok()?;
    let public = key.to_public_key().to_public_key_der().ok()?;
    Some([key.to_pkcs8_der().ok()?.as_bytes().into(), public.into_vec()])
}

fn tenancy_of(certificate: &[u8]) -> Option<String> {
    let certificate = x509_cert::Certificate::from_der(certificate).ok()?;
    let subject = certificate.tbs_certificate().subject().to_string();
    let tenancy = subject.split([',', '+', '=']).find_map(|value| {
        value.strip_prefix("opc-tenant:").or_else(|| value.strip_prefix("opc-identity:"))
    });
    tenancy.map(String::from)
}

fn seconds_left(token: &str) -> Option<i64> {
    let claims = URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    let expires = serde_json::from_slice::<serde_json::Value>(&claims).ok()?["exp"].as_i64()?;
    Some(expires - jiff::Timestamp::now().as_second())
}

impl Instance {
    pub fn new(issuers: Link) -> Self {
        Self { issuers, session_key: OnceLock::new() }
    }

    async fn metadata(&self, path: &str) -> Outcome<Bytes> {
        let base = variable("OCI_METADATA_BASE_URL").unwrap_or(METADATA_URL.into());
        let request = http::Request::get(format!("{}/{path}", base.trim_end_matches('/')));
        Ok(self
            .issuers
            .exchange(request.header("authorization", "Bearer Oracle"), Bytes::new())
            .await?
            .1)
    }

    pub async fn identity(&self) -> Outcome<Identity> {
        let info: RegionInfo = parse_json(&self.metadata("instance/regionInfo").await?)?;
        let region = Region { name: info.region_identifier, domain: info.realm_domain_component };
        let unusable =
            || Fault::fatal("the instance's certificate cannot be read, or names no tenancy");
        let certificate =
            CertificateDer::from_pem_slice(&self.metadata("identity/cert.pem").await?)
                .map_err(|_| unusable())?;
        let chain = self.metadata("identity/intermediate.pem").await?;
        let chain =
            CertificateDer::pem_slice_iter(&chain).flatten().map(|der| STANDARD.encode(der));
        let chain: Vec<String> = chain.collect();
        let own_key = parse_key(&self.metadata("identity/key.pem").await?, "the instance's key")?;

        let fingerprint = digest(&SHA1_FOR_LEGACY_USE_ONLY, &certificate);
        let fingerprint: Vec<String> =
            fingerprint.as_ref().iter().map(|byte| format!("{byte:02X}")).collect();
        let key_id = format!(
            "{}/fed-x509/{}",
            tenancy_of(&certificate).ok_or_else(unusable)?,
            fingerprint.join(":")
        );
        let no_key = || Fault::fatal("cannot make a key for the session");
        let [private, public] =
            self.session_key.get_or_init(make_key).as_ref().ok_or_else(no_key)?;
        let body = serde_json::json!({
            "certificate": STANDARD.encode(&certificate),
            "publicKey": STANDARD.encode(public),
            "intermediateCertificates": chain,
        });
        let body = Bytes::from(body.to_string());
        let issuer = variable("OCI_SDK_AUTH_CLIENT_REGION_URL").unwrap_or(region.url_of("auth"));
        let url = format!("{}/v1/x509", issuer.trim_end_matches('/'));
        let request = Signer { signs_host: false, ..Signer::new(key_id, own_key) }.request(
            Method::POST,
            &url,
            &body,
        )?;
        let Issued { token } = parse_json(&self.issuers.exchange(request, body).await?.1)?;

        remember(&token);
        let life = seconds_left(&token).unwrap_or(ASSUMED_LIFE_SECONDS).clamp(2, 86_400);
        Ok(Identity {
            signer: Signer::new(
                format!("ST${token}"),
                RsaKeyPair::from_pkcs8(private).map_err(|_| no_key())?,
            ),
            region: Some(region),
            renew_at: Instant::now() + Duration::from_secs(life as u64 / 2),
        })
    }
}
