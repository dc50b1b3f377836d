"""The shipped workflows, and the examples in the manual."""

import os
import re
import shlex

import pytest
from harness.binary import PROJECT
from harness.machine import call
from harness.outcome import MIB
from support.outcome import FAILED, REFUSED
from support.waiting import PATIENCE_SECONDS

NAMES = sorted(path.stem for path in PROJECT.glob("crates/workflow/shipped/*.yaml"))
MANUAL = (PROJECT / "docs/workflows.md").read_text()
SMALLEST_XFS = 300 * MIB
USERS_DATA = os.urandom(MIB)
TINY = {
    "seed": "tiny",
    "nclasses": 2,
    "nfiles_min": 4,
    "nfiles_max": 4,
    "filesize_min": 5000,
    "filesize_max": 90000,
}
DATASETS = ["filesize8gib", "tiktokish", "imagenetish"]


@pytest.fixture
def behind(tmp_path):
    path = tmp_path / "behind.bin"
    path.write_bytes(USERS_DATA)
    os.truncate(path, SMALLEST_XFS)
    return path


@pytest.fixture
def loop(behind, cleanup):
    node = call("losetup", "--find", "--show", behind)
    cleanup.callback(call, "losetup", "--detach", node)
    return node


def on(loop, mountpoint, **more):
    dset = {"bdev": loop, "mountpoint": str(mountpoint), **more}
    return {
        "filesystems": {"dset": dset},
        "datasets": {
            name: TINY | {"path": f"{mountpoint}/{name}"} for name in DATASETS
        },
        "dataset": {name: {"batch_size": 4, "batches": 2} for name in DATASETS},
    }


def assert_intact(loop):
    with open(loop, "rb") as device:
        assert device.read(MIB) == USERS_DATA


def test_datasets_are_made_and_loaded_over_ssh(feedbench, sshd, loop):
    mountpoint = sshd.home / "data sets"
    configs = sshd.config(binary=None), on(loop, mountpoint, destroy=loop)
    made = feedbench.run("setup_dataset", *configs).expect(0)
    assert set(made.outcomes().values()) == {"passed"}
    assert made.results("generate")[0]["status"] == "completed"
    assert call("blkid", "-p", "-o", "value", "-s", "TYPE", loop) == "xfs"
    for name in DATASETS:
        assert len(list(sshd.sees(mountpoint / name).glob("class*/*.bin"))) == 8

    loaded = feedbench.run("bench_posix", *configs).expect(0)
    for name in DATASETS:
        assert loaded.results(name)[0]["status"] == "completed"
        assert f"_{name}: posix" in loaded.stdout
    assert "files_per_second" in loaded.report()

    feedbench.run("setup_dataset", *configs).expect(FAILED, "Unmount it first")
    elsewhere = on(loop, sshd.home / "elsewhere", destroy=loop)
    again = feedbench.run("setup_dataset", sshd.config(), elsewhere).expect(FAILED)
    assert again.outcomes()["format"] == "failed"
    assert len(list(sshd.sees(mountpoint).glob("*/class*/*.bin"))) == 24


@pytest.mark.parametrize("destroy", [None, "another"])
def test_setup_dataset_needs_the_device_named_again(
    feedbench, remote, loop, file, destroy
):
    more = {"destroy": str(file)} if destroy else {}
    outcome = feedbench.run("setup_dataset", on(loop, remote / "data", **more))
    assert outcome.code in (FAILED, REFUSED)
    assert "destroy" in outcome.stderr
    assert_intact(loop)


def test_setup_dataset_refuses_a_device_in_use(feedbench, remote, loop, cleanup):
    cleanup.callback(os.close, os.open(loop, os.O_RDONLY | os.O_EXCL))
    outcome = feedbench.run("setup_dataset", on(loop, remote / "data", destroy=loop))
    outcomes = outcome.expect(FAILED, "in use").outcomes()
    assert (outcomes["format"], outcomes["mount"]) == ("failed", "waiting")
    assert_intact(loop)


def test_bench_io_sweeps_a_file_over_ssh(feedbench, remote, file):
    untouched = ["cpu_freqs", "turbo", "smt", "hyperthreads", "stress"]
    sweep = {key: [] for key in untouched} | {
        "targets": [str(file)],
        "depths": [1, 4],
        "numcpus_range": [1, 1],
        "time": 0.05,
        "repetitions": 2,
    }
    before = file.read_bytes()
    outcome = feedbench.run("bench_io", {"sweep": sweep}).expect(0)
    skipped = [name for name, how in outcome.outcomes().items() if how == "skipped"]
    assert skipped == ["check", "hugepages", "bind", "restore"]
    [record] = outcome.results("run")
    assert [point["metrics"]["repetitions"] for point in record["points"]] == [2] * 4
    assert len(outcome.json("artifacts/benchmark-results.json")["results"]) == 1
    assert "IOPS" in (outcome.output / "artifacts/benchmark-results.html").read_text()
    assert list(feedbench.folder.glob("bench-results/*/points.jsonl"))
    assert file.read_bytes() == before


def test_a_workflow_checks_what_it_needs_first(feedbench):
    missing = feedbench.folder / "missing"
    config = {"filesystems": {"dset": {"mountpoint": str(missing)}}}
    outcome = feedbench.run("bench_posix", config).expect(FAILED, f"needs {missing}")
    assert list(outcome.outcomes().values()) == ["failed"] + ["waiting"] * 3


def test_the_example_runs(feedbench):
    outcome = feedbench.start("example").wait(5 * PATIENCE_SECONDS).expect(0)
    assert set(outcome.outcomes().values()) == {"passed"}
    assert not list((feedbench.folder / "feedbench-example").iterdir())


@pytest.mark.parametrize("name", NAMES)
def test_each_lints(feedbench, name):
    feedbench.lint(name).expect(0)
    examples = PROJECT.glob("docs/examples/*.toml")
    flags = shlex.join(f"--config={path}" for path in sorted(examples))
    checked = feedbench.command(f"lint {flags} {name}").expect(0)
    assert "Only the keys" not in checked.stdout
    feedbench.lint(feedbench.command(f"show {name}").expect(0).stdout).expect(0)
    assert "needs" in feedbench.command(f"list {name}").expect(0).stdout


def test_all_are_listed_and_in_the_manual(feedbench):
    listing = feedbench.command("list").expect(0).stdout.split("\n\n")[0]
    assert sorted(line.split()[0] for line in listing.splitlines()[1:]) == NAMES
    assert [name for name in NAMES if f"`{name}`" not in MANUAL] == []


def test_the_manuals_workflows_lint(feedbench, file):
    plain, matrix = re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)
    for text in (plain, matrix):
        feedbench.lint(text).expect(0)
        feedbench.lint(text, {"lab": {"device": str(file)}}).expect(0)
