//! The way to a service: its connections, the only retries that there are, and their count.

use crate::fault::{Fault, Kind, Outcome};
use crate::transport::{Content, Transport};
use bytes::Bytes;
use feedbench_core::units::show_seconds;
use futures_util::FutureExt;
use http_body::Body;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

const FIRST_WAIT: Duration = Duration::from_millis(200);
const LONGEST_OWN_WAIT: Duration = Duration::from_secs(5);
const LONGEST_ASKED_WAIT: Duration = Duration::from_secs(900);
/// A metadata service answers at once, and outside its cloud never.
const METADATA_PATIENCE: Duration = Duration::from_secs(2);

/// All that was asked of one service, by any thread.
#[derive(Debug, Default)]
pub struct Counters {
    requests: AtomicU64,
    retries: AtomicU64,
    throttled: AtomicU64,
    latest_retry: Mutex<Option<String>>,
}

impl Counters {
    pub fn requests(&self) -> u64 {
        self.requests.load(Ordering::Relaxed)
    }

    pub fn retries(&self) -> u64 {
        self.retries.load(Ordering::Relaxed)
    }

    /// Answers that told the client to slow down.
    pub fn throttled(&self) -> u64 {
        self.throttled.load(Ordering::Relaxed)
    }

    /// Its cause, and the wait before it.
    pub fn latest_retry(&self) -> Option<String> {
        self.latest_retry.lock().ok()?.clone()
    }
}

#[derive(Clone, Debug)]
pub struct Policy {
    pub tries: u32,
    /// A try fails when nothing has moved for this long.
    pub patience: Duration,
    pub counters: Arc<Counters>,
}

#[derive(Clone, Debug)]
pub struct Link {
    transport: Transport,
    /// Only a link to the issuers of credentials has one.
    metadata: Option<Transport>,
    policy: Policy,
}

impl Link {
    /// For use on one runtime.
    pub fn new(policy: &Policy) -> Outcome<Self> {
        let transport = Transport::new(policy.patience, false, true)?;
        Ok(Self { transport, metadata: None, policy: policy.clone() })
    }

    /// For use on any runtime. Its requests are not counted as the storage's.
    pub fn for_credentials(policy: &Policy) -> Outcome<Self> {
        let transport = Transport::new(policy.patience, true, true)?;
        let metadata = Some(Transport::new(METADATA_PATIENCE, true, false)?);
        Ok(Self { transport, metadata, policy: policy.clone() })
    }

    pub async fn send(
        &self,
        head: http::request::Parts,
        content: Content,
    ) -> Outcome<HttpResponse> {
        let Some(metadata) = &self.metadata else {
            self.policy.counters.requests.fetch_add(1, Ordering::Relaxed);
            return self.transport.send(head, content).await;
        };
        let host = head.uri.host().unwrap_or_default();
        let is_metadata = host.starts_with("169.254.") || host == "metadata.google.internal";
        let transport = if is_metadata { metadata } else { &self.transport };
        transport.send(head, content).await.map_err(|fault| Fault {
            // An issuer's 404 must not pass for a missing object.
            kind: if fault.is_passing() { Kind::Transient } else { Kind::Fatal },
            message: format!("cannot get credentials: {fault}"),
            ..fault
        })
    }

    /// Sends a small request, and returns the answer's headers and body.
    pub async fn exchange(
        &self,
        request: http::request::Builder,
        body: Bytes,
    ) -> Outcome<(http::HeaderMap, Bytes)> {
        let (head, body) =
            self.send(head_of(request)?, Content::of(vec![body])).await?.into_parts();
        let body =
            body.bytes().await.map_err(|error| Fault::from_library(&error, Kind::Transient))?;
        Ok((head.headers, body))
    }

    pub fn tries(&self) -> Tries<'_> {
        Tries { policy: &self.policy, made: 0 }
    }

    pub async fn persist<T, Try>(&self, attempt: impl Fn() -> Try) -> Outcome<T>
    where
        Try: Future<Output = Outcome<T>>,
    {
        let mut tries = self.tries();
        loop {
            match attempt().await {
                Ok(value) => return Ok(value),
                Err(fault) => tries.failed(fault).await?,
            }
        }
    }
}

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// As one segment of a path, or one value of a query.
pub fn escape(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

pub fn head_of(request: http::request::Builder) -> Outcome<http::request::Parts> {
    let request = request.body(()).map_err(|error| Fault::from_library(&error, Kind::Fatal))?;
    Ok(request.into_parts().0)
}

pub fn parse_json<T: serde::de::DeserializeOwned>(body: &[u8]) -> Outcome<T> {
    serde_json::from_slice(body)
        .map_err(|_| Fault::fatal("the answer is not what the service's API describes"))
}

/// The tries of one request.
pub struct Tries<'a> {
    policy: &'a Policy,
    made: u32,
}

impl Tries<'_> {
    /// Waits for the next try, or gives the fault back if there is none.
    pub async fn failed(&mut self, mut fault: Fault) -> Outcome<()> {
        let counters = &self.policy.counters;
        counters.throttled.fetch_add(u64::from(fault.kind == Kind::Throttled), Ordering::Relaxed);
        self.made += 1;
        if !fault.is_passing() {
            return Err(fault);
        }
        // By chance a little less, so that requests that failed together do not return together.
        let chance = 1.0 - f64::from(getrandom::u32().unwrap_or(0) % 256) / 1024.0;
        let own = (FIRST_WAIT * (1 << (self.made - 1))).min(LONGEST_OWN_WAIT).mul_f64(chance);
        let wait = fault.retry_after.map_or(own, |asked| asked.max(own));
        let shown = show_seconds(wait.as_secs_f64());
        if wait > LONGEST_ASKED_WAIT {
            fault.message += &format!("; the service asks to wait {shown}");
            return Err(fault);
        }
        if self.made >= self.policy.tries {
            fault.message += &format!(" ({} tries)", self.made);
            return Err(fault);
        }
        counters.retries.fetch_add(1, Ordering::Relaxed);
        if let Ok(mut latest) = counters.latest_retry.lock() {
            *latest = Some(format!("{fault}; waited {shown}"));
        }
        tokio::time::sleep(wait).await;
        Ok(())
    }
}

#[async_trait::async_trait]
impl HttpService for Link {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (head, mut body) = request.into_parts();
        // Such a body is in memory, so each piece is there at once.
        let next = || {
            let frame = std::future::poll_fn(|context| Pin::new(&mut body).poll_frame(context));
            frame.now_or_never()??.ok()?.into_data().ok()
        };
        let content = Content::of(std::iter::from_fn(next).collect());
        self.send(head, content)
            .await
            .map_err(|fault| HttpError::new(HttpErrorKind::Unknown, fault))
    }
}

impl HttpConnector for Link {
    fn connect(&self, _: &object_store::ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}
