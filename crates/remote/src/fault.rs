//! Why a request failed, and whether another try may help.

use feedbench_core::secrets;
use http::{HeaderMap, StatusCode};
use std::time::Duration;

/// Of a server's own words.
const MOST_CHARACTERS: usize = 300;
/// What GitHub asks for when it names no time.
const RATE_LIMIT_WAIT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Missing,
    Denied,
    /// The range begins beyond the object's end.
    OutOfRange,
    OutOfSpace,
    /// The name is taken.
    Exists,
    Unsupported,
    Throttled,
    Transient,
    Fatal,
}

/// Its text never holds a URL's query, where a signature may stand.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub kind: Kind,
    pub message: String,
    pub retry_after: Option<Duration>,
}

pub type Outcome<T> = Result<T, Fault>;

impl Fault {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after: None }
    }

    pub fn fatal(message: impl Into<String>) -> Self {
        Self::new(Kind::Fatal, message)
    }

    pub fn is_passing(&self) -> bool {
        matches!(self.kind, Kind::Throttled | Kind::Transient)
    }

    pub fn from_answer(status: StatusCode, headers: &HeaderMap, body: &str) -> Self {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let (code, words) = code_and_words(body);
        let code = code.or(header("x-ms-error-code").map(String::from)).unwrap_or_default();
        let mut retry_after = header("retry-after").and_then(time_to_wait);
        if matches!(status.as_u16(), 403 | 429) && retry_after.is_none() {
            let reset = header("x-ratelimit-reset").and_then(|time| time.parse().ok());
            retry_after = reset
                .filter(|_| header("x-ratelimit-remaining") == Some("0"))
                .and_then(|second| Some(until(jiff::Timestamp::from_second(second).ok()?)))
                .or(words.contains("secondary rate limit").then_some(RATE_LIMIT_WAIT));
        }
        let (kind, advice) = match (status.as_u16(), code.as_str()) {
            (404, "NoSuchBucket" | "ContainerNotFound") => (Kind::Fatal, "; make the bucket first"),
            // OCI's answer to whatever the caller may not do.
            (404, "BucketNotFound") => {
                (Kind::Denied, "; make the bucket first, or check the credentials' permissions")
            }
            (404, _) => (Kind::Missing, ""),
            (416, _) => (Kind::OutOfRange, ""),
            (412, _) | (409, "BlobAlreadyExists") | (422, "already_exists") => (Kind::Exists, ""),
            (409, "OperationAborted" | "ConditionalRequestConflict" | "ConcurrentObjectUpdate") => {
                (Kind::Transient, "")
            }
            (400, _) if words.contains("Object Lock") => (
                Kind::Fatal,
                "; a bucket under test must let its objects be deleted, so take one without Object Lock",
            ),
            (501, _) => (Kind::Unsupported, ""),
            (301 | 302 | 307 | 308, _) => {
                (Kind::Fatal, "; it has moved, so check its name, region and endpoint")
            }
            (507, _) => (Kind::OutOfSpace, ""),
            (429 | 503, _) => (Kind::Throttled, ""),
            (403, _) if retry_after.is_some() => (Kind::Throttled, ""),
            (401 | 403, _) => (Kind::Denied, "; check the credentials and their permissions"),
            (408 | 500 | 502 | 504, _) | (_, "RequestTimeout") => (Kind::Transient, ""),
            _ => (Kind::Fatal, ""),
        };
        let said: String = secrets::mask(&format!(" {code} {words}"))
            .split_whitespace()
            .flat_map(|word| [" ", word])
            .flat_map(str::chars)
            .take(MOST_CHARACTERS)
            .collect();
        let mut message = format!("HTTP {}{}{advice}", status.as_u16(), said.trim_end_matches('.'));
        if let (301 | 400, Some(region)) = (status.as_u16(), header("x-amz-bucket-region")) {
            message += &format!("; the bucket is in {region}, so write s3://BUCKET@{region}");
        }
        Self { kind, message, retry_after }
    }

    /// For an error of a library, which may have one of ours inside.
    pub fn from_library(error: &(dyn std::error::Error + 'static), otherwise: Kind) -> Self {
        let causes = || std::iter::successors(Some(error), |error| error.source());
        causes().find_map(|cause| cause.downcast_ref::<Self>().cloned()).unwrap_or_else(|| {
            let root = causes().last().unwrap_or(error).to_string();
            Self::new(
                otherwise,
                secrets::mask(&root).chars().take(MOST_CHARACTERS).collect::<String>(),
            )
        })
    }
}

impl From<object_store::Error> for Fault {
    fn from(error: object_store::Error) -> Self {
        let mut fault = Self::from_library(&error, Kind::Fatal);
        // S3 can answer 200 at once, and fail in the body.
        if ["InternalError", "SlowDown"].iter().any(|code| fault.message.contains(code))
            && fault.kind == Kind::Fatal
        {
            fault.kind = Kind::Transient;
        }
        fault
    }
}

impl From<Fault> for object_store::Error {
    fn from(fault: Fault) -> Self {
        Self::Generic { store: "feedbench", source: Box::new(fault) }
    }
}

/// `Ok(None)` for what is missing.
pub fn optional<T>(outcome: Outcome<T>) -> Outcome<Option<T>> {
    match outcome {
        Err(fault) if fault.kind == Kind::Missing => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn until(time: jiff::Timestamp) -> Duration {
    time.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default()
}

fn time_to_wait(header: &str) -> Option<Duration> {
    let date = || jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(header).ok().map(until);
    header.trim().parse().ok().map(Duration::from_secs).or_else(date)
}

/// Only these two are taken from an error's XML or JSON: the rest can repeat the request.
fn code_and_words(body: &str) -> (Option<String>, String) {
    if let Ok(json) = serde_json::from_str::<serde_json::Value>(body) {
        let first = |paths: &[&str]| paths.iter().find_map(|path| json.pointer(path)?.as_str());
        let code = first(&["/code", "/errors/0/code", "/error"]);
        let words =
            first(&["/errors/0/message", "/message", "/error_description", "/error/message"]);
        return (code.map(String::from), words.unwrap_or_default().into());
    }
    let element = |name| {
        let (_, rest) = body.split_once(&format!("<{name}>"))?;
        rest.split(['<', '\n']).next().map(String::from)
    };
    (element("Code"), element("Message").unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(status: u16, headers: &[(&'static str, &str)], body: &str) -> Fault {
        let headers =
            headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        Fault::from_answer(StatusCode::from_u16(status).unwrap(), &headers.collect(), body)
    }

    #[test]
    fn a_missing_bucket_is_not_a_missing_object() {
        assert_eq!(answer(404, &[], "<Error><Code>NoSuchKey</Code></Error>").kind, Kind::Missing);
        assert_eq!(answer(404, &[], r#"{"code":"BucketNotFound"}"#).kind, Kind::Denied);
        assert_eq!(answer(404, &[("x-ms-error-code", "ContainerNotFound")], "").kind, Kind::Fatal);
    }

    #[test]
    fn a_403_is_a_rate_limit_only_if_it_says_so() {
        assert_eq!(answer(403, &[("x-ratelimit-reset", "1")], "").kind, Kind::Denied);
        let waits = |headers, body| answer(403, headers, body).retry_after.map(|t| t.as_secs());
        assert_eq!(waits(&[("retry-after", "7")], ""), Some(7));
        assert_eq!(
            waits(&[("x-ratelimit-reset", "1"), ("x-ratelimit-remaining", "0")], ""),
            Some(0)
        );
        assert_eq!(waits(&[], r#"{"message":"You hit a secondary rate limit"}"#), Some(60));
    }
}
