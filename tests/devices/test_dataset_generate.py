"""`dataset generate`, against AiSIO's arithmetic done step by step."""

import os
import shutil
import subprocess

import pytest
from harness.filesystems import TOML, Filesystem
from support.outcome import FAILED, REFUSED

GENERATE = "dataset generate -c sets.toml --data-dir ."


def aisios(seed, classes, files, sizes):
    def within(bounds, value):
        return bounds[0] + value % (bounds[1] - bounds[0] + 1)

    found = {}
    for name in (f"class{number + 1:03}" for number in range(classes)):
        printed = subprocess.check_output("cksum", input=f"{seed}-{name}\n", text=True)
        state = int(printed.split()[0])
        for number in range(within(files, state)):
            draws = [state := (state * 1664525 + 1013904223) % 2**32 for _ in range(13)]
            found[f"{name}/{name}_{number + 1:08}.bin"] = within(sizes, draws[0])
    return found


def sizes_in(folder):
    return {
        str(path.relative_to(folder)): path.stat().st_size
        for path in folder.glob("*/*")
    }


@pytest.fixture(autouse=True)
def toml(tmp_path):
    (tmp_path / "sets.toml").write_text(TOML)


def test_names_and_sizes_are_aisios(feedbench, tmp_path):
    metrics = feedbench.record(GENERATE)["metrics"]
    expected = aisios("anything", 3, (5, 9), (1, 700_000))
    assert sizes_in(tmp_path / "small") == expected
    assert (metrics["files"], metrics["bytes"]) == (
        len(expected),
        sum(expected.values()),
    )


def test_a_scale_keeps_the_first_classes(feedbench):
    command = (
        "dataset generate --preset imagenetish --scale 0.004 --data-dir d --dry-run"
    )
    metrics = feedbench.record(command)["metrics"]
    expected = aisios("imagenetish", 4, (1000, 1400), (75_000, 150_000))
    assert (metrics["files"], metrics["bytes"]) == (
        len(expected),
        sum(expected.values()),
    )


def test_a_dataset_goes_to_its_path(feedbench, tmp_path):
    (tmp_path / "sets.toml").write_text(f'{TOML}path = "{tmp_path}/elsewhere"')
    feedbench.record("dataset generate -c sets.toml")
    feedbench.record("dataset load --data-dir elsewhere --verify")


def test_damage_is_found_and_mended(feedbench, tmp_path):
    files = feedbench.record(GENERATE)["metrics"]["files"]
    victim = max((tmp_path / "small").glob("*/*"), key=lambda path: path.stat().st_size)
    data = bytearray(victim.read_bytes())
    data[100_000] ^= 1
    victim.write_bytes(data)
    load = "dataset load --data-dir small --verify"
    feedbench.run(load).expect(FAILED, victim.name, "100000")
    victim.unlink()
    feedbench.run(load).expect(REFUSED, "dataset generate")
    assert feedbench.record(GENERATE)["metrics"]["files_kept"] == files - 1
    feedbench.record(load)


def test_clean_leaves_a_users_file(feedbench, tmp_path):
    feedbench.record(GENERATE)
    (tmp_path / "small/class001/mine").write_text("mine")
    feedbench.run("clean small")
    assert sizes_in(tmp_path / "small") == {"class001/mine": 4}


def test_fragmentation_is_what_filefrag_sees(feedbench, tmp_path, cleanup):
    root = Filesystem(tmp_path, cleanup, "ext4", "-m0 -O ^has_journal").root
    # Leaves only gaps of 64 KiB.
    with open(root / "sieve", "wb", buffering=0) as sieve:
        free = shutil.disk_usage(root).free
        os.posix_fallocate(sieve.fileno(), 0, free - (1 << 20))
    punch = "for n in $(seq 0 400); do fallocate -p -o $((n * 128))k -l 64k sieve; done; sync"
    subprocess.check_call(punch, shell=True, cwd=root)
    metrics = feedbench.record(f"dataset generate -c sets.toml --data-dir {root}")[
        "metrics"
    ]
    lines = subprocess.check_output(
        "filefrag small/*/*", shell=True, cwd=root, text=True
    )
    counts = [int(line.split()[-3]) for line in lines.splitlines()]
    assert metrics["extents_per_file"] == pytest.approx(sum(counts) / len(counts))
    share = sum(count > 1 for count in counts) / len(counts)
    assert share > 0 and metrics["fragmented_percent"] == pytest.approx(100 * share)
    feedbench.record(
        f"dataset load --data-dir {root}/small --backend posix,io-uring,extent --verify"
    )


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("nclasses = 3", "nclases = 3", "nclasses"),
        ("nclasses = 3", "nclasses = 0", "nclasses"),
        ("nfiles_max = 9", "nfiles_max = 4", "nfiles_max"),
        ("datasets.small", 'datasets."../up"', "../up"),
    ],
)
def test_a_bad_file_is_refused(feedbench, tmp_path, old, new, cause):
    (tmp_path / "sets.toml").write_text(TOML.replace(old, new))
    feedbench.run(GENERATE).expect(REFUSED, "sets.toml", cause)
