//! Simulated users. Each has a stream of its own, so the offered load repeats exactly.

use super::plan::{Configuration, Profile, Span};
use super::request::{Request, Rng, Source, Subject};
use feedbench_core::Result;
use feedbench_core::clock::{self, NEVER, Nanos};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

const CHANCE_OF_ENDING: f64 = 0.2;
const MOST_TURNS: u32 = 50;
const CHANCE_OF_QUESTION: f64 = 0.1;
const QUESTION_OUTPUT_TOKENS: Span<u64> = Span(50, 200);

struct User {
    profile: Profile,
    rng: Rng,
    conversation: u64,
    /// 0 before the first.
    turns: u32,
    /// All that was said in the conversation so far.
    tokens: u64,
    /// The next request is a question about a document, and comes without a thought.
    has_question: bool,
}

pub struct Users {
    users: Vec<User>,
    /// When each user who is thinking will speak.
    thinking: BinaryHeap<Reverse<(Nanos, u32)>>,
    closed_loop: bool,
    multi_turn: bool,
    rag: bool,
    context_window_tokens: u64,
}

impl Users {
    pub fn new(configuration: &Configuration, seed: u64, closed_loop: bool) -> Self {
        let user = |(profile, conversation): (Profile, u64)| User {
            profile,
            rng: Rng(profile.seed),
            conversation,
            turns: 0,
            tokens: 0,
            has_question: false,
        };
        let mut made = Self {
            users: configuration.profiles(seed).zip(0..).map(user).collect(),
            thinking: BinaryHeap::new(),
            closed_loop,
            multi_turn: configuration.multi_turn,
            rag: configuration.rag,
            context_window_tokens: configuration.context_window_tokens,
        };
        (0..made.users.len() as u32).for_each(|user| made.think(user, 0));
        made
    }

    fn think(&mut self, number: u32, now: Nanos) {
        let user = &mut self.users[number as usize];
        let thought = match user.has_question {
            true => 0,
            false => clock::from_seconds(user.profile.think_seconds.draw(user.rng.bits())),
        };
        self.thinking.push(Reverse((now + thought, number)));
    }

    /// Returns the subject, and the tokens of context and output.
    fn draw(&mut self, number: u32) -> (Subject, u64, u64) {
        let population = self.users.len() as u64;
        let user = &mut self.users[number as usize];
        if std::mem::take(&mut user.has_question) {
            return (Subject::Document, 0, QUESTION_OUTPUT_TOKENS.draw(user.rng.bits()));
        }
        user.has_question = self.rag && user.rng.chance(CHANCE_OF_QUESTION);
        let context = user.profile.context_tokens.draw(user.rng.bits());
        let output = user.profile.output_tokens.draw(user.rng.bits());
        if !self.multi_turn {
            return (Subject::Alone, context, output);
        }
        let outgrown = self.closed_loop && user.tokens + context > self.context_window_tokens;
        if user.rng.chance(CHANCE_OF_ENDING) || user.turns == MOST_TURNS || outgrown {
            user.turns = 0;
            user.tokens = 0;
            // A user who waits has one conversation at a time, which can go by the user's number.
            user.conversation += if self.closed_loop { 0 } else { population };
        }
        user.turns += 1;
        let context = if self.closed_loop { user.tokens + context } else { context };
        user.tokens = context + output;
        (Subject::Turn { conversation: user.conversation, first: user.turns == 1 }, context, output)
    }
}

impl Source for Users {
    fn due(&self) -> Nanos {
        self.thinking.peek().map_or(NEVER, |next| next.0.0)
    }

    fn take(&mut self) -> Result<Request> {
        let Reverse((arrived, user)) = self.thinking.pop().expect("a request is due");
        let (subject, context, output) = self.draw(user);
        let User { profile: Profile { qos, .. }, rng, .. } = &mut self.users[user as usize];
        let qos = *qos;
        let seed = !rng.bits();
        if !self.closed_loop {
            self.think(user, arrived);
        }
        let context_tokens = context as u32;
        let output_tokens = output as u32;
        Ok(Request { arrived, user, qos, context_tokens, output_tokens, subject, seed })
    }

    fn replied(&mut self, request: &Request, now: Nanos) {
        if self.closed_loop {
            self.think(request.user, now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kvcache::plan::Selection;
    use feedbench_core::clock::SECOND;

    fn offered(users: u64, seconds: u64) -> Vec<Request> {
        let configuration =
            Configuration { users, ..Selection::of(1, 1.0).resolve().unwrap().remove(0) };
        let mut source = Users::new(&configuration, 42, false);
        std::iter::from_fn(|| (source.due() < seconds * SECOND).then(|| source.take().unwrap()))
            .collect()
    }

    #[test]
    fn a_user_says_the_same_whoever_else_is_there() {
        let of_user_2 = |users| {
            let own = offered(users, 60).into_iter().filter(|request| request.user == 2);
            own.map(|r| (r.arrived, r.context_tokens, r.output_tokens, r.seed)).collect::<Vec<_>>()
        };
        assert!(of_user_2(3).len() > 30 && of_user_2(3) == of_user_2(50));
    }

    #[test]
    fn the_load_has_the_personas_means() {
        let requests = offered(3000, 60);
        // For T uniform in [a, b], the mean of 1 / T is ln(b / a) / (b - a).
        let personas =
            [(0.1, 0.5, 2304.0, 125.0), (0.2, 1.0, 14_548.0, 300.0), (0.3, 1.5, 10_240.0, 500.0)];
        for (persona, (least, most, context, output)) in (0..).zip(personas) {
            let own: Vec<&Request> = requests.iter().filter(|r| r.user % 3 == persona).collect();
            let mean = |of: fn(&Request) -> u32| {
                own.iter().map(|request| f64::from(of(request))).sum::<f64>() / own.len() as f64
            };
            for (found, expected) in [
                (own.len() as f64, 1000.0 * 60.0 * f64::ln(most / least) / (most - least)),
                (mean(|request| request.context_tokens), 0.625 * context),
                (mean(|request| request.output_tokens), 0.625 * output),
                (mean(|r| matches!(r.subject, Subject::Turn { first: true, .. }).into()), 0.205),
            ] {
                assert!((found / expected - 1.0).abs() < 0.05, "{found}, not {expected}");
            }
        }
    }
}
