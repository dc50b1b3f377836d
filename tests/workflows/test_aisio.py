"""Steps with AiSIO's names and keys, and the commands that they become."""

import shutil

import pytest
from harness.binary import uses
from support.outcome import REFUSED

# Only the stand-in below is given these.
DEVICES = ["ffff:01:00.0", "ffff:02:00.0", "ffff:03:00.0"]
STAND_IN = """\
#!/bin/sh
for word; do
    case $word in
    --results-dir=*) folder=${word#*=} ;;
    --result-folder-name=*) mkdir -p "$folder/${word#*=}" ;;
    --config-file=*) cp "${word#*=}" given.toml ;;
    *) printf '%s ' "$word" ;;
    esac
done
echo
"""
CONFIG = {
    "devices": [{"pci_addr": address} for address in DEVICES],
    "filesystems": {"dset": {"mountpoint": "sets"}},
    "datasets": {
        "small": {
            "path": "sets/small",
            "seed": "small",
            "nclasses": 1,
            "nfiles_min": 1,
            "nfiles_max": 2,
            "filesize_min": 1,
            "filesize_max": 2,
        }
    },
}
ALL = "-- " + " ".join(DEVICES)
# What is used, its keys, and for each command the parts that it must have.
CASES = {
    "sweep": (
        "bench_runall",
        {
            "depths": [64, 128],
            "sizes": 512,
            "numcpus_range": [1, 2],
            "numdevs_range": [2, 16],
        }
        | {
            "cpu_freqs": ["performance", 3.0],
            "turbo": [0, 1],
            "time": 7,
            "repetitions": 3,
        },
        [
            [
                "io sweep",
                "--engine=xnvmeperf-upcie",
                "--queue-depth=64 --queue-depth=128",
            ]
            + [
                "--block-size=512",
                "--cpus=1 --cpus=2",
                "--devices=2 --devices=3",
            ]
            + ["--frequency=performance --frequency=3.0", "--turbo=false --turbo=true"]
            + ["--duration=7", "--repetitions=3", ALL]
        ],
    ),
    "siblings": (
        "bench_runall",
        {
            "tool": "bdevperf",
            "numcpus_specific": [2],
            "smt": [0, 1],
            "hyperthreads": [0, 1],
        },
        [
            [
                "--engine=bdevperf",
                "--cpus=2 --siblings=false",
                "--smt=false --smt=true",
            ],
            ["--cpus=3 --cpus=4 --siblings=true --smt=true --"],
        ],
    ),
    "from the GPU": (
        "bench_runall",
        {"tool": "xnvmeperf-cuda", "backend": "upcie-cuda", "nqueues": [1, 4]},
        [
            [
                "--engine=xnvmeperf-cuda-run",
                "--queues=1 --queues=4",
                "--gpu-telemetry=auto",
            ]
        ],
    ),
    "xnvmeperf": (
        "xnvmeperf",
        {"backend": "spdk", "cpumask": "0x5", "qdepth": 32, "runtime": 3, "ndevs": 1},
        [
            ["io run", "--engine=xnvmeperf-spdk", "--cpu-list=0,2", "--queue-depth=32"]
            + ["--duration=3", f"-- {DEVICES[0]}"]
        ],
    ),
    "bdevperf": (
        "bdevperf",
        {"iosize": 4096},
        [["--engine=bdevperf", "--block-size=4096", ALL]],
    ),
    "spdk_nvme_perf": ("spdk_nvme_perf", {}, [["io run", "--engine=spdk_nvme_perf"]]),
    "populate": (
        "bdevperf_populate",
        {"destroy": DEVICES},
        [["device fill", *(f"--destroy={address}" for address in DEVICES)]],
    ),
    "generate": (
        "generate_dataset",
        {"dataset_name": "small"},
        [["dataset generate", "--preset=small"]],
    ),
    "filperf": (
        "filperf",
        {
            "backend": "aisio-cpu",
            "dataset": "small",
            "device": DEVICES[0],
            "batch_size": 4,
        },
        [
            [
                "dataset load",
                "--backend=aisio-cpu",
                f"--device={DEVICES[0]}",
                "--batch-size=4",
            ]
        ],
    ),
    "sil": (
        "sil",
        {"backends": ["posix"], "dataset": "small"},
        [
            [
                "--backend=posix",
                "--data-dir=sets/small",
                "--drop-caches",
                "--io-mode=buffered",
            ]
        ]
        * 5,
    ),
    "gdsio": (
        "gdsio",
        {"mp": "gds", "xfer_types": [0, 2], "mode": 0},
        [
            [
                "io sweep",
                "--engine=gdsio-direct --engine=gdsio-via-cpu",
                "--pattern=read",
                "-- gds",
            ]
        ],
    ),
}


