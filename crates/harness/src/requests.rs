//! What was asked of the bucket under test, and how much of it had to be asked again.

use feedbench_core::metric;
use feedbench_core::record::{Code, Metrics, Record};
use feedbench_core::units::show_count;
use feedbench_remote::Counters;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Requests {
    sent: u64,
    retries: u64,
    throttled: u64,
    latest_retry: Option<String>,
}

impl Requests {
    pub fn of(counters: &Counters) -> Self {
        Self {
            sent: counters.requests(),
            retries: counters.retries(),
            throttled: counters.throttled(),
            latest_retry: counters.latest_retry(),
        }
    }

    pub fn without(self, part: &Self) -> Self {
        let retries = self.retries.saturating_sub(part.retries);
        Self {
            sent: self.sent.saturating_sub(part.sent),
            retries,
            throttled: self.throttled.saturating_sub(part.throttled),
            latest_retry: self.latest_retry.filter(|_| retries > 0),
        }
    }

    pub fn add(&mut self, more: Self) {
        self.sent += more.sent;
        self.retries += more.retries;
        self.throttled += more.throttled;
        self.latest_retry = self.latest_retry.take().or(more.latest_retry);
    }

    pub fn record(&self, record: &mut Record) {
        if self.sent > 0 && record.metrics != Metrics::default() {
            record.metrics.set(metric::HTTP_REQUESTS, self.sent);
            record.metrics.set(metric::RETRIES, self.retries);
            record.metrics.set(metric::THROTTLED_REQUESTS, self.throttled);
        }
        if let Some(latest) = &self.latest_retry {
            let [sent, retries, throttled] =
                [self.sent, self.retries, self.throttled].map(show_count);
            let message = format!(
                "{retries} of {sent} requests were retries, and {throttled} were throttled. The \
                 figures include the time that this took. The latest: {latest}."
            );
            record.warn(Code::Retries, message);
        }
    }
}
