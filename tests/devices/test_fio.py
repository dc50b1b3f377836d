"""The real fio as an engine."""

import contextlib
import os
import select
import signal

import pytest
from harness.binary import BRIEFLY, ENDLESSLY
from harness.loops import users_file
from harness.outcome import KIB, of_devices, settings
from support.outcome import REFUSED
from support.waiting import PATIENCE_SECONDS


def test_its_figures_are_what_the_kernel_counted(feedbench, make_loop):
    loops = [make_loop(), make_loop()]
    before = [loop.traffic()[1] for loop in loops]
    named = " ".join(f"{loop} --destroy {loop}" for loop in loops)
    record = feedbench.record(
        f"io run {named} --engine fio --pattern randwrite --block-size 8k "
        "--queue-depth 4 --duration 1 --warm-up 0"
    )
    shares = [own["iops"] for own in of_devices(record, "metrics")]
    assert sum(shares) == pytest.approx(record["metrics"]["iops"])
    for loop, then, iops in zip(loops, before, shares):
        # fio divides by its own time, which runs until the last request has ended.
        assert iops == pytest.approx((loop.traffic()[1] - then) / (8 * KIB), rel=0.2)


def test_it_is_swept_beside_the_own_engines(feedbench, tmp_path):
    users_file(tmp_path / "a b:c.bin")
    words = f"io sweep 'a b:c.bin' --engine io-uring,fio --repetitions 1 {BRIEFLY}"
    record = feedbench.record(words)
    assert settings(record, "engine") == [("io-uring",), ("fio",)]
    for metrics in (point["metrics"] for point in record["points"]):
        assert 0 < metrics["latency_p50_seconds"] <= metrics["latency_p99_seconds"]
        assert metrics["iops"] > 0 and metrics["cpu_seconds_per_io"] > 0


@pytest.mark.parametrize("target", ["null://", "storage --size 4m"])
def test_it_serves_null_and_folders(feedbench, tmp_path, target):
    (tmp_path / "storage").mkdir()
    record = feedbench.record(f"io run {target} --engine fio {BRIEFLY}")
    assert record["metrics"]["iops"] > 0
    assert record["plan"]["tool_command"].startswith("fio ")
    assert not list((tmp_path / "storage").iterdir())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_it_does_not_outlive_feedbench(feedbench, cleanup, loop, number):
    words = f"io run {loop} --destroy {loop} --pattern write --engine fio {ENDLESSLY}"
    before, running = loop.traffic()[1], feedbench.start(words)
    running.until(lambda: loop.traffic()[1] > before, "fio to write")
    (fio,) = map(os.pidfd_open, running.children())
    cleanup.callback(os.close, fio)
    running.end(number)
    ended, _, _ = select.select([fio], [], [], PATIENCE_SECONDS / 4)
    with contextlib.suppress(ProcessLookupError):
        signal.pidfd_send_signal(fio, signal.SIGKILL)
    assert ended


def test_a_host_without_it_is_told(feedbench, tmp_path):
    feedbench.env["PATH"] = str(tmp_path)
    feedbench.run("io run null:// --engine fio").expect(REFUSED, "fio", "PATH")