@pytest.fixture
def stand_in(feedbench, sshd, tmp_path):
    """In place of the target's feedbench, it prints its arguments."""
    path = tmp_path / "stand-in"
    path.write_text(STAND_IN)
    path.chmod(0o755)
    feedbench.configs.append(sshd.config(binary=str(path)))


@pytest.mark.parametrize("case", CASES)
def test_a_step_becomes_a_command(feedbench, stand_in, case):
    name, options, expected = CASES[case]
    outcome = feedbench.run([uses("step", name, **options)], CONFIG).expect(0)
    commands = outcome.printed("step").splitlines()
    assert len(commands) == len(expected)
    for command, parts in zip(commands, expected):
        assert [part for part in parts if f" {part} " not in f" {command} "] == [], (
            command
        )


def test_a_command_gets_the_devices_and_nothing_else(feedbench, sshd, stand_in):
    secret = {"lab": {"password": "hush-word"}}
    feedbench.run([uses("step", "bdevperf")], CONFIG, secret).expect(0)
    given = (sshd.home / "given.toml").read_text()
    assert DEVICES[2] in given
    assert "hush" not in given


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"numcpus_range": [1, 2], "numcpus_specific": [1]}, "not both"),
        ({"numdevs_range": [3, 1]}, "the first and the last"),
        ({"depth": [1]}, "depths"),
        ({"tool": "fio_xnvme"}, "not supported"),
        ({"smt": [0], "hyperthreads": [1]}, "need smt"),
    ],
)
def test_a_mistake_in_a_sweep(feedbench, options, phrase):
    feedbench.lint([uses("step", "bench_runall", **options)], CONFIG).expect(
        REFUSED, phrase
    )


def sweep(file, **more):
    options = {
        "tool": "io-uring",
        "targets": str(file),
        "depths": [1, 2],
        "sizes": [4096],
    }
    options |= {"numcpus_range": [1, 1], "numdevs_range": [1, 1], "time": 0.05}
    return uses(
        "run", "bench_runall", repetitions=1, results_dir="points", **options | more
    )


def resumed(outcome):
    return outcome.expect(0).results("run")[0]["metrics"].get("points_resumed", 0)


def test_a_sweep_is_run_combined_and_charted(feedbench, either, file):
    steps = [
        sweep(file),
        uses("combine", "bench_combine", results_dir="points"),
        uses("visualize", "bench_visualize"),
        uses("plot", "docs_plots_lineplot"),
    ]
    for chosen in ["", "combine visualize plot"]:
        outcome = feedbench.run(steps, more=chosen).expect(0)
        [result] = outcome.json("artifacts/benchmark-results.json")["results"]
        assert result["columns"]["Sweep Points"] == 2
        for ending in ["html", "csv"]:
            saved = outcome.output / f"artifacts/benchmark-results.{ending}"
            assert "io-uring" in saved.read_text()


def test_points_are_taken_over_while_results_dir_has_them(feedbench, either, file):
    assert resumed(feedbench.run([sweep(file)])) == 0
    assert resumed(feedbench.run([sweep(file, depths=[1, 2, 4])])) == 2
    shutil.rmtree(feedbench.folder / "points")
    assert resumed(feedbench.run([sweep(file)])) == 0


def test_a_sweep_writes_only_what_is_named_again(feedbench, file):
    before, steps = file.read_bytes(), [sweep(file, rws="randwrite")]
    refused = feedbench.run(steps)
    assert refused.code != 0
    assert "destroy" in refused.stderr
    assert file.read_bytes() == before
    feedbench.run(steps, {"feedbench": {"destroy": str(file)}}).expect(0)
    assert file.read_bytes() != before
