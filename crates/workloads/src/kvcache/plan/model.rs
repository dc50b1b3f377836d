//! A language model, as far as it decides the size of its KV cache.

use serde::{Deserialize, Serialize};

pub(super) const PRESETS: [(&str, &str); 9] = [
    ("llama3.1-8b", "model: {num_layers: 32, num_kv_heads: 8, head_dim: 128}"),
    ("llama3.1-70b-instruct", "model: {num_layers: 80, num_kv_heads: 8, head_dim: 128}"),
    ("llama2-7b", "model: {num_layers: 32, num_kv_heads: 32, head_dim: 128}"),
    ("mistral-7b", "model: {num_layers: 32, num_kv_heads: 8, head_dim: 128}"),
    ("qwen3-32b", "model: {num_layers: 64, num_kv_heads: 8, head_dim: 128}"),
    ("gpt-oss-120b", "model: {num_layers: 36, num_kv_heads: 8, head_dim: 64}"),
    ("gpt-oss-20b", "model: {num_layers: 24, num_kv_heads: 8, head_dim: 64}"),
    // A compressed latent of 512 values, and a rotary key of 64.
    ("deepseek-v3", "model: {num_layers: 61, latent_dim: 576}"),
    ("tiny-1b", "model: {num_layers: 12, num_kv_heads: 4, head_dim: 128}"),
];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Architecture {
    pub layers: u64,
    pub kv_heads: u64,
    pub head_dim: u64,
    /// If not 0, each layer keeps one latent of this width in place of keys and values.
    pub latent_dim: u64,
    pub value_bytes: u64,
}

impl Architecture {
    pub fn bytes_per_token(&self) -> u64 {
        let keys_and_values = 2 * self.kv_heads * self.head_dim;
        let values = if self.latent_dim > 0 { self.latent_dim } else { keys_and_values };
        self.layers * values * self.value_bytes
    }

    /// Such models get shorter documents for retrieval.
    pub fn is_large(&self) -> bool {
        self.layers >= 64
    }
}
