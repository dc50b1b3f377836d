//! Sizes, counts and times, alone and as a sweep's lists and ranges.

use feedbench_core::units::{parse_count, parse_seconds, parse_size};
use feedbench_plan::io::AxisWords;

pub fn check(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    let size = parse_size(text);
    let count = parse_count(text);
    let seconds = parse_seconds(text);
    if let Ok(size) = size {
        assert!(size <= 1 << 53);
    }
    if let Ok(seconds) = seconds {
        assert!((0.0..=31_536_000.0).contains(&seconds));
    }
    if let (Ok(count), Ok(digits)) = (&count, text.replace([',', '_'], "").parse::<u64>()) {
        assert_eq!(*count, digits);
    }
    let words = AxisWords { block_size: vec![text.into()], ..AxisWords::default() };
    let sizes = words.resolve(1, 1).map(|axes| axes.block_bytes);
    if let Ok(sizes) = &sizes {
        assert!(sizes.is_sorted_by(|a, b| a < b) && sizes[0] > 0 && sizes.len() <= 4096);
    }
    (size.is_ok() || count.is_ok() || seconds.is_ok() || sizes.is_ok()).then_some(())
}
