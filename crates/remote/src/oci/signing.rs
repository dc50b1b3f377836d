//! OCI's request signatures: RSA over chosen headers, one to a line.

use crate::fault::{Fault, Outcome};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{Method, Uri, request};
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;

pub struct Signer {
    pub key_id: String,
    pub key: RsaKeyPair,
    /// The user on whose behalf an instance acts.
    pub delegation: Option<String>,
    /// All services but the issuer of tokens want the host signed.
    pub signs_host: bool,
}

/// `what` names the key in a message.
pub fn parse_key(pem: &[u8], what: &str) -> Outcome<RsaKeyPair> {
    let key = match PrivateKeyDer::from_pem_slice(pem) {
        Ok(PrivateKeyDer::Pkcs1(der)) => RsaKeyPair::from_der(der.secret_pkcs1_der()).ok(),
        Ok(PrivateKeyDer::Pkcs8(der)) => RsaKeyPair::from_pkcs8(der.secret_pkcs8_der()).ok(),
        _ => None,
    };
    key.ok_or_else(|| {
        let problem = match String::from_utf8_lossy(pem).contains("ENCRYPTED") {
            true => "has a pass phrase; make a copy without one with `openssl pkey`",
            false => "is not a private RSA key of 2048 to 4096 bits in PEM form",
        };
        Fault::fatal(format!("{what} {problem}"))
    })
}

impl Signer {
    pub fn new(key_id: String, key: RsaKeyPair) -> Self {
        Self { key_id, key, delegation: None, signs_host: true }
    }

    /// The body of a POST is JSON.
    pub fn request(&self, method: Method, url: &str, body: &[u8]) -> Outcome<request::Builder> {
        let uri: Uri = url.parse().map_err(|_| Fault::fatal(format!("{url} is no URL")))?;
        let target = uri.path_and_query().map_or("/", |target| target.as_str());
        let mut signed = vec![
            ("date", jiff::Timestamp::now().strftime("%a, %d %b %Y %H:%M:%S GMT").to_string()),
            ("(request-target)", format!("{} {target}", method.as_str().to_lowercase())),
        ];
        signed.extend(
            uri.authority().filter(|_| self.signs_host).map(|host| ("host", host.to_string())),
        );
        signed.extend(self.delegation.clone().map(|token| ("opc-obo-token", token)));
        if method == Method::POST {
            signed.extend([
                ("content-length", body.len().to_string()),
                ("content-type", "application/json".into()),
                (
                    "x-content-sha256",
                    STANDARD.encode(ring::digest::digest(&ring::digest::SHA256, body)),
                ),
            ]);
        }
        let lines: Vec<String> =
            signed.iter().map(|(name, value)| format!("{name}: {value}")).collect();
        let mut signature = vec![0; self.key.public().modulus_len()];
        let random = ring::rand::SystemRandom::new();
        self.key
            .sign(&RSA_PKCS1_SHA256, &random, lines.join("\n").as_bytes(), &mut signature)
            .map_err(|_| Fault::fatal("the key cannot sign"))?;
        let names: Vec<&str> = signed.iter().map(|(name, _)| *name).collect();
        let authorization = format!(
            r#"Signature algorithm="rsa-sha256",headers="{}",keyId="{}",signature="{}",version="1""#,
            names.join(" "),
            self.key_id,
            STANDARD.encode(signature)
        );
        let request =
            http::Request::builder().method(method).uri(uri).header("authorization", authorization);
        let headers = signed.into_iter().filter(|(name, _)| !name.starts_with('('));
        Ok(headers.fold(request, |request, (name, value)| request.header(name, value)))
    }
}
