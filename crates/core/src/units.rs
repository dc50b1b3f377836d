//! Sizes, times and counts, as people type them and as people read them.

use crate::{Error, Result};

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;

/// A year: far above any benchmark, far below what overflows in nanoseconds.
const LONGEST_SECONDS: f64 = 365.0 * 86_400.0;
/// Floating point holds every whole number up to here.
const LARGEST_EXACT: f64 = (1u64 << 53) as f64;

fn ambiguous(text: &str) -> Error {
    Error::input(format!(
        "'{text}' is ambiguous; write decimals with a point, and no separator for thousands"
    ))
}

/// Splits "1.5 GB" into 1.5 and "gb".
fn number_and_unit(text: &str) -> Result<(f64, String)> {
    let text = text.trim();
    let digits = text.trim_end_matches(char::is_alphabetic);
    let unit = text[digits.len()..].to_lowercase();
    let plain = without_grouping(digits.trim()).ok_or_else(|| ambiguous(text))?;
    match plain.parse::<f64>() {
        Ok(number) if number < 0.0 => Err(Error::input(format!("'{text}' is negative"))),
        Ok(number) if number.is_finite() => Ok((number, unit)),
        _ => Err(Error::input(format!("'{text}' is not a number"))),
    }
}

/// Drops separators of thousands. A lone comma could as well be a decimal comma, so it is refused.
fn without_grouping(digits: &str) -> Option<String> {
    let whole = digits.split('.').next().unwrap_or_default();
    let certain = whole.matches(',').count() > 1 || whole.len() < digits.len();
    let comma_after_point = digits[whole.len()..].contains(',');
    (!comma_after_point && (!whole.contains(',') || is_in_threes(whole) && certain))
        .then(|| digits.replace([',', '_'], ""))
}

/// As in "1,234,567", and not "0,500" or "1,5e3".
fn is_in_threes(text: &str) -> bool {
    let mut lengths = text.split(',').map(str::len);
    text.starts_with(|first| ('1'..='9').contains(&first))
        && text.bytes().all(|byte| byte.is_ascii_digit() || byte == b',')
        && lengths.next() <= Some(3)
        && lengths.all(|length| length == 3)
}

/// A number that is zero or more, without a unit.
pub fn parse_number(text: &str) -> Result<f64> {
    match number_and_unit(text)? {
        (number, unit) if unit.is_empty() => Ok(number),
        _ => Err(Error::input(format!("'{}' is not a plain number", text.trim()))),
    }
}

/// A whole number: `24000`, `24_000`, `24,000` or `1e8`.
pub fn parse_count(text: &str) -> Result<u64> {
    let text = text.trim();
    // A count has no decimals, so here a lone comma before three digits groups thousands.
    let plain = if is_in_threes(text) { text.replace(',', "") } else { text.into() };
    let number = parse_number(&plain)?;
    // The next number up is rounded to the limit.
    if number >= LARGEST_EXACT {
        return Err(Error::input(format!("'{text}' is too large")));
    }
    let point_for_thousands = text.split_once('.').is_some_and(|(_, rest)| rest == "000");
    if number.fract() != 0.0 || point_for_thousands {
        return Err(Error::input(format!("'{text}' is not a whole number; write plain digits")));
    }
    Ok(number as u64)
}

/// A count, or a number with decimals that cannot be taken for thousands, as those of `1.500` can.
pub fn parse_amount(text: &str) -> Result<f64> {
    if may_group_by_points(text) {
        return Err(ambiguous(text.trim()));
    }
    parse_count(text).map(|count| count as f64).or_else(|_| parse_number(text))
}

fn may_group_by_points(text: &str) -> bool {
    text.contains('.') && !text.contains(',') && is_in_threes(&text.trim().replace('.', ","))
}

/// From `95%` or `95`. Without the sign, `0.95` could as well be a share.
pub fn parse_percent(text: &str) -> Result<f64> {
    let digits = text.trim().strip_suffix('%');
    match parse_number(digits.unwrap_or(text))? {
        number if number > 100.0 => Err(Error::input(format!("'{text}' is more than 100%"))),
        number if number > 0.0 && number <= 1.0 && digits.is_none() => {
            Err(Error::input(format!("'{text}' is ambiguous; write a percentage, such as 95%")))
        }
        number => Ok(number),
    }
}

/// Bytes a second, from `1.5 GiB/s` or `800MB`.
pub fn parse_rate(text: &str) -> Result<f64> {
    let size = text.trim().strip_suffix("/s").unwrap_or(text);
    if ["Kb", "kb", "Mb", "Gb", "Tb"].iter().any(|bits| size.ends_with(bits)) {
        return Err(Error::input(format!("'{text}' may be in bits; write bytes, such as 10 GB/s")));
    }
    parse_fractional_size(size)
}

/// Bytes, fractions kept. `k`, `m`, `g` alone are binary, as in fio; `kB`, `MB`, `GB` are decimal.
pub fn parse_fractional_size(text: &str) -> Result<f64> {
    let (number, unit) = number_and_unit(text)?;
    if may_group_by_points(text) {
        return Err(ambiguous(text.trim()));
    }
    let power = unit.chars().next().and_then(|prefix| "kmgtp".find(prefix));
    let factor = match (power, unit.as_str()) {
        (None, "" | "b" | "byte" | "bytes") => Some(1.0),
        (Some(power), _) => match &unit[1..] {
            "" | "i" | "ib" => Some(1024f64.powi(power as i32 + 1)),
            "b" => Some(1000f64.powi(power as i32 + 1)),
            _ => None,
        },
        _ => None,
    };
    match factor.map(|factor| number * factor) {
        Some(bytes) if bytes <= LARGEST_EXACT => Ok(bytes),
        Some(_) => Err(Error::input(format!("'{}' is too large", text.trim()))),
        None => Err(Error::input(format!(
            "'{}' is not a size; write it like 4096, 4k, 4 KiB or 1.5GB",
            text.trim()
        ))),
    }
}

