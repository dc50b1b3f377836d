//! What is asked of the server, and where it comes from.

use super::plan::Qos;
use feedbench_core::clock::Nanos;
use feedbench_core::{Result, seed};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Request {
    pub arrived: Nanos,
    pub user: u32,
    pub qos: Qos,
    pub context_tokens: u32,
    pub output_tokens: u32,
    pub subject: Subject,
    /// Decides what is left to chance while it is served, so that timing has no say in that.
    pub seed: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Subject {
    #[default]
    Alone,
    Turn {
        conversation: u64,
        first: bool,
    },
    /// A question that only decodes from retrieved text.
    Document,
}

/// Times count from the start of the trial.
pub trait Source: Send {
    /// When the next request arrives, or `NEVER` if none is in sight.
    fn due(&self) -> Nanos;

    /// Takes that request.
    fn take(&mut self) -> Result<Request>;

    /// False if requests have no times of their own, and come as fast as they are served.
    fn is_paced(&self) -> bool {
        true
    }

    fn is_exhausted(&self) -> bool {
        false
    }

    fn replied(&mut self, _request: &Request, _now: Nanos) {}
}

/// A seeded stream of random values.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rng(pub u64);

impl Rng {
    #[inline]
    pub fn bits(&mut self) -> u64 {
        self.0 = seed::derive(self.0, 0);
        self.0
    }

    #[inline]
    pub fn chance(&mut self, probability: f64) -> bool {
        seed::unit_interval(self.bits()) < probability
    }
}
