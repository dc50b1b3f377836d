//! The webhook's TLS server, and the plain one for health and metrics.

use crate::{log, webhook};
use bytes::Bytes;
use feedbench_core::{Error, Result};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

/// An update holds the old object and the new, and etcd takes 1.5 MiB of each.
const LARGEST_REVIEW: usize = 4 << 20;
const PATIENCE: Duration = Duration::from_secs(10);
/// Longer than the API server keeps an idle connection.
const IDLE_TIME: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Counters {
    pub is_leader: AtomicBool,
    pub reconciles: AtomicU64,
    pub reconcile_errors: AtomicU64,
    pub jobs_created: AtomicU64,
    admitted: AtomicU64,
    refused: AtomicU64,
}

impl Counters {
    /// In Prometheus's format.
    fn text(&self) -> String {
        let all = [
            (
                "leader",
                "1 if this replica runs the controller",
                self.is_leader.load(Relaxed).into(),
            ),
            ("reconciles_total", "Reconciliations", self.reconciles.load(Relaxed)),
            (
                "reconcile_errors_total",
                "Reconciliations that are retried after an error",
                self.reconcile_errors.load(Relaxed),
            ),
            ("jobs_created_total", "Jobs made", self.jobs_created.load(Relaxed)),
            ("admitted_total", "Requests that the webhook allowed", self.admitted.load(Relaxed)),
            ("refused_total", "Requests that it refused", self.refused.load(Relaxed)),
        ];
        let lines = all.map(|(name, help, value)| {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            let name = format!("feedbench_operator_{name}");
            format!("# HELP {name} {help}\n# TYPE {name} {kind}\n{name} {value}\n")
        });
        lines.concat()
    }
}

/// Reads its files for each handshake. While they do not fit each other, the last pair serves.
#[derive(Debug)]
struct Certificate {
    folder: PathBuf,
    latest: Mutex<Arc<CertifiedKey>>,
}

#[allow(deprecated, reason = "the other provider needs CMake and minutes to build")]
pub fn cryptography() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn read_pair(folder: &Path) -> Result<Arc<CertifiedKey>, Box<dyn std::error::Error>> {
    let chain = CertificateDer::pem_file_iter(folder.join("tls.crt"))?.collect::<Result<_, _>>()?;
    let key = PrivateKeyDer::from_pem_file(folder.join("tls.key"))?;
    Ok(Arc::new(CertifiedKey::from_der(chain, key, &cryptography())?))
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        match read_pair(&self.folder) {
            Ok(pair) => *latest = pair,
            Err(error) => log(format!("keeping the earlier certificate: {error}")),
        }
        Some(latest.clone())
    }
}

type Reply = (StatusCode, &'static str, String);

fn plain(code: StatusCode, text: impl Into<String>) -> Reply {
    (code, "text/plain; charset=utf-8", text.into())
}

async fn converse<Answer: Future<Output = Reply>>(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    answer: impl Fn(Request<Incoming>) -> Answer,
) {
    let service = hyper::service::service_fn(|request| {
        let answer = answer(request);
        async {
            let (code, kind, text) = answer.await;
            Response::builder()
                .status(code)
                .header("content-type", kind)
                .body(Full::new(Bytes::from(text)))
        }
    });
    let mut server = hyper::server::conn::http1::Builder::new();
    // A client that hangs up is no concern of ours.
    let _ = server
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIME)
        .serve_connection(TokioIo::new(stream), service)
        .await;
}

async fn listen<Work: Future<Output = ()> + Send + 'static>(
    address: SocketAddr,
    serve: impl Fn(TcpStream) -> Work + Send + 'static,
) -> Result<()> {
    let listener = TcpListener::bind(address)
        .await
        .map_err(|error| Error::cannot(format!("listen on {address}"), error))?;
    tokio::spawn(async move {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    drop(stream.set_nodelay(true).map(|()| tokio::spawn(serve(stream))))
                }
                // Out of descriptors, most likely.
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    });
    Ok(())
}

async fn admit(request: Request<Incoming>, counters: Arc<Counters>) -> Reply {
    let body = timeout(PATIENCE, Limited::new(request.into_body(), LARGEST_REVIEW).collect()).await;
    let review = body
        .ok()
        .and_then(Result::ok)
        .and_then(|body| serde_json::from_slice::<serde_json::Value>(&body.to_bytes()).ok());
    let Some(review) = review.filter(|review| review["request"].is_object()) else {
        return plain(StatusCode::BAD_REQUEST, "expected an AdmissionReview of at most 4 MiB\n");
    };
    let answer = webhook::review(&review).await;
    if answer["response"]["allowed"] == true { &counters.admitted } else { &counters.refused }
        .fetch_add(1, Relaxed);
    (StatusCode::OK, "application/json", answer.to_string())
}

pub async fn serve_webhook(
    address: SocketAddr,
    folder: &Path,
    counters: Arc<Counters>,
) -> Result<()> {
    let pair = read_pair(folder).map_err(|error| {
        Error::input(format!("cannot use tls.crt and tls.key in {}: {error}", folder.display()))
    })?;
    let certificate = Arc::new(Certificate { folder: folder.into(), latest: pair.into() });
    let config = rustls::ServerConfig::builder_with_provider(cryptography().into())
        .with_safe_default_protocol_versions();
    let config = config
        .expect("ring has the default versions")
        .with_no_client_auth()
        .with_cert_resolver(certificate);
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    let serve = move |stream| {
        let handshake = timeout(PATIENCE, acceptor.accept(stream));
        let counters = counters.clone();
        async move {
            if let Ok(Ok(stream)) = handshake.await {
                converse(stream, move |request| admit(request, counters.clone())).await;
            }
        }
    };
    listen(address, serve).await
}

/// Every replica serves the webhook, so each is ready once it listens.
pub async fn serve_health(address: SocketAddr, counters: Arc<Counters>) -> Result<()> {
    let answer = move |request: Request<Incoming>| {
        std::future::ready(match request.uri().path() {
            "/healthz" | "/readyz" => plain(StatusCode::OK, "ok\n"),
            "/metrics" => plain(StatusCode::OK, counters.text()),
            _ => plain(StatusCode::NOT_FOUND, "there are /healthz, /readyz and /metrics\n"),
        })
    };
    listen(address, move |stream| converse(stream, answer.clone())).await
}
