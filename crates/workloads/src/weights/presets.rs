//! The tensors and shards of published models. Markers name a preset, so these are a stored format.

use feedbench_core::{Result, suggest};
use safetensors::Dtype;

/// A tensor as a header states it.
#[derive(Clone, Debug)]
pub struct Entry {
    pub name: String,
    pub dtype: Dtype,
    pub shape: Vec<u64>,
}

impl Entry {
    pub fn bytes(&self) -> u64 {
        self.shape.iter().product::<u64>() * self.dtype.bitsize() as u64 / 8
    }
}

#[derive(Clone, Copy)]
enum Family {
    Llama { feed_forward: u64 },
    Qwen3Moe,
    DeepSeekV3,
    GptOss,
}

pub struct Preset {
    pub name: &'static str,
    family: Family,
    layers: u64,
    hidden: u64,
    vocabulary: u64,
    pub heads: u64,
    pub kv_heads: u64,
    /// A new shard begins whenever one would pass this. That is the rule by which the Llamas were
    /// cut; for the others it is a limit that gives their published number of shards.
    shard_bytes: u64,
}

const fn llama(name: &'static str, layers: u64, hidden: u64, feed_forward: u64) -> Preset {
    let family = Family::Llama { feed_forward };
    let heads = hidden / 128;
    Preset {
        name,
        family,
        layers,
        hidden,
        vocabulary: 128_256,
        heads,
        kv_heads: 8,
        shard_bytes: 5_000_000_000,
    }
}

static PRESETS: [Preset; 6] = [
    llama("llama3-8b", 32, 4096, 14_336),
    llama("llama3-70b", 80, 8192, 28_672),
    llama("llama3-405b", 126, 16_384, 53_248),
    Preset {
        name: "qwen3-235b-a22b",
        family: Family::Qwen3Moe,
        layers: 94,
        hidden: 4096,
        vocabulary: 151_936,
        heads: 64,
        kv_heads: 4,
        shard_bytes: 4_000_000_000,
    },
    Preset {
        name: "deepseek-v3",
        family: Family::DeepSeekV3,
        layers: 62,
        hidden: 7168,
        vocabulary: 129_280,
        heads: 128,
        kv_heads: 128,
        shard_bytes: 4_250_000_000,
    },
    Preset {
        name: "gpt-oss-120b",
        family: Family::GptOss,
        layers: 36,
        hidden: 2880,
        vocabulary: 201_088,
        heads: 64,
        kv_heads: 8,
        shard_bytes: 5_000_000_000,
    },
];

pub fn find(name: &str) -> Result<&'static Preset> {
    let found = PRESETS.iter().find(|preset| preset.name.eq_ignore_ascii_case(name));
    found.ok_or_else(|| suggest::unknown("model", name, &PRESETS.each_ref().map(|it| it.name)))
}

/// Collects tensors whose names begin with `prefix`.
#[derive(Default)]
struct List {
    prefix: String,
    entries: Vec<Entry>,
}

impl List {
    fn add(&mut self, name: &str, dtype: Dtype, shape: &[u64]) {
        let name = format!("{}{name}", self.prefix);
        self.entries.push(Entry { name, dtype, shape: shape.into() });
    }

    fn bf16(&mut self, module: &str, shape: &[u64]) {
        self.add(&format!("{module}.weight"), Dtype::BF16, shape);
    }

    fn biased(&mut self, module: &str, shape: &[u64]) {
        self.bf16(module, shape);
        self.add(&format!("{module}.bias"), Dtype::BF16, &shape[..1]);
    }

    /// A matrix of bytes, with a scale for each block of 128 by 128.
    fn fp8(&mut self, module: &str, shape: &[u64]) {
        self.add(&format!("{module}.weight"), Dtype::F8_E4M3, shape);
        let blocks = [shape[0].div_ceil(128), shape[1].div_ceil(128)];
        self.add(&format!("{module}.weight_scale_inv"), Dtype::F32, &blocks);
    }

    fn feed_forward(&mut self, module: &str, [wide, hidden]: [u64; 2], matrix: Matrix) {
        matrix(self, &format!("{module}.gate_proj"), &[wide, hidden]);
        matrix(self, &format!("{module}.up_proj"), &[wide, hidden]);
        matrix(self, &format!("{module}.down_proj"), &[hidden, wide]);
    }
}

type Matrix = fn(&mut List, &str, &[u64]);

impl Preset {
    fn attention(&self, head_size: u64, matrix: Matrix, list: &mut List) {
        matrix(list, "self_attn.q_proj", &[self.heads * head_size, self.hidden]);
        matrix(list, "self_attn.k_proj", &[self.kv_heads * head_size, self.hidden]);
        matrix(list, "self_attn.v_proj", &[self.kv_heads * head_size, self.hidden]);
        matrix(list, "self_attn.o_proj", &[self.hidden, self.heads * head_size]);
    }

    fn qwen_layer(&self, list: &mut List) {
        self.attention(128, List::bf16, list);
        list.bf16("self_attn.q_norm", &[128]);
        list.bf16("self_attn.k_norm", &[128]);
        list.bf16("mlp.gate", &[128, self.hidden]);
        for expert in 0..128 {
            list.feed_forward(&format!("mlp.experts.{expert}"), [1536, self.hidden], List::bf16);
        }
    }

