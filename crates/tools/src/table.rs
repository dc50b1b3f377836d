//! Result tables with a row for each device and one for the total.

use crate::Order;

/// The programs print hundredths.
const ROUNDING: f64 = 0.01;

pub type Parsed<T> = Result<T, String>;

/// The upper end keeps sums and products finite. No check of a total fails on an infinite one.
pub fn is_figure(number: &f64) -> bool {
    (0.0..=1e18).contains(number)
}

/// Exactly `N` figures.
pub fn figures<const N: usize>(words: &[&str], line: &str) -> Parsed<[f64; N]> {
    let number = |word: &&str| word.parse::<f64>().ok().filter(is_figure);
    let all: Option<Vec<f64>> = words.iter().map(number).collect();
    all.and_then(|all| all.try_into().ok())
        .ok_or_else(|| format!("has a row that is not {N} figures: {}", line.trim()))
}

/// Some programs redraw a line of progress.
pub fn lines(output: &str) -> impl Iterator<Item = &str> {
    output.split(['\r', '\n'])
}

/// `rows` are the targets' places and IOPS; a target can have several. Returns each one's sum.
pub fn add_up(
    order: &Order,
    rows: &[(usize, f64)],
    [iops, mebibytes]: [f64; 2],
) -> Parsed<Vec<f64>> {
    let mut sums = Vec::new();
    for (place, (name, _)) in order.targets.iter().enumerate() {
        let own = rows.iter().filter(|row| row.0 == place).map(|row| row.1);
        sums.push(own.reduce(|a, b| a + b).ok_or_else(|| format!("has no row for {name}"))?);
    }
    let sum: f64 = sums.iter().sum();
    if (sum - iops).abs() > ROUNDING * (rows.len() + 1) as f64 {
        return Err(format!("has rows that add up to {sum:.2} IOPS, and a total of {iops:.2}"));
    }
    let expected = iops * order.point.block_bytes as f64 / f64::from(1 << 20);
    if (expected - mebibytes).abs() > expected / 1000.0 + ROUNDING * rows.len() as f64 {
        return Err(format!("has {mebibytes} MiB/s, which is not its IOPS times the block size"));
    }
    Ok(sums)
}

pub fn place_of(order: &Order, name: &str) -> Parsed<usize> {
    let place = order.targets.iter().position(|target| target.0 == name);
    place.ok_or_else(|| format!("has a row for {name}, which is no target"))
}
