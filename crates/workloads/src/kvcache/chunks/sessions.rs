//! Generates sessions whose prompts grow from turn to turn, and so begin with the turn before.

use super::plan::Sessions;
use super::source::{Prompt, Sink};
use feedbench_core::{Result, seed};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// As in Mooncake's trace of conversations.
const REQUESTS_PER_SECOND: f64 = 3.4;
const BLOCK_TOKENS: u64 = 512;

/// Lengths are log-normal, and given as a median and the deviation of its logarithm.
struct Habits {
    /// The system prompt and the tools, with which every session begins.
    shared_tokens: u64,
    first_tokens: (f64, f64),
    added_tokens: (f64, f64),
    chance_to_go_on: f64,
    mean_gap_seconds: f64,
    most_tokens: u64,
}

/// Fitted to the hit rate and the lengths of Mooncake's conversations.
const CHAT: Habits = Habits {
    shared_tokens: 512,
    first_tokens: (5700.0, 1.2),
    added_tokens: (600.0, 1.0),
    chance_to_go_on: 0.378,
    mean_gap_seconds: 90.0,
    most_tokens: 126_000,
};

/// The coding agents' traces have 80 requests in a conversation, which begins with 12,000 tokens of tools.
const AGENT: Habits = Habits {
    shared_tokens: 12_288,
    first_tokens: (5000.0, 0.8),
    added_tokens: (700.0, 1.0),
    chance_to_go_on: 1.0 - 1.0 / 80.0,
    mean_gap_seconds: 20.0,
    most_tokens: 200_000,
};

/// Goes on until `sink` fails. Each request is the turn of a session that is due, or begins a new one.
pub fn generate(kind: Sessions, seed: u64, sink: Sink) -> Result<()> {
    let habits = if kind == Sessions::Chat { &CHAT } else { &AGENT };
    // Each entry has the milliseconds at which a session goes on, its number and its next length.
    let mut waiting = BinaryHeap::<Reverse<(u64, u64, u64)>>::new();
    let mut seconds = 0.0;
    for request in 1u64.. {
        let draw = |purpose| seed::derive(seed::derive(seed, request), purpose);
        let gap = |purpose, mean: f64| -mean * (1.0 - seed::unit_interval(draw(purpose))).ln();
        let length = |purpose, (median, spread): (f64, f64)| {
            1 + (median * (spread * seed::normal_pair(draw(purpose)).0).exp()) as u64
        };
        let is_due = waiting.peek().is_some_and(|next| next.0.0 as f64 <= 1e3 * seconds);
        let (session, tokens) = match is_due.then(|| waiting.pop()).flatten() {
            Some(Reverse((_, session, tokens))) => (session, tokens),
            None => (
                request,
                (habits.shared_tokens + length(0, habits.first_tokens)).min(habits.most_tokens),
            ),
        };
        let hash = |block: u64| match (block + 1) * BLOCK_TOKENS {
            end if end <= habits.shared_tokens => 0,
            end if end <= tokens => session,
            // A block that is not full will have other contents in the next turn.
            _ => !request,
        };
        let hashes = (0..tokens.div_ceil(BLOCK_TOKENS)).map(hash).collect();
        sink(Prompt { seconds, tokens, block_tokens: BLOCK_TOKENS, scope: seed, hashes })?;
        let next = tokens + length(1, habits.added_tokens);
        if seed::unit_interval(draw(2)) < habits.chance_to_go_on && next <= habits.most_tokens {
            let due = 1e3 * (seconds + gap(3, habits.mean_gap_seconds));
            waiting.push(Reverse((due as u64, session, next)));
        }
        seconds += gap(4, 1.0 / REQUESTS_PER_SECOND);
    }
    Ok(())
}
