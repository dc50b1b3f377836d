//! Which hardware threads a point runs on.

use crate::setting;
use crate::tuning::cpu_folder;
use feedbench_core::units::show_plural;
use feedbench_core::{Error, Result};
use feedbench_host::cpus::{parse_list, permitted};

/// The threads that this process may use, by core.
pub fn cores() -> Vec<Vec<usize>> {
    let allowed = permitted();
    let core_of = |&cpu: &usize| {
        let siblings =
            setting(cpu_folder().join(format!("cpu{cpu}/topology/thread_siblings_list")));
        let siblings = siblings.and_then(|list| parse_list(&list).ok()).unwrap_or(vec![cpu]);
        let own: Vec<usize> = siblings.into_iter().filter(|cpu| allowed.contains(cpu)).collect();
        (own.first() == Some(&cpu)).then_some(own)
    };
    allowed.iter().filter_map(core_of).collect()
}

/// With `siblings` the threads fill one core after another; without, each has a core to itself.
/// If that is left open, they share cores only once each has one.
pub fn choose(cores: &[Vec<usize>], count: usize, siblings: Option<bool>) -> Result<Vec<usize>> {
    let widest = cores.iter().map(Vec::len).max().unwrap_or(1);
    let across = |layers| {
        (0..layers)
            .flat_map(|layer| cores.iter().filter_map(move |core| core.get(layer)))
            .copied()
            .collect()
    };
    let (all, kind): (Vec<usize>, _) = match siblings {
        Some(true) if widest == 1 => {
            return Err(Error::input(
                "--siblings on needs cores with several threads, and this host shows none",
            ));
        }
        Some(true) => (cores.concat(), "processor"),
        Some(false) => (across(1), "core"),
        None => (across(widest), "processor"),
    };
    all.get(..count).map(Vec::from).ok_or_else(|| {
        let there = show_plural(all.len() as u64, kind);
        Error::input(format!("--cpus {count} is more than the {there} that this process may use"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_are_packed_or_spread() {
        let cores = [vec![0, 4], vec![1, 5]];
        assert_eq!(choose(&cores, 3, Some(true)), Ok(vec![0, 4, 1]));
        assert_eq!(choose(&cores, 3, None), Ok(vec![0, 1, 4]));
        assert!(choose(&cores, 3, Some(false)).is_err());
        assert!(choose(&[vec![0], vec![1]], 1, Some(true)).is_err());
    }
}
