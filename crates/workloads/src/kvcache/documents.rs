//! The documents of retrieval-augmented generation, each kept as chunks in the cache.

use super::cache::ObjectId;
use super::plan::{Configuration, Span};
use super::request::Rng;
use feedbench_core::units::MIB;

const CHUNK_TOKENS: u64 = 512;
const LARGEST_CHUNK_BYTES: u64 = 256 * MIB;
const CHUNKS_RETRIEVED: usize = 5;
/// No question has a longer context.
pub const MOST_RETRIEVED_TOKENS: u64 = CHUNK_TOKENS * CHUNKS_RETRIEVED as u64;

#[derive(Clone, Copy, Debug, Default)]
pub struct Chunk {
    pub tokens: u64,
    pub object: ObjectId,
}

#[derive(Default)]
pub struct Document {
    pub chunks: Vec<Chunk>,
    /// What questions about it decode from, once one was asked.
    pub retrieved: ObjectId,
}

/// The documents, not yet written; none without retrieval.
pub fn draw_all(configuration: &Configuration, seed: u64) -> Vec<Document> {
    let architecture = &configuration.architecture;
    let length = if architecture.is_large() { Span(1024u64, 4096) } else { Span(4000, 12_000) };
    let each = (LARGEST_CHUNK_BYTES / architecture.bytes_per_token()).clamp(1, CHUNK_TOKENS);
    let mut rng = Rng(!seed);
    let document = |_| {
        let tokens = length.draw(rng.bits());
        let chunk = |start| Chunk { tokens: each.min(tokens - start), ..Chunk::default() };
        Document {
            chunks: (0..tokens).step_by(each as usize).map(chunk).collect(),
            ..Document::default()
        }
    };
    (0..if configuration.rag { configuration.rag_documents } else { 0 }).map(document).collect()
}

impl Document {
    /// Distinct chunks. The n-th is 1/n as likely as the first.
    pub fn retrieve(&self, rng: &mut Rng) -> impl Iterator<Item = Chunk> + use<> {
        // The earliest of exponential clocks that run at these rates make such a sample.
        let mut race: Vec<(f64, Chunk)> = (self.chunks.iter().zip(1..))
            .map(|(chunk, place)| {
                (-(1.0 - Span(0.0, 1.0).draw(rng.bits())).ln() * f64::from(place), *chunk)
            })
            .collect();
        race.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        race.into_iter().take(CHUNKS_RETRIEVED).map(|(_, chunk)| chunk)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn five_distinct_chunks_are_drawn_by_the_inverse_of_their_place() {
        let chunks = (1..=8).map(|tokens| Chunk { tokens, ..Chunk::default() }).collect();
        let document = Document { chunks, ..Document::default() };
        let mut rng = Rng(1);
        let mut firsts = [0.0; 9];
        for _ in 0..20_000 {
            let drawn: Vec<u64> = document.retrieve(&mut rng).map(|chunk| chunk.tokens).collect();
            assert_eq!(drawn.iter().collect::<std::collections::HashSet<_>>().len(), 5);
            firsts[drawn[0] as usize] += 1.0 / 20_000.0;
        }
        let weights: f64 = (1..=8).map(|place| 1.0 / f64::from(place)).sum();
        assert!((1..=8).all(|place| (firsts[place] - 1.0 / place as f64 / weights).abs() < 0.01));
    }
}
