use crate::{cases, grouped};
use feedbench_core::units::{parse_count, parse_seconds, parse_size, show_count, show_size};
use proptest::prelude::*;
use proptest::sample::select;

const SIZES: [(&str, u64); 8] = [
    ("", 1),
    ("bytes", 1),
    ("k", 1024),
    ("kB", 1000),
    ("MiB", 1_048_576),
    ("MB", 1_000_000),
    ("Gi", 1_073_741_824),
    ("GB", 1_000_000_000),
];
const MILLISECONDS: [(&str, u64); 5] =
    [("ms", 1), ("", 1000), ("s", 1000), ("min", 60_000), ("hours", 3_600_000)];

proptest! {
    #![proptest_config(cases(1000))]

    #[test]
    fn a_count_reads_back_however_it_is_grouped(bits in 0..1u64 << 53, shift in 0..53, mark in select(&["", ",", "_"][..])) {
        let count = bits >> shift;
        assert_eq!(parse_count(&grouped(count, mark)), Ok(count));
        assert_eq!(show_count(count), grouped(count, ","));
    }

    #[test]
    fn commas_are_read_only_between_thousands(text in "[0-9]{0,4}(,[0-9]{0,4}){1,2}") {
        let digits = text.replace(',', "").parse::<u64>().ok();
        assert_eq!(parse_count(&text).ok(), digits.filter(|&count| grouped(count, ",") == text));
    }

    #[test]
    fn a_size_is_its_number_times_its_unit(
        hundredths in 0..10_000_000u64, (unit, bytes) in select(&SIZES[..]), gap in " {0,2}", upper: bool,
    ) {
        let text = format!("{}.{:02}{gap}{unit}", hundredths / 100, hundredths % 100);
        let found = parse_size(&if upper { text.to_uppercase() } else { text }).unwrap();
        assert!((100 * found).abs_diff(hundredths * bytes) <= 51, "{found}");
    }

    #[test]
    fn a_time_is_its_number_times_its_unit(number in 0..8000u64, (unit, each) in select(&MILLISECONDS[..])) {
        assert_eq!(parse_seconds(&format!("{number}{unit}")), Ok((number * each) as f64 / 1e3));
    }

    #[test]
    fn a_size_as_it_is_shown_reads_back_within_three_digits(bits in 0..1u64 << 52, shift in 0..52) {
        let bytes = bits >> shift;
        let shown = show_size((bits >> shift) as f64);
        match parse_size(&shown) {
            Ok(found) => assert!(found.abs_diff(bytes) <= bytes / 199, "{shown}"),
            // "1,010 MiB" could have a decimal comma.
            Err(_) => assert!(shown.starts_with("1,0"), "{shown}"),
        }
    }
}
