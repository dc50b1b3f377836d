"""`io run` on files, loop devices and null://, held against the kernel's counters."""

import os
import signal

import pytest
from harness.binary import BRIEFLY, ENDLESSLY
from harness.loops import SIZE, digest
from harness.outcome import KIB, MIB, of_devices, warnings
from support.outcome import FAILED, INTERRUPTED, REFUSED

# Reads, writes.
PATTERNS = {
    "randread": (True, False),
    "read": (True, False),
    "randwrite": (False, True),
    "write": (False, True),
    "randrw": (True, True),
}
# For signatures, for sampling how full it is, and by udev where that runs.
OTHER_READS = 4 * MIB
needs_two_cpus = pytest.mark.skipif(
    len(os.sched_getaffinity(0)) < 2, reason="needs two processors"
)


def assert_nearly_all_measured(metrics, requests):
    """Some end while the threads wake, and some after the measured time."""
    assert 0.75 * requests <= metrics["operations"] <= requests


@pytest.mark.parametrize("engine", ["io-uring", "psync"])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_the_bytes_are_those_that_the_kernel_counted(feedbench, loop, pattern, engine):
    before = loop.traffic()
    metrics = feedbench.record(
        f"io run {loop} --destroy {loop} --pattern {pattern} --engine {engine} "
        f"--block-size 64k --queue-depth 4 {BRIEFLY}"
    )["metrics"]
    read, written = (now - then for now, then in zip(loop.traffic(), before))
    assert (metrics["read_bytes"] > 0, metrics["write_bytes"] > 0) == PATTERNS[pattern]
    assert metrics["write_bytes"] == written
    assert 0 <= read - metrics["read_bytes"] <= OTHER_READS
    moved = (metrics["read_bytes"] + metrics["write_bytes"]) / (64 * KIB)
    assert_nearly_all_measured(metrics, moved)
    assert metrics["iops"] == pytest.approx(metrics["operations"] / 0.2)
    assert metrics["bytes_per_second"] == pytest.approx(metrics["iops"] * 64 * KIB)


def test_the_warm_up_is_moved_but_not_measured(feedbench, loop):
    words = f"io run {loop} --queue-depth 1 --duration 0.2 --warm-up 0.3"
    metrics = feedbench.record(words)["metrics"]
    assert metrics["operations"] < 0.9 * metrics["read_bytes"] / (4 * KIB)
    assert metrics["iops"] == pytest.approx(metrics["operations"] / 0.2)


def test_latencies_and_cost_agree_with_the_rate(feedbench, loop):
    record = feedbench.record(f"io run {loop} --queue-depth 8 {BRIEFLY}")
    metrics = record["metrics"]
    ranks = ["p50", "p99", "p999", "max"]
    latencies = [metrics[f"latency_{rank}_seconds"] for rank in ranks]
    assert latencies == sorted(latencies) and latencies[0] > 0
    # Only those in flight at either end of the measured time can have a latency and not count.
    uncounted = record["histograms"]["read_latency"]["count"] - metrics["operations"]
    assert 0 <= uncounted <= 2 * 8
    # By Little's law, this is the mean number in flight.
    assert metrics["iops"] * metrics["latency_mean_seconds"] <= 8 * 1.05
    cores = metrics["cpu_seconds_per_io"] * metrics["iops"]
    assert cores == pytest.approx(metrics["cpu_cores"])


@pytest.mark.parametrize("cpus", [1, pytest.param(2, marks=needs_two_cpus)])
def test_each_device_has_its_own_figures(feedbench, make_loop, cpus):
    loops = [make_loop() for _ in range(3)]
    before = [loop.traffic()[1] for loop in loops]
    named = " ".join(f"{loop} --destroy {loop}" for loop in loops)
    record = feedbench.record(
        f"io run {named} --pattern randwrite --queues 2 --queue-depth 3 --cpus {cpus} {BRIEFLY}"
    )
    assert of_devices(record, "name") == [loop.node for loop in loops]
    assert record["metrics"]["requests_in_flight_max"] == 3 * 2 * 3
    shares = of_devices(record, "metrics")
    for loop, then, share in zip(loops, before, shares):
        written = (loop.traffic()[1] - then) / (4 * KIB)
        assert_nearly_all_measured(share, written)
    for figure in ["operations", "iops", "bytes_per_second"]:
        total = sum(share[figure] for share in shares)
        assert total == pytest.approx(record["metrics"][figure])


