use crate::*;
use feedbench_core::Result;
use feedbench_core::clock::{self, NEVER, SECOND};
use feedbench_core::payload::Payload;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

/// No multiple of the transfers.
const BYTES: u64 = 100 * 4096 + 512;

fn ways() -> Vec<Way> {
    let ring = feedbench_io::local::uring_availability().ok().map(|()| Way::Ring { polled: false });
    [Way::Psync].into_iter().chain(ring).collect()
}

fn devices() -> Vec<Device> {
    let device = |name: &str| Device {
        name: name.into(),
        endpoint: Endpoint::File(Arc::new(tempfile::tempfile().unwrap())),
        bytes: BYTES,
        block_bytes: 512,
    };
    vec![device("a"), device("b")]
}

fn load(order: Order, read_percent: u64, contents: Contents, most_commands: u64) -> Load {
    Load { order, read_percent, block_bytes: 4096, seed: 1, contents, most_commands }
}

fn play(way: Way, devices: &[Device], queues: usize, load: Load) -> (Team, Result<()>) {
    let (devices, cpus) = (devices.to_vec(), Vec::new());
    let setup = Setup {
        way,
        devices,
        queues,
        depth: 3,
        cpus,
        load,
        payload_seed: 9,
        io_timeout: 60 * SECOND,
    };
    let mut team = Team::new(setup).unwrap();
    team.start(0..NEVER);
    loop {
        if let Some(result) = team.wait(clock::now() + SECOND) {
            return (team, result);
        }
    }
}

fn contents_of(device: &Device) -> Vec<u8> {
    let mut data = vec![0; device.file().metadata().unwrap().len() as usize];
    device.file().read_exact_at(&mut data, 0).map(|()| data).unwrap()
}

#[test]
fn one_pass_covers_every_byte_once_and_a_changed_one_is_found() {
    let payload = Payload::new(1, 2);
    let mut expected = vec![0; BYTES as usize];
    payload.fill(0, &mut expected);
    for way in ways() {
        let (devices, known) = (devices(), Contents::Known(payload));
        let (team, result) = play(way, &devices, 5, load(Order::Once, 0, known, u64::MAX));
        assert_eq!((result, team.totals().written_bytes), (Ok(()), 2 * BYTES));
        assert!(devices.iter().all(|device| contents_of(device) == expected));

        devices[1].file().write_at(&[!expected[70_001]], 70_001).unwrap();
        let (_, result) = play(way, &devices, 2, load(Order::Once, 100, known, u64::MAX));
        assert!(result.unwrap_err().to_string().starts_with("b: the byte at offset 70001 "));
    }
}

#[test]
fn random_writes_reach_every_block_and_never_repeat_one() {
    for way in ways() {
        let devices = devices();
        play(way, &devices, 2, load(Order::Random, 0, Contents::Fresh, 3000)).1.unwrap();
        let all: Vec<u8> = devices.iter().flat_map(contents_of).collect();
        assert_eq!(all.chunks(4096).collect::<std::collections::HashSet<_>>().len(), 200);
    }
}

#[test]
fn a_mix_has_its_share_of_reads() {
    let null =
        [Device { name: "null".into(), endpoint: Endpoint::Null, bytes: 1 << 40, block_bytes: 1 }];
    let (team, _) = play(Way::Null, &null, 1, load(Order::Random, 70, Contents::Fresh, 100_000));
    let Account { reads, writes, .. } = &team.accounts[0];
    assert_eq!(reads.count() + writes.count(), 100_000);
    // Four deviations of the binomial distribution.
    assert!(reads.count().abs_diff(70_000) < 580);
    assert_eq!(team.totals().read_bytes, 4096 * reads.count());
}

#[test]
fn a_file_that_ends_early_is_an_error_and_counts_nothing() {
    for way in ways() {
        let (team, result) =
            play(way, &devices(), 2, load(Order::Sequential, 100, Contents::Fresh, 9));
        assert!(result.unwrap_err().to_string().contains("only 0 bytes"));
        assert_eq!(team.totals().read_bytes, 0);
    }
}
