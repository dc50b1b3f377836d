//! One HTTP exchange, with a deadline on every stretch in which nothing moves.

use crate::fault::{Fault, Kind, Outcome};
use bytes::Bytes;
use feedbench_core::units::show_seconds;
use futures_util::stream::{self, BoxStream, StreamExt};
use http::header::{CONTENT_LENGTH, USER_AGENT};
use http::{HeaderValue, Method, request};
use http_body::{Body, Frame, SizeHint};
use object_store::client::{HttpError, HttpErrorKind, HttpResponse, HttpResponseBody};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::time::{Instant, Sleep};

/// An upload shows life each time that the connection takes this much.
const SLICE_BYTES: usize = 1 << 20;
/// S3 drops an idle connection after about 20 s, and a request on that would count as a retry.
const IDLE_TIME: Duration = Duration::from_secs(15);

/// A request's body.
pub struct Content {
    pub len: u64,
    pub slices: BoxStream<'static, std::io::Result<Bytes>>,
}

impl Content {
    pub fn of(pieces: Vec<Bytes>) -> Self {
        let len = pieces.iter().map(|piece| piece.len() as u64).sum();
        let cut = |piece: Bytes| {
            let starts = (0..piece.len()).step_by(SLICE_BYTES);
            starts.map(move |start| Ok(piece.slice(start..piece.len().min(start + SLICE_BYTES))))
        };
        Self { len, slices: stream::iter(pieces.into_iter().flat_map(cut)).boxed() }
    }
}

#[derive(Clone, Debug)]
pub struct Transport {
    client: reqwest::Client,
    patience: Duration,
}

/// Reading the system's certificates is slow, so all connections share one reading.
#[expect(deprecated, reason = "the other provider would add minutes of C to every build")]
fn tls() -> rustls::ClientConfig {
    static CONFIG: OnceLock<rustls::ClientConfig> = OnceLock::new();
    let make = || {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        rustls::ClientConfig::builder_with_provider(Arc::new(
            rustls::crypto::ring::default_provider(),
        ))
        .with_safe_default_protocol_versions()
        .expect("ring has the default versions")
        .with_root_certificates(roots)
        .with_no_client_auth()
    };
    CONFIG.get_or_init(make).clone()
}

fn broken(host: &str, error: &reqwest::Error) -> Fault {
    let cause = Fault::from_library(error, Kind::Transient);
    match cause.message {
        _ if cause.kind != Kind::Transient => cause,
        why if why.contains("certificate") => {
            Fault::fatal(format!("{host}: {why}; set SSL_CERT_FILE to its CA certificate"))
        }
        why if why.contains("InvalidContentType") => {
            Fault::fatal(format!("{host} does not speak TLS; write its endpoint with http://"))
        }
        why if error.is_builder() => Fault::fatal(format!("{host}: {why}")),
        why => Fault::new(Kind::Transient, format!("{host}: {why}")),
    }
}

fn stalled(host: &str, patience: Duration) -> Fault {
    let time = show_seconds(patience.as_secs_f64());
    Fault::new(Kind::Transient, format!("{host} was silent for {time}"))
}

impl Transport {
    /// Connections belong to the runtime that made them, so one that is `shared` keeps none.
    pub fn new(patience: Duration, shared: bool, through_proxy: bool) -> Outcome<Self> {
        // HTTP/2 would put all requests on one connection, and so on one server and one core.
        let mut builder = reqwest::Client::builder()
            .tls_backend_preconfigured(tls())
            .http1_only()
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .pool_idle_timeout(IDLE_TIME)
            .pool_max_idle_per_host(if shared { 0 } else { usize::MAX });
        if !through_proxy {
            builder = builder.no_proxy();
        }
        let client = builder.build().map_err(|error| Fault::from_library(&error, Kind::Fatal))?;
        Ok(Self { client, patience })
    }

    /// Any answer but a success is a fault.
    pub async fn send(&self, mut head: request::Parts, content: Content) -> Outcome<HttpResponse> {
        const AGENT: &str = concat!("feedbench/", env!("CARGO_PKG_VERSION"));
        head.headers.insert(USER_AGENT, HeaderValue::from_static(AGENT));
        if content.len > 0 || matches!(head.method, Method::PUT | Method::POST) {
            head.headers.insert(CONTENT_LENGTH, content.len.into());
        }
        let host = head.uri.authority().map_or(String::new(), ToString::to_string);
        let moved = Arc::new(AtomicBool::new(false));
        let body = if content.len == 0 {
            Bytes::new().into()
        } else {
            let moved = moved.clone();
            reqwest::Body::wrap_stream(
                content.slices.inspect(move |_| moved.store(true, Ordering::Relaxed)),
            )
        };
        let request = http::Request::from_parts(head, body).try_into();
        let failed = |error: reqwest::Error| broken(&host, &error.without_url());
        let mut answer = std::pin::pin!(self.client.execute(request.map_err(failed)?));
        let response = loop {
            match tokio::time::timeout(self.patience, &mut answer).await {
                Ok(response) => break http::Response::from(response.map_err(failed)?),
                Err(_) if moved.swap(false, Ordering::Relaxed) => {}
                Err(_) => return Err(stalled(&host, self.patience)),
            }
        };
        let patience = self.patience;
        let watch = |body| Watched { body, host, patience, timer: None, is_waiting: false };
        let (head, body) = response.map(watch).map(HttpResponseBody::new).into_parts();
        if head.status.is_success() {
            return Ok(HttpResponse::from_parts(head, body));
        }
        let body = body.bytes().await.unwrap_or_default();
        Err(Fault::from_answer(head.status, &head.headers, &String::from_utf8_lossy(&body)))
    }
}

/// A response's body that fails when it stalls.
struct Watched {
    body: reqwest::Body,
    host: String,
    patience: Duration,
    timer: Option<Pin<Box<Sleep>>>,
    is_waiting: bool,
}

impl Body for Watched {
    type Data = Bytes;
    type Error = HttpError;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, HttpError>>> {
        let Self { body, host, patience, timer, is_waiting } = self.get_mut();
        let wrap = |fault: Fault| HttpError::new(HttpErrorKind::Interrupted, fault);
        if let Poll::Ready(frame) = Pin::new(body).poll_frame(context) {
            *is_waiting = false;
            return Poll::Ready(frame.map(|frame| frame.map_err(|e| wrap(broken(host, &e)))));
        }
        let timer = timer.get_or_insert_with(|| Box::pin(tokio::time::sleep(*patience)));
        if !std::mem::replace(is_waiting, true) {
            timer.as_mut().reset(Instant::now() + *patience);
        }
        timer.as_mut().poll(context).map(|()| Some(Err(wrap(stalled(host, *patience)))))
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
