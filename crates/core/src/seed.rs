//! Randomness as pure functions of a seed and an index, so that nothing is kept per file.
//!
//! Stored datasets depend on `mix`, `derive`, `derive_from_text` and `normal_pair`: they never change.

pub const GOLDEN_GAMMA: u64 = 0x9e37_79b9_7f4a_7c15;

/// SplitMix64's finaliser: a bijection in which every input bit moves every output bit.
#[inline(always)]
pub const fn mix(mut value: u64) -> u64 {
    value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}

/// The inverse of `mix`.
pub const fn unmix(mut value: u64) -> u64 {
    value = (value ^ (value >> 31) ^ (value >> 62)).wrapping_mul(0x3196_42b2_d24d_8ec3);
    value = (value ^ (value >> 27) ^ (value >> 54)).wrapping_mul(0x96de_1b17_3f11_9089);
    value ^ (value >> 30) ^ (value >> 60)
}

/// An independent seed for each index.
#[inline]
pub const fn derive(seed: u64, index: u64) -> u64 {
    mix(mix(seed).wrapping_add(index.wrapping_add(1).wrapping_mul(GOLDEN_GAMMA)))
}

/// An independent seed for each name.
pub fn derive_from_text(seed: u64, text: &str) -> u64 {
    text.bytes().fold(seed, |seed, byte| derive(seed, byte.into()))
}

/// Uniform in [0, 1).
pub fn unit_interval(bits: u64) -> f64 {
    (bits >> 11) as f64 / (1u64 << 53) as f64
}

/// Two independent standard normal values (Box-Muller). `libm` makes them equal on every platform.
pub fn normal_pair(seed: u64) -> (f64, f64) {
    let radius = (-2.0 * libm::log(1.0 - unit_interval(derive(seed, 0)))).sqrt();
    let (sine, cosine) = libm::sincos(std::f64::consts::TAU * unit_interval(derive(seed, 1)));
    (radius * cosine, radius * sine)
}

/// A shuffle of `0..len` that is never stored: a Feistel network, walked until it lands in range.
#[derive(Clone, Debug)]
pub struct Permutation {
    len: u64,
    low_bits: u32,
    low_mask: u64,
    high_mask: u64,
    keys: [u64; 4],
}

impl Permutation {
    pub fn new(len: u64, seed: u64) -> Self {
        let bits = len.next_power_of_two().trailing_zeros().max(4);
        let low_bits = bits / 2;
        Self {
            len,
            low_bits,
            low_mask: (1 << low_bits) - 1,
            high_mask: (1 << (bits - low_bits)) - 1,
            keys: std::array::from_fn(|round| derive(seed, round as u64)),
        }
    }

    #[inline]
    pub fn at(&self, position: u64) -> u64 {
        assert!(position < self.len);
        let mut value = position;
        loop {
            let mut high = value >> self.low_bits;
            let mut low = value & self.low_mask;
            high ^= mix(low ^ self.keys[0]) & self.high_mask;
            low ^= mix(high ^ self.keys[1]) & self.low_mask;
            high ^= mix(low ^ self.keys[2]) & self.high_mask;
            low ^= mix(high ^ self.keys[3]) & self.low_mask;
            value = high << self.low_bits | low;
            if value < self.len {
                return value;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats;

    #[test]
    fn mix_gives_splitmix64s_published_first_output() {
        assert_eq!(mix(GOLDEN_GAMMA), 0xe220_a839_7b1d_cdaf);
    }

    #[test]
    fn normal_values_have_mean_0_and_deviation_1() {
        let values: Vec<f64> = (0..50_000).flat_map(|i| <[f64; 2]>::from(normal_pair(i))).collect();
        assert!(stats::mean(&values).unwrap().abs() < 0.01);
        assert!((stats::stdev(&values).unwrap() - 1.0).abs() < 0.01);
    }

    #[test]
    fn neighbours_land_a_third_of_the_range_apart_as_in_a_true_shuffle() {
        let shuffle = Permutation::new(30_000, 7);
        let gaps: Vec<f64> =
            (1..30_000).map(|i| shuffle.at(i).abs_diff(shuffle.at(i - 1)) as f64).collect();
        assert!((stats::mean(&gaps).unwrap() - 10_000.0).abs() < 200.0);
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn a_permutation_holds_each_index_once(len in 1u64..3000, seed: u64) {
            let shuffle = Permutation::new(len, seed);
            let mut seen: Vec<u64> = (0..len).map(|i| shuffle.at(i)).collect();
            seen.sort_unstable();
            assert!(seen.into_iter().eq(0..len));
        }
    }
}