def test_null_needs_no_destroy_and_mixes_as_told(feedbench):
    words = f"io run null:// --pattern randrw --read-percent 80 {BRIEFLY}"
    record = feedbench.record(words)
    metrics = record["metrics"]
    assert record["plan"]["engine"] == "null" and of_devices(record, "kind") == ["null"]
    assert metrics["read_iops"] / metrics["iops"] == pytest.approx(0.8, abs=0.03)
    assert "unfilled" not in warnings(record)


@pytest.mark.parametrize("engine", ["io-uring", "psync", "fio"])
@pytest.mark.parametrize("pattern", ["write", "randwrite"])
def test_nothing_beyond_the_size_is_written(feedbench, file, pattern, engine):
    whole, rest = digest(file), digest(file, MIB)
    feedbench.record(
        f"io run {file} --destroy {file} --size 1m --pattern {pattern} --engine {engine} "
        f"--block-size 12k --queues 3 --queue-depth 2 {BRIEFLY}"
    )
    assert digest(file) != whole
    assert (digest(file, MIB), file.stat().st_size) == (rest, SIZE)


@pytest.mark.parametrize("mode", ["direct", "buffered"])
def test_verify_finds_a_changed_byte(feedbench, tmp_path, mode):
    feedbench.record("device fill known.bin --size 4m")
    words = f"io run known.bin --pattern read --verify --io-mode {mode}"
    feedbench.record(f"{words} {BRIEFLY}")
    data = bytearray((tmp_path / "known.bin").read_bytes())
    data[-1] ^= 0x80
    (tmp_path / "known.bin").write_bytes(data)
    feedbench.run(f"{words} {ENDLESSLY}").expect(FAILED, f"offset {SIZE - 1} ")


def test_holes_are_unfilled_until_they_are_filled(feedbench, tmp_path):
    with open(tmp_path / "sparse.bin", "wb") as sparse:
        sparse.truncate(SIZE)
    record = feedbench.record(f"io run sparse.bin {BRIEFLY}")
    assert of_devices(record, "filled_percent") == [0]
    assert "unfilled" in warnings(record)
    feedbench.record("device fill sparse.bin --destroy sparse.bin")
    record = feedbench.record(f"io run sparse.bin --verify {BRIEFLY}")
    assert of_devices(record, "filled_percent") == [100]
    assert "unfilled" not in warnings(record)


def test_a_folder_is_left_empty(feedbench, tmp_path):
    (tmp_path / "storage").mkdir()
    record = feedbench.record(f"io run storage --size 4m --pattern randrw {BRIEFLY}")
    assert of_devices(record, "bytes") == [SIZE]
    assert of_devices(record, "filled_percent") == [100]
    assert not list((tmp_path / "storage").iterdir())


@pytest.mark.parametrize(
    ("number", "code"),
    [(signal.SIGINT, INTERRUPTED), (signal.SIGKILL, -signal.SIGKILL)],
)
def test_a_folder_is_left_empty_after_a_signal(feedbench, tmp_path, number, code):
    (tmp_path / "storage").mkdir()
    running = feedbench.start(f"io run storage --size 4m {ENDLESSLY}").under_way()
    running.end(number).expect(code)
    assert not list((tmp_path / "storage").iterdir())


def test_a_block_size_is_refused_with_those_that_fit(feedbench, make_loop):
    loop = make_loop(block_bytes=4096)
    for size in ["512", "6k", "8m"]:
        outcome = feedbench.run(f"io run {loop} --block-size {size}")
        outcome.expect(REFUSED, "multiples of 4.00 KiB up to 4.00 MiB")