    fn deepseek_layer(&self, layer: u64, list: &mut List) {
        let hidden = self.hidden;
        list.fp8("self_attn.q_a_proj", &[1536, hidden]);
        list.bf16("self_attn.q_a_layernorm", &[1536]);
        list.fp8("self_attn.q_b_proj", &[24_576, 1536]);
        list.fp8("self_attn.kv_a_proj_with_mqa", &[576, hidden]);
        list.bf16("self_attn.kv_a_layernorm", &[512]);
        list.fp8("self_attn.kv_b_proj", &[32_768, 512]);
        list.fp8("self_attn.o_proj", &[hidden, 16_384]);
        if layer < 3 {
            return list.feed_forward("mlp", [18_432, hidden], List::fp8);
        }
        list.bf16("mlp.gate", &[256, hidden]);
        list.add("mlp.gate.e_score_correction_bias", Dtype::F32, &[256]);
        list.feed_forward("mlp.shared_experts", [2048, hidden], List::fp8);
        for expert in 0..256 {
            list.feed_forward(&format!("mlp.experts.{expert}"), [2048, hidden], List::fp8);
        }
        // The last layer predicts further tokens, with an embedding and a head of its own.
        if layer + 1 == self.layers {
            list.bf16("embed_tokens", &[self.vocabulary, hidden]);
            list.bf16("enorm", &[hidden]);
            list.bf16("hnorm", &[hidden]);
            list.bf16("eh_proj", &[hidden, 2 * hidden]);
            list.bf16("shared_head.norm", &[hidden]);
            list.bf16("shared_head.head", &[self.vocabulary, hidden]);
        }
    }

    /// All experts lie in one tensor: 32 weights take 16 bytes, and one more for their scale.
    fn gpt_oss_layer(&self, list: &mut List) {
        self.attention(64, List::biased, list);
        list.add("self_attn.sinks", Dtype::BF16, &[self.heads]);
        list.biased("mlp.router", &[128, self.hidden]);
        for (module, rows) in [("gate_up_proj", 2 * self.hidden), ("down_proj", self.hidden)] {
            let blocks = self.hidden / 32;
            list.add(&format!("mlp.experts.{module}_blocks"), Dtype::U8, &[128, rows, blocks, 16]);
            list.add(&format!("mlp.experts.{module}_scales"), Dtype::U8, &[128, rows, blocks]);
            list.add(&format!("mlp.experts.{module}_bias"), Dtype::BF16, &[128, rows]);
        }
    }

    /// In the order of the model's modules.
    fn entries(&self) -> Vec<Entry> {
        let mut list = List::default();
        list.bf16("model.embed_tokens", &[self.vocabulary, self.hidden]);
        for layer in 0..self.layers {
            list.prefix = format!("model.layers.{layer}.");
            match self.family {
                Family::Llama { feed_forward } => {
                    self.attention(128, List::bf16, &mut list);
                    list.feed_forward("mlp", [feed_forward, self.hidden], List::bf16);
                }
                Family::Qwen3Moe => self.qwen_layer(&mut list),
                Family::DeepSeekV3 => self.deepseek_layer(layer, &mut list),
                Family::GptOss => self.gpt_oss_layer(&mut list),
            }
            list.bf16("input_layernorm", &[self.hidden]);
            list.bf16("post_attention_layernorm", &[self.hidden]);
        }
        list.prefix.clear();
        list.bf16("model.norm", &[self.hidden]);
        list.bf16("lm_head", &[self.vocabulary, self.hidden]);
        list.entries
    }

    /// Each shard's name, and its tensors in the order of their bytes. `scale` takes rows away, so
    /// that the pieces which ranks cut out of a row keep their size.
    pub fn shards(&self, scale: f64) -> Vec<(String, Vec<Entry>)> {
        let mut shards: Vec<Vec<Entry>> = Vec::new();
        let mut room = 0;
        for mut entry in self.entries() {
            if entry.bytes() > room {
                shards.push(Vec::new());
                room = self.shard_bytes;
            }
            room = room.saturating_sub(entry.bytes());
            entry.shape[0] = ((entry.shape[0] as f64 * scale).round() as u64).max(1);
            shards.last_mut().expect("one has begun").push(entry);
        }
        let count = shards.len();
        let name = |(mut entries, place): (Vec<Entry>, usize)| {
            // The safetensors library writes the widest type first, and then goes by name.
            entries.sort_by(|a, b| b.dtype.cmp(&a.dtype).then_with(|| a.name.cmp(&b.name)));
            let numbers = match self.family {
                Family::DeepSeekV3 => format!("{:05}-of-{count:06}", place + 1),
                Family::GptOss => format!("{place:05}-of-{:05}", count - 1),
                _ => format!("{:05}-of-{count:05}", place + 1),
            };
            (format!("model-{numbers}.safetensors"), entries)
        };
        shards.into_iter().zip(0..).map(name).collect()
    }
}
