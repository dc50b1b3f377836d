//! Reaches a server, and makes calls that each have a deadline.

use crate::messages::{Nothing, RATE_LIMITED, Reply, Version};
use base64::Engine;
use feedbench_core::units::show_seconds;
use feedbench_core::{Error, Result};
use feedbench_plan::vectors::Milvus;
use prost::Message;
use std::time::Duration;
use tokio::runtime::Runtime;
use tonic::Code;
use tonic::metadata::{Ascii, MetadataValue};
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};

const TOKEN_VARIABLE: &str = "MILVUS_TOKEN";
const CONNECT_TIME: Duration = Duration::from_secs(10);

/// Why a call brought no answer.
#[derive(Debug)]
pub(crate) enum Refusal {
    /// The server is there, and said no.
    Declined {
        reason: String,
        is_rate_limit: bool,
    },
    Lost(String),
}

#[derive(Clone)]
pub(crate) struct Connection {
    channel: Channel,
    token: Option<MetadataValue<Ascii>>,
    patience: Duration,
}

/// An error's causes say more than it does.
fn with_causes(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(error.source(), |cause| cause.source());
    causes.last().map_or(error.to_string(), |cause| cause.to_string())
}

impl Connection {
    pub async fn call<R: Reply>(
        &self,
        method: &str,
        message: impl Message + 'static,
    ) -> Result<R, Refusal> {
        let mut request = tonic::Request::new(message);
        if let Some(token) = &self.token {
            request.metadata_mut().insert("authorization", token.clone());
        }
        let path = format!("/milvus.proto.milvus.MilvusService/{method}")
            .parse()
            .expect("a method is a plain word");
        let mut grpc = tonic::client::Grpc::new(self.channel.clone());
        let answer = async {
            grpc.ready().await.map_err(|error| tonic::Status::unavailable(with_causes(&error)))?;
            grpc.unary(request, path, tonic_prost::ProstCodec::<_, R>::default()).await
        };
        let declined = |reason: &str, is_rate_limit| Refusal::Declined {
            reason: reason.into(),
            is_rate_limit,
        };
        let reply = match tokio::time::timeout(self.patience, answer).await {
            Ok(Ok(reply)) => reply.into_inner(),
            Ok(Err(status)) if std::error::Error::source(&status).is_some() => {
                return Err(Refusal::Lost(with_causes(&status)));
            }
            Ok(Err(status)) if status.code() == Code::Unavailable => {
                return Err(Refusal::Lost(status.message().into()));
            }
            Ok(Err(status)) => {
                return Err(declined(
                    status.message(),
                    status.code() == Code::ResourceExhausted
                        && status.message().contains("rate limit"),
                ));
            }
            Err(_) => {
                let patience = show_seconds(self.patience.as_secs_f64());
                return Err(Refusal::Lost(format!(
                    "no answer within {patience}, the --io-timeout"
                )));
            }
        };
        match reply.status().filter(|status| status.error_code != 0 || status.code != 0) {
            Some(status) => Err(declined(&status.reason, status.error_code == RATE_LIMITED)),
            None => Ok(reply),
        }
    }
}

pub struct Server {
    pub(crate) runtime: Runtime,
    pub(crate) connection: Connection,
    endpoint: Endpoint,
    pub(crate) settings: Milvus,
    pub version: String,
}

impl Server {
    pub fn connect(settings: &Milvus, patience: Duration, threads: usize) -> Result<Self> {
        let unreachable = |why: String| {
            Error::input(format!(
                "cannot use Milvus at {}: {why}; check the address, --milvus-ca and {TOKEN_VARIABLE}",
                settings.uri
            ))
        };
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(threads)
            .enable_all()
            .build();
        let runtime =
            runtime.map_err(|error| Error::failed(format!("cannot start threads: {error}")))?;
        let mut endpoint = Endpoint::from_shared(settings.uri.clone())
            .map_err(|error| unreachable(with_causes(&error)))?;
        if settings.uri.starts_with("https") {
            let trust = match &settings.ca_file {
                None => ClientTlsConfig::new().with_native_roots(),
                Some(path) => {
                    let read = |error| {
                        Error::input(format!("cannot read --milvus-ca {}: {error}", path.display()))
                    };
                    ClientTlsConfig::new()
                        .ca_certificate(Certificate::from_pem(std::fs::read(path).map_err(read)?))
                }
            };
            endpoint =
                endpoint.tls_config(trust).map_err(|error| unreachable(with_causes(&error)))?;
        }
        let token = std::env::var(TOKEN_VARIABLE)
            .ok()
            .filter(|token| !token.trim().is_empty())
            .map(|token| {
                let encoded = base64::engine::general_purpose::STANDARD.encode(token.trim());
                let mut value: MetadataValue<Ascii> = encoded.parse().expect("base64 is ASCII");
                value.set_sensitive(true);
                value
            });
        let endpoint = endpoint.connect_timeout(CONNECT_TIME);
        let channel = runtime.block_on(async { endpoint.connect_lazy() });
        let first = Connection { channel, token, patience: patience.min(CONNECT_TIME) };
        let version = match runtime.block_on(first.call::<Version>("GetVersion", Nothing {})) {
            Ok(version) => version.value,
            Err(Refusal::Lost(why) | Refusal::Declined { reason: why, .. }) => {
                return Err(unreachable(why));
            }
        };
        Ok(Self {
            runtime,
            connection: Connection { patience, ..first },
            endpoint,
            settings: settings.clone(),
            version,
        })
    }

    /// One more TCP connection, already made.
    pub(crate) fn another_connection(&self) -> Result<Connection> {
        let channel = self.runtime.block_on(async { self.endpoint.connect_lazy() });
        let connection = Connection { channel, ..self.connection.clone() };
        let greeted = self.runtime.block_on(connection.call::<Version>("GetVersion", Nothing {}));
        greeted.map(|_| connection).map_err(|refusal| self.explain("GetVersion", refusal))
    }

    pub(crate) fn explain(&self, method: &str, refusal: Refusal) -> Error {
        Error::failed(match refusal {
            Refusal::Declined { reason, .. } => format!("Milvus refused {method}: {reason}"),
            Refusal::Lost(why) => {
                format!("lost Milvus at {} during {method}: {why}", self.settings.uri)
            }
        })
    }
}
