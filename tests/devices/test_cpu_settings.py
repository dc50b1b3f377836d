"""Governor, frequency, turbo and SMT, in a folder that stands in for the kernel's controls."""

import os
import shutil
import signal

import pytest
from harness.binary import BRIEFLY, ENDLESSLY
from harness.outcome import settings
from support.outcome import INTERRUPTED, REFUSED

CPUS = sorted(os.sched_getaffinity(0))
SCALING = f"cpu{CPUS[0]}/cpufreq"
OF_EACH_CPU = {
    "scaling_available_governors": "performance powersave",
    "scaling_governor": "powersave",
    "cpuinfo_min_freq": "800000",
    "cpuinfo_max_freq": "3500000",
    "scaling_min_freq": "800000",
    "scaling_max_freq": "3500000",
    "scaling_cur_freq": "2100000",
}
AT_FIRST = {"smt/control": "on", "intel_pstate/no_turbo": "0"} | {
    f"cpu{cpu}/cpufreq/{name}": value
    for cpu in CPUS
    for name, value in OF_EACH_CPU.items()
}
TUNED = "--governor performance --turbo off --smt off"
WHILE_TUNED = {
    f"{SCALING}/scaling_governor": "performance",
    "intel_pstate/no_turbo": "1",
    "smt/control": "off",
}


@pytest.fixture(autouse=True)
def controls(feedbench):
    for name, value in AT_FIRST.items():
        path = feedbench.cpu_sysfs / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{value}\n")


def changes(feedbench):
    now = {name: (feedbench.cpu_sysfs / name).read_text().strip() for name in AT_FIRST}
    return dict(now.items() - AT_FIRST.items())


def start(feedbench, words):
    return feedbench.start(f"io sweep null:// {words} {ENDLESSLY}").under_way()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_they_hold_during_a_point_and_not_after_a_signal(feedbench, number):
    running = start(feedbench, TUNED)
    assert changes(feedbench) == WHILE_TUNED
    running.end(number).expect(INTERRUPTED)
    assert not changes(feedbench)


def test_a_frequency_is_set_by_both_limits(feedbench):
    running = start(feedbench, "--frequency 3.0")
    limits = [f"{SCALING}/scaling_{end}_freq" for end in ["min", "max"]]
    assert changes(feedbench) == dict.fromkeys(limits, "3000000")
    running.end(signal.SIGINT)
    assert not changes(feedbench)


def test_each_point_has_its_own_and_none_outlasts_the_sweep(feedbench, tmp_path):
    # In fio's place, a program that notes the settings and then runs it.
    (tmp_path / "fio").write_text(
        f"#!/bin/sh\ncd cpu\necho $(cat intel_pstate/no_turbo {SCALING}/scaling_governor "
        f'{SCALING}/scaling_max_freq) >>../seen\nexec {shutil.which("fio")} "$@"\n'
    )
    (tmp_path / "fio").chmod(0o755)
    feedbench.env["PATH"] = f"{tmp_path}:{feedbench.env['PATH']}"
    record = feedbench.record(
        "io sweep null:// --engine fio --turbo off,on --frequency 2.0,performance "
        f"--repetitions 1 {BRIEFLY}"
    )
    seen = (tmp_path / "seen").read_text().splitlines()
    assert dict(zip(settings(record, "turbo", "frequency"), seen)) == {
        (False, "2 GHz"): "1 powersave 2000000",
        (False, "performance"): "1 performance 3500000",
        (True, "2 GHz"): "0 powersave 2000000",
        (True, "performance"): "0 performance 3500000",
    }
    assert not changes(feedbench)


def test_the_frequency_recorded_is_the_kernels_and_not_the_one_asked_for(feedbench):
    record = feedbench.record(f"io run null:// --frequency 3.0 {BRIEFLY}")
    assert record["metrics"]["cpu_frequency_hertz"] == 2.1e9
    assert not changes(feedbench)


@pytest.mark.parametrize("words", ["device restore", f"io run null:// {BRIEFLY}"])
def test_they_are_restored_after_a_kill(feedbench, words):
    start(feedbench, TUNED).end(signal.SIGKILL)
    feedbench.record(f"{words} --dry-run")
    assert changes(feedbench) == WHILE_TUNED
    feedbench.record(words)
    assert not changes(feedbench)


def test_a_running_sweep_keeps_its_settings(feedbench):
    running = start(feedbench, TUNED)
    for words in ["device restore", f"io run null:// --turbo on {BRIEFLY}"]:
        feedbench.run(words).expect(REFUSED, "another feedbench")
    assert changes(feedbench) == WHILE_TUNED
    running.end(signal.SIGINT)
    assert not changes(feedbench)


@pytest.mark.parametrize(
    ("lacking", "words", "phrase"),
    [
        ("intel_pstate/no_turbo", "--turbo on,off", "--turbo"),
        ("smt/control", "--smt on", "--smt"),
        (f"{SCALING}/cpuinfo_max_freq", "--frequency performance,3.0", "--frequency"),
        (None, "--frequency performance,ondemand", "performance powersave"),
        (None, "--frequency 3.0,4.0", "0.8 to 3.5"),
        (None, "--siblings off,on", "--siblings"),
    ],
)
def test_what_the_host_lacks_is_refused_first(feedbench, lacking, words, phrase):
    if lacking:
        (feedbench.cpu_sysfs / lacking).unlink()
    feedbench.run(f"io sweep null:// {words} {BRIEFLY}").expect(REFUSED, phrase)
    assert not feedbench.saved_repetitions()


@pytest.mark.skipif(len(CPUS) < 2, reason="needs two processors")
def test_the_cost_of_stress_is_not_that_of_the_io(feedbench):
    words = "io run null:// --stress on --duration 0.5 --warm-up 0"
    assert feedbench.record(words)["metrics"]["cpu_cores"] < 1.25
