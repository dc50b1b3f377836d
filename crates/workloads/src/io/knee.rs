//! Finds the cheapest setting that comes near the best, by bisection and not by trying all.
//!
//! Fewer processors are cheaper, then fewer queues, then less depth. More of any is taken to be no
//! worse, or not by much: where a smaller setting turns out better, it raises the bar.

use feedbench_core::Result;
use std::collections::BTreeMap;

const NEAR_THE_BEST: f64 = 0.95;

/// The places among the values of processors, queues and depth.
pub type Places = [usize; 3];

/// `measure` is called at most once for each place, and gives `None` for one that cannot be.
pub fn find(
    lengths: Places,
    mut measure: impl FnMut(Places) -> Result<Option<f64>>,
) -> Result<Option<Places>> {
    let mut known: BTreeMap<Places, Option<f64>> = BTreeMap::new();
    let best_of =
        |known: &BTreeMap<_, Option<f64>>| known.values().flatten().copied().fold(0.0, f64::max);
    let mut suffices = |places: Places, known: &mut BTreeMap<_, _>| -> Result<Option<bool>> {
        let rate = match known.get(&places) {
            Some(rate) => *rate,
            None => *known.entry(places).or_insert(measure(places)?),
        };
        Ok(rate.map(|rate| rate >= NEAR_THE_BEST * best_of(known)))
    };
    let mut corner = lengths.map(|len| len - 1);
    while suffices(corner, &mut known)?.is_none() && corner[0] > 0 {
        corner[0] -= 1;
    }
    loop {
        let best = best_of(&known);
        let Some((&(mut at), _)) = known.iter().find(|(_, rate)| **rate == Some(best)) else {
            return Ok(None);
        };
        for axis in 0..at.len() {
            let mut least = 0;
            while least < at[axis] {
                let mut tried = at;
                tried[axis] = least.midpoint(at[axis]);
                if suffices(tried, &mut known)? == Some(true) {
                    at = tried
                } else {
                    least = tried[axis] + 1
                }
            }
        }
        if best_of(&known) <= best / NEAR_THE_BEST {
            let bar = NEAR_THE_BEST * best_of(&known);
            return Ok(known
                .into_iter()
                .find(|(_, rate)| *rate >= Some(bar))
                .map(|(places, _)| places));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LENGTHS: Places = [8, 5, 10];

    /// A core submits 7 M a second, and a request takes 40 µs of a device that ends at `ceiling`.
    fn rate([cpus, queues, depth]: Places, ceiling: f64) -> f64 {
        (7e6 * (cpus + 1) as f64).min(f64::from(1 << (queues + depth)) / 40e-6).min(ceiling)
    }

    #[test]
    fn it_finds_what_trying_all_finds_in_a_twentieth_of_the_points() {
        for ceiling in [1e4, 3e6, 20e6, 30e6, 99e6] {
            let mut tried = 0;
            let found = find(LENGTHS, |places| {
                tried += 1;
                Ok(Some(rate(places, ceiling)))
            });
            let mut all = (0..400).map(|index| [index / 50, index / 10 % 5, index % 10]);
            let bar = 0.95 * rate([7, 4, 9], ceiling);
            assert_eq!(found.unwrap(), all.find(|&places| rate(places, ceiling) >= bar));
            assert!(tried <= 20, "{tried}");
        }
    }

    #[test]
    fn a_peak_below_the_largest_setting_raises_the_bar() {
        let rates = [10.0, 50.0, 97.0, 100.0, 80.0, 70.0, 60.0, 50.0];
        assert_eq!(find([1, 1, 8], |places| Ok(Some(rates[places[2]]))), Ok(Some([0, 0, 2])));
    }
}
