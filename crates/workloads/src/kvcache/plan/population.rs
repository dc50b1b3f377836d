//! Who the users are: their personas and classes of service, as functions of a seed and a number.

use feedbench_core::clock::{MILLISECOND, Nanos};
use feedbench_core::{Error, Result, seed, units};
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};

/// Longer than any model's context.
pub const MOST_TOKENS: u64 = 10_000_000;
const SHORTEST_THOUGHT_SECONDS: f64 = 0.001;
/// Its multiples spread over [0, 1) more evenly than those of any other number.
const GOLDEN_FRACTION: f64 = 0.618_033_988_749_895;

/// In the order in which the queue serves them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Qos {
    #[default]
    Interactive,
    Responsive,
    Batch,
}

impl Qos {
    pub const ALL: [Self; 3] = [Self::Interactive, Self::Responsive, Self::Batch];

    pub fn name(self) -> &'static str {
        ["interactive", "responsive", "batch"][self as usize]
    }

    /// What 95% of its requests should not exceed.
    pub fn target(self) -> Nanos {
        [50, 100, 1000][self as usize] * MILLISECOND
    }

    /// The class of a user, or of a trace's request. Any stretch of numbers has the right shares.
    pub fn of(seed: u64, number: u64) -> Self {
        match (seed::unit_interval(seed::mix(seed)) + number as f64 * GOLDEN_FRACTION).fract() {
            ..0.15 => Self::Interactive,
            ..0.5 => Self::Responsive,
            _ => Self::Batch,
        }
    }
}

/// Both ends belong to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Span<T>(pub T, pub T);

impl<T: Display> Display for Span<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}..{}", self.0, self.1)
    }
}

impl Span<u64> {
    #[inline]
    pub fn draw(self, bits: u64) -> u64 {
        self.0 + ((u128::from(bits) * u128::from(self.1 - self.0 + 1)) >> 64) as u64
    }
}

impl Span<f64> {
    #[inline]
    pub fn draw(self, bits: u64) -> f64 {
        self.0 + seed::unit_interval(bits) * (self.1 - self.0)
    }
}

/// `512..4096`, `512-4096`, or one value.
fn parse_span<T: PartialOrd>(text: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Span<T>> {
    let ends = text.split_once("..").or_else(|| text.split_once(['-', '–']));
    let (least, most) = ends.unwrap_or((text, text));
    let span = Span(parse(least)?, parse(most)?);
    if span.0 > span.1 {
        return Err(Error::input(format!("'{text}' is empty; give the smaller end first")));
    }
    Ok(span)
}

pub(super) fn parse_tokens(text: &str) -> Result<Span<u64>> {
    parse_span(text, feedbench_plan::keys::count(1..=MOST_TOKENS))
}

pub(super) fn parse_thinking(text: &str) -> Result<Span<f64>> {
    let span = parse_span(text, units::parse_seconds)?;
    if span.0 < SHORTEST_THOUGHT_SECONDS {
        return Err(Error::input("users think for at least 1 ms"));
    }
    Ok(span)
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Persona {
    pub context_tokens: Span<u64>,
    pub output_tokens: Span<u64>,
    pub think_seconds: Span<f64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Personas {
    pub chatbot: Persona,
    pub coding: Persona,
    pub document: Persona,
}

impl Default for Personas {
    fn default() -> Self {
        let persona = |context_tokens, output_tokens, think_seconds| Persona {
            context_tokens,
            output_tokens,
            think_seconds,
        };
        Self {
            chatbot: persona(Span(512, 4096), Span(50, 200), Span(0.1, 0.5)),
            coding: persona(Span(4096, 25_000), Span(100, 500), Span(0.2, 1.0)),
            document: persona(Span(4096, 16_384), Span(200, 800), Span(0.3, 1.5)),
        }
    }
}

/// What one user draws each request from.
#[derive(Clone, Copy, Debug)]
pub struct Profile {
    pub qos: Qos,
    pub context_tokens: Span<u64>,
    pub output_tokens: Span<u64>,
    pub think_seconds: Span<f64>,
    /// Of the user's own stream of requests.
    pub seed: u64,
}

impl Personas {
    /// Returns true if their contexts are as long as the reference's.
    pub fn have_usual_contexts(&self) -> bool {
        let contexts = |all: &Self| {
            [all.chatbot, all.coding, all.document].map(|persona| persona.context_tokens)
        };
        contexts(self) == contexts(&Self::default())
    }

    pub fn all(&self) -> [&Persona; 3] {
        [&self.chatbot, &self.coding, &self.document]
    }

    pub fn hasten(&mut self, factor: f64) {
        for persona in [&mut self.chatbot, &mut self.coding, &mut self.document] {
            let Span(least, most) = persona.think_seconds;
            persona.think_seconds = Span(least * factor, most * factor);
        }
    }

    /// Personas take turns, so that even a few users have a third of each.
    pub fn profile(&self, seed: u64, user: u64) -> Profile {
        let persona = self.all()[user as usize % 3];
        let bits = |draw| seed::derive(seed::derive(seed, user), draw);
        let down_to_a_quarter = |most: u64| Span((most / 4).max(1), most);
        let thought = persona.think_seconds.draw(bits(2));
        Profile {
            qos: Qos::of(seed, user),
            context_tokens: down_to_a_quarter(persona.context_tokens.draw(bits(0))),
            output_tokens: down_to_a_quarter(persona.output_tokens.draw(bits(1))),
            think_seconds: Span(0.8 * thought, 1.2 * thought),
            seed: bits(3),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_hundred_users_have_the_classes_shares() {
        for seed in 0..50 {
            for (qos, share) in Qos::ALL.into_iter().zip([30, 70, 100]) {
                let count = (0..200).filter(|&user| Qos::of(seed, user) == qos).count();
                assert!(count.abs_diff(share) <= 2, "{count} {qos:?}");
            }
        }
    }

    #[test]
    fn a_span_is_read_as_typed_and_drawn_to_both_ends() {
        for text in ["512..4096", "512-4096", "512 – 4,096"] {
            assert_eq!(parse_tokens(text), Ok(Span(512, 4096)));
        }
        assert_eq!(parse_thinking("100ms"), Ok(Span(0.1, 0.1)));
        assert!(parse_tokens("9..3").is_err() && parse_thinking("0").is_err());
        assert_eq!([0, u64::MAX].map(|bits| Span(5u64, 9).draw(bits)), [5, 9]);
    }
}