/// Whole bytes.
///
/// ```
/// use feedbench_core::units::parse_size;
/// assert_eq!(parse_size("4k"), Ok(4096));
/// assert_eq!(parse_size("1.5 GB"), Ok(1_500_000_000));
/// ```
pub fn parse_size(text: &str) -> Result<u64> {
    parse_fractional_size(text).map(|bytes| bytes.round() as u64)
}

/// Seconds, from `90`, `90s`, `500ms`, `5m` or `1.5 hours`.
pub fn parse_seconds(text: &str) -> Result<f64> {
    let (number, unit) = number_and_unit(text)?;
    let seconds = match unit.as_str() {
        "ns" => number / 1e9,
        "us" | "µs" | "μs" => number / 1e6,
        "ms" | "msec" => number / 1e3,
        "" | "s" | "sec" | "secs" | "second" | "seconds" => number,
        "m" | "min" | "mins" | "minute" | "minutes" => number * 60.0,
        "h" | "hr" | "hour" | "hours" => number * 3600.0,
        "d" | "day" | "days" => number * 86_400.0,
        _ => {
            let text = text.trim();
            return Err(Error::input(format!("'{text}' is not a time; write it like 90s or 5m")));
        }
    };
    if seconds > LONGEST_SECONDS {
        return Err(Error::input(format!("'{}' is longer than the limit of a year", text.trim())));
    }
    Ok(seconds)
}

/// Yes or no, in the spellings of YAML, Python and shells.
pub fn parse_switch(text: &str) -> Result<bool> {
    match text.trim().to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err(Error::input(format!("'{text}' is neither true nor false"))),
    }
}

/// Three significant digits, and no exponent.
pub fn show_number(number: f64) -> String {
    match number.abs() {
        size if size >= 99.95 || size == 0.0 => show_count(number.round() as u64),
        size if size >= 9.995 => format!("{number:.1}"),
        size if size >= 0.1 => format!("{number:.2}"),
        _ => format!("{number:.3}"),
    }
}

pub fn show_count(count: u64) -> String {
    let digits = count.to_string();
    let mut shown = String::new();
    for (place, digit) in digits.chars().enumerate() {
        if place > 0 && (digits.len() - place).is_multiple_of(3) {
            shown.push(',');
        }
        shown.push(digit);
    }
    shown
}

/// "1 file", "2 files".
pub fn show_plural(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", show_count(count), if count == 1 { "" } else { "s" })
}

pub fn show_size(bytes: f64) -> String {
    let mut scaled = bytes;
    if scaled < 1024.0 {
        return format!("{scaled:.0} B");
    }
    for unit in ["KiB", "MiB", "GiB", "TiB", "PiB"] {
        scaled /= 1024.0;
        if scaled < 1024.0 {
            return format!("{} {unit}", show_number(scaled));
        }
    }
    format!("{} EiB", show_number(scaled / 1024.0))
}

pub fn show_rate(bytes_per_second: f64) -> String {
    format!("{}/s", show_size(bytes_per_second))
}

pub fn show_seconds(seconds: f64) -> String {
    let whole = seconds.round() as u64;
    match seconds {
        0.0 => "0 s".into(),
        ..1e-3 => format!("{} µs", show_number(seconds * 1e6)),
        ..1.0 => format!("{} ms", show_number(seconds * 1e3)),
        ..120.0 => format!("{} s", show_number(seconds)),
        ..7200.0 => format!("{} min {} s", whole / 60, whole % 60),
        _ => format!("{} h {} min", show_count(whole / 3600), whole % 3600 / 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes() {
        for (text, bytes) in [
            ("4096", 4096),
            ("4K", 4096),
            (" 4 KiB ", 4096),
            ("4\u{a0}kB", 4000),
            ("2g", 2 << 30),
            ("1e3", 1000),
            ("146,600,628", 146_600_628),
        ] {
            assert_eq!(parse_size(text), Ok(bytes), "{text}");
        }
        for text in
            ["", "k", "-1", "4 parsecs", "1,5G", "1,500G", "1.000,5", "4.096", "inf", "9999p"]
        {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn counts_and_times() {
        for text in ["24000", "24,000", "24_000", "2.4e4", "24000.0"] {
            assert_eq!(parse_count(text), Ok(24_000), "{text}");
        }
        for text in ["1.5", "24.000", "1,5", "1e30", "ten", "5k"] {
            assert!(parse_count(text).is_err(), "{text}");
        }
        for text in ["1,0,0", "0,500", ",500", "1,5e3", "9007199254740993"] {
            assert!(parse_count(text).is_err(), "{text}");
        }
        assert_eq!(parse_seconds("5m"), Ok(300.0));
        assert_eq!(parse_seconds("500 ms"), Ok(0.5));
        assert!(parse_seconds("0,162").is_err());
        assert!(parse_seconds("400d").is_err());
    }

    #[test]
    fn shown_forms() {
        assert_eq!(show_count(1_170_301), "1,170,301");
        assert_eq!(show_size(146_600_628.0), "140 MiB");
        assert_eq!(show_seconds(0.0476), "47.6 ms");
        assert_eq!(show_seconds(200.0), "3 min 20 s");
    }
}
