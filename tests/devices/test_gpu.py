"""The logic above the GPU: a mock of CUDA, and stand-ins for NVIDIA's programs."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from harness.binary import ENDLESSLY
from harness.filesystems import Filesystem, awkward_files
from harness.outcome import MIB, warnings
from support.outcome import FAILED, INTERRUPTED, REFUSED
from support.waiting import wait_until

TO_GPU = "--destination gpu --verify --batch-size 3"
# Graphics, SM, occupancy, DRAM, TX, RX, both clocks, throttling, replays, generation, lanes.
IDLE = "0.000 0.000 0.000 0.000 0 5000 345 2619 1 0 5 16"
BUSY = "0.000 0.000 0.000 0.100 1000 {rx} {clock} 2619 {throttle} {replays} 5 {lanes}"


def busy(rx=2_000_000_000, clock=1980, throttle=0, replays=0, lanes=16):
    return BUSY.format(**locals())


@pytest.fixture(scope="session")
def mock(tmp_path_factory):
    folder, source = (
        tmp_path_factory.mktemp("cuda"),
        Path(__file__).with_name("cuda_mock.c"),
    )
    flags = ["-shared", "-fPIC", "-pthread", "-Wall", "-Werror"]
    subprocess.check_call(["cc", *flags, "-o", folder / "libcuda.so.1", source])
    (folder / "libcufile.so.0").symlink_to("libcuda.so.1")
    return folder


@pytest.fixture
def with_gpu(feedbench, mock):
    feedbench.env["LD_LIBRARY_PATH"] = str(mock)
    return feedbench


@pytest.fixture
def disk(tmp_path, cleanup):
    return Filesystem(tmp_path, cleanup, "xfs")


@pytest.fixture
def stand_in(feedbench, tmp_path):
    """Makes a program that notes its arguments and its process, and then runs `script`."""
    (tmp_path / "bin").mkdir()
    feedbench.env["PATH"] = f"{tmp_path}/bin:{feedbench.env['PATH']}"

    def make(name, script):
        path = tmp_path / "bin" / name
        path.write_text(
            f'#!/bin/sh\necho "$*" >{name}.call\necho $$ >{name}.pid\n{script}\n'
        )
        path.chmod(0o755)

    return make


@pytest.fixture
def dcgmi(stand_in):
    def make(*rows):
        lines = "".join(f"echo 'GPU 0 {row}'\n" for row in rows)
        stand_in("dcgmi", f"echo '#Entity GRACT'\n{lines}exec sleep 1000")

    return make


def test_every_back_end_brings_the_same_bytes_into_the_gpu(with_gpu, disk):
    expected = awkward_files(disk.root / "files")
    backends = "--backend posix,io-uring,extent,cufile"
    record = with_gpu.record(
        f"dataset load --data-dir {disk.root}/files {backends} {TO_GPU}"
    )
    found = [
        (p["metrics"]["files_read"], p["metrics"]["read_bytes"])
        for p in record["phases"]
    ]
    assert found == [expected] * 4
    assert record["plan"]["cufile_mode"] != "direct"


@pytest.mark.parametrize("backend", ["posix", "io-uring", "extent", "cufile"])
def test_verify_checks_what_the_gpu_holds(with_gpu, disk, backend):
    (disk.root / "one").write_bytes(os.urandom(MIB))
    with_gpu.env["CUDA_MOCK_CORRUPT"] = "1"
    outcome = with_gpu.run(
        f"dataset load --data-dir {disk.root} --backend {backend} {TO_GPU}"
    )
    outcome.expect(FAILED, "one", "other bytes")


def test_cufile_reads_into_memory_that_it_cannot_register(with_gpu, disk):
    (disk.root / "one").write_bytes(os.urandom(MIB))
    for is_registered in [True, False]:
        load = f"dataset load --data-dir {disk.root} --backend cufile {TO_GPU}"
        record = with_gpu.record(load)
        assert record["metrics"]["read_bytes"] == MIB
        assert record["hosts"][0]["engine"]["registered_buffers"] == is_registered
        with_gpu.env["CUDA_MOCK_SMALL_BAR"] = "1"


def test_training_reads_into_the_gpu(with_gpu, disk):
    data = f"-m retinanet --data-dir {disk.root} -p dataset.num_files_train=96"
    with_gpu.record(f"training datagen {data}")
    run = f"training run {data} train.epochs=1 --destination gpu --verify"
    assert with_gpu.record(run)["metrics"]["files_read"] == 96
    with_gpu.env["CUDA_MOCK_CORRUPT"] = "1"
    with_gpu.run(run).expect(FAILED, "offset")


@pytest.mark.parametrize("loader", ["mmap", "prefetch", "eager", "streamer", "direct"])
def test_a_loader_copies_the_model_into_the_gpu_once(with_gpu, disk, tmp_path, loader):
    with_gpu.record(f"weights datagen -m llama3-8b --scale 1e-3 --data-dir {disk.root}")
    shards = list(disk.root.rglob("*.safetensors"))
    size = sum(path.stat().st_size for path in shards)
    log = tmp_path / "copies"
    with_gpu.env["CUDA_MOCK_LOG"] = str(log)
    run = f"weights run --data-dir {disk.root} --loader {loader}"
    with_gpu.record(run)
    assert not log.exists()
    record = with_gpu.record(f"{run} --destination gpu")
    assert record["metrics"]["read_bytes"] == size
    # The streamer first reads each header's length, and then the header with that length.
    lengths = [int.from_bytes(path.read_bytes()[:8], "little") for path in shards]
    headers = sum(16 + length for length in lengths) if loader == "streamer" else 0
    assert sum(map(int, log.read_text().split())) == size + headers


def test_what_is_missing_is_named(with_gpu, file):
    load = "dataset load --data-dir ."
    with_gpu.run(f"{load} --destination gpu --gpu 1").expect(REFUSED, "GPU 1")
    with_gpu.env["PATH"] = "/nowhere"
    with_gpu.run(f"{load} --gpu-telemetry dcgm").expect(REFUSED, "dcgmi")
    with_gpu.run(f"{load} --gpu-telemetry dcgm --link-reference").expect(
        REFUSED, "nvbandwidth"
    )


def test_doctor_says_that_no_hardware_was_met(with_gpu):
    assert "have not met hardware" in " ".join(with_gpu.run("doctor").text().split())


def test_the_check_of_the_gpu_finds_bytes_that_change_on_the_way(with_gpu, tmp_path):
    (tmp_path / "scratch").mkdir()

    def health(code):
        outcome = with_gpu.run("doctor scratch --check-gpu --json").expect(code)
        assert not list((tmp_path / "scratch").iterdir())
        found = json.loads(outcome.stdout)["diagnoses"]
        return {it["subject"]: it["health"] for it in found}

    copies = ["posix", "io-uring", "cufile", "training"]
    sound = health(0)
    assert {sound[name] for name in [*copies, "weights"]} == {"good"}
    assert sound["nvml"] == "limited"
    with_gpu.env["CUDA_MOCK_CORRUPT"] = "1"
    faulty = health(FAILED)
    assert {faulty[name] for name in copies} == {"unusable"}


def test_only_transferring_samples_count(feedbench, dcgmi, stand_in, tmp_path):
    dcgmi(IDLE, busy(rx=10**9), busy(rx=3 * 10**9), IDLE)
    test = '{"name": "host_to_device_memcpy_ce", "status": "Passed", "bandwidth_matrix": [["55"]]}'
    stand_in("nvbandwidth", f"""echo '{{"nvbandwidth": {{"testcases": [{test}]}}}}'""")
    record = feedbench.record(
        "io run null:// --duration 1.5 --gpu-telemetry dcgm --link-reference"
    )
    gpu = record["gpu"]
    assert (gpu["samples"], gpu["transferring_percent"]) == (4, 50)
    assert gpu["link_reference_bytes_per_second"] == 55e9
    received = gpu["fields"]["pcie_rx_bytes_per_second"]
    assert [received[name] for name in ("min", "mean", "max")] == [1e9, 2e9, 3e9]
    # The stand-in falls silent.
    assert {code for code in warnings(record) if "gpu" in code} == {"gpu_telemetry"}
    assert (tmp_path / "dcgmi.call").read_text().startswith("dmon -d 100 -i 0 -e 1001,")


@pytest.mark.parametrize(
    ("code", "rows"),
    [
        ("gpu_clock", [busy(), busy(clock=1000)]),
        ("gpu_throttled", [busy(throttle=0x20)]),
        ("gpu_replays", [busy(replays=3), busy(replays=4)]),
        ("gpu_link", [busy(), busy(lanes=8)]),
        ("gpu_idle", [IDLE]),
    ],
)
def test_a_doubtful_gpu_gives_a_warning_that_compare_heeds(
    feedbench, dcgmi, code, rows
):
    run = "io run null:// --duration 1 --warm-up 0 --gpu-telemetry dcgm --result-folder-name"
    dcgmi(busy())
    feedbench.record(f"{run} sound")
    dcgmi(*rows)
    record = feedbench.record(f"{run} doubtful")
    assert code in warnings(record)
    compared = feedbench.run("compare results/sound results/doubtful").text()
    [message] = [it["message"] for it in record["warnings"] if it["code"] == code]
    caution = f"results/doubtful has the warning {code}: {message}"
    assert caution in " ".join(compared.split())


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_the_sampler_ends_with_the_run(feedbench, dcgmi, tmp_path, how):
    dcgmi(busy())
    outcome = (
        feedbench.start(f"io run null:// {ENDLESSLY} --gpu-telemetry dcgm")
        .under_way()
        .end(how)
    )
    assert outcome.code in (INTERRUPTED, -how)
    status = Path("/proc", (tmp_path / "dcgmi.pid").read_text().strip(), "status")

    def has_ended():
        try:
            return "zombie" in status.read_text()
        except OSError:
            return True

    wait_until(has_ended, "the end of dcgmi")


def test_filperf_gets_aisios_command(feedbench, disk, stand_in, tmp_path):
    (disk.root / "pets").mkdir()
    (disk.root / "pets/one").write_bytes(os.urandom(5000))
    feedbench.record(f"dataset load --data-dir {disk.root}/pets --extent-map map")
    disk.unmount()
    summary = r"IO stats:\nTotal time: 2\nFile/s: 16\nMiB/s: 3\nIOPS: 50\nNumber of IOs: 100\n"
    stand_in("filperf", f"printf '{summary}'")
    load = f"dataset load --device {disk.loop} --extent-map map --batch-size 8"
    record = feedbench.record(f"{load} --batches 4 --backend aisio-cpu,extent")
    assert (tmp_path / "filperf.call").read_text() == (
        f"{disk.loop} --data-dir pets --batches 4 --batch-size 8 --backend aisio-cpu "
        "--max-file-size 5000 --queue-depth 128 --warmup 1 --summary\n"
    )
    assert record["metrics"]["read_bytes_per_second"] == 3 * MIB
    alone = (
        f"dataset load --device {disk.loop} --data-dir cats --batch-size 8 --batches 4"
    )
    feedbench.record(f"{alone} --backend aisio-cpu")
    assert " --data-dir cats --batches 4 " in (tmp_path / "filperf.call").read_text()
    feedbench.run(f"{alone} --backend aisio-p2p").expect(REFUSED, "--destination gpu")
    feedbench.run(f"{load} --batches 5 --backend aisio-cpu").expect(
        FAILED, "32 files of the 40"
    )


def test_gdsio_is_an_engine(feedbench, file, stand_in, tmp_path):
    line = (
        "IoType: RANDREAD XferType: CPU_GPU Threads: 2 DataSetSize: 4096/4096(KiB) IOSize: 4(KiB) "
        "Throughput: 0.25 GiB/sec, Avg_Latency: 30.5 usecs ops: 65536 total_time 1.0 secs"
    )
    stand_in("gdsio", f'readlink -f "$2" >target; echo "{line}"')
    run = f"io run {file} --duration 1 --queue-depth 2 --engine"
    assert feedbench.record(f"{run} gdsio-via-cpu")["metrics"]["iops"] == 65536
    assert (tmp_path / "target").read_text() == f"{file}\n"
    call = (tmp_path / "gdsio.call").read_text()
    assert call.endswith(" -d 0 -w 2 -s 4096K -i 4K -T 1 -I 2 -x 2\n")
    feedbench.run(f"{run} gdsio-direct").expect(FAILED, "other work")
