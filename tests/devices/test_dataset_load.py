"""`dataset load` through the host's back ends, on XFS and ext4."""

import os

import pytest
from harness.filesystems import TOML, Filesystem, awkward_files, shell
from harness.outcome import KIB, MIB, warnings
from support.outcome import FAILED, REFUSED

BACKENDS = ["posix", "io-uring", "extent"]


@pytest.fixture(params=["xfs", "ext4"])
def disk(request, tmp_path, cleanup):
    return Filesystem(tmp_path, cleanup, request.param)


@pytest.fixture
def mapped(feedbench, disk, tmp_path):
    """A generated dataset, whose map is saved."""
    (tmp_path / "sets.toml").write_text(TOML)
    feedbench.record(f"dataset generate -c sets.toml --data-dir {disk.root}")
    feedbench.record(f"dataset load --data-dir {disk.root}/small --extent-map map")
    return disk.root / "small"


def totals(record):
    of = {phase["name"]: phase["metrics"] for phase in record["phases"]}
    return {name: (of[name]["files_read"], of[name]["read_bytes"]) for name in of}


@pytest.mark.parametrize("kind", ["xfs", "ext4"])
@pytest.mark.parametrize("block_bytes", [512, 4096])
def test_all_back_ends_bring_the_same_bytes(
    feedbench, tmp_path, cleanup, kind, block_bytes
):
    folder = Filesystem(tmp_path, cleanup, kind, block_bytes=block_bytes).root / "files"
    expected = awkward_files(folder)
    load = f"dataset load --data-dir {folder} --verify --backend {','.join(BACKENDS)}"
    for more in [
        "",
        "--batch-size 3 --cpus 2 --queue-depth 2",
        "--engine psync --io-mode buffered",
    ]:
        record = feedbench.record(f"{load} {more}")
        assert totals(record) == dict.fromkeys(BACKENDS, expected)
        assert "holes" in warnings(record)


def test_the_device_delivers_what_is_counted(feedbench, disk, mapped):
    for backend in BACKENDS:
        before = disk.loop.traffic()[0]
        load = f"dataset load --data-dir {mapped} --backend {backend} --batch-size 8 --batches 10"
        record = feedbench.record(load)
        metrics = record["metrics"]
        assert metrics["files_read"] == 80 and "small_dataset" in warnings(record)
        # Each file ends in a partial block, and `extent` reads the superblock.
        assert (
            0
            <= disk.loop.traffic()[0] - before - metrics["read_bytes"]
            <= 80 * 4 * KIB + MIB
        )


def test_the_seed_decides_the_files(feedbench, mapped):
    def read_bytes(seed):
        load = (
            f"dataset load --data-dir {mapped} --batch-size 3 --batches 2 --seed {seed}"
        )
        return feedbench.record(load)["metrics"]["read_bytes"]

    assert read_bytes(1) == read_bytes(1) != read_bytes(2)


def test_verify_notices_when_the_device_differs_from_the_file(feedbench, disk):
    """The file's pages stay cached, so a plain read still gives the old bytes."""
    data = os.urandom(64 * KIB)
    (disk.root / "files").mkdir()
    (disk.root / "files/one").write_bytes(data)
    os.sync()
    with open(disk.loop.file, "r+b") as image:
        start = image.read().find(data)
        image.seek(start + 5000)
        image.write(bytes([data[5000] ^ 1]))
    load = f"dataset load --data-dir {disk.root}/files --backend extent --verify"
    feedbench.run(load).expect(FAILED, "files/one", "other bytes")


def test_a_saved_map_serves_after_unmounting(feedbench, disk, mapped):
    expected = totals(
        feedbench.record(f"dataset load --data-dir {mapped} --extent-map map")
    )
    load = f"dataset load --device {disk.loop} --extent-map map --verify"
    feedbench.run(load).expect(REFUSED, "in use")
    disk.unmount()
    assert totals(feedbench.record(load)) == expected


CHANGES = {
    "overwritten": "printf x | dd of={file} conv=notrunc status=none",
    "replaced": "cp -p {file} {file}.new && mv {file}.new {file}",
    "removed": "rm {file}",
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_stale_map_is_refused(feedbench, disk, mapped, change):
    shell(CHANGES[change].format(file=mapped / "class002/class002_00000003.bin"))
    feedbench.run(f"dataset load --data-dir {mapped} --extent-map map").expect(
        REFUSED, "stale"
    )
    disk.unmount()
    outcome = feedbench.run(f"dataset load --device {disk.loop} --extent-map map")
    outcome.expect(REFUSED, "stale", "class002_00000003.bin")


@pytest.mark.parametrize("options", ["defaults", "logbsize=256k"])
def test_xfs_must_have_been_unmounted_cleanly(feedbench, tmp_path, cleanup, options):
    disk = Filesystem(tmp_path, cleanup, "xfs")
    (disk.root / "one").write_text("one")
    feedbench.record(f"dataset load --data-dir {disk.root} --extent-map map")
    disk.unmount()
    disk.mount(options)
    (disk.root / "later").touch()
    shell(f"xfs_io -x -c 'shutdown -f' {disk.root}")
    disk.unmount()
    load = f"dataset load --device {disk.loop} --extent-map map"
    feedbench.run(load).expect(REFUSED, "not unmounted cleanly")
    disk.mount(options)
    disk.unmount()
    feedbench.record(load)


def test_compare_pairs_back_ends_by_name(feedbench, mapped):
    load = f"dataset load --data-dir {mapped} --result-folder-name"
    first = feedbench.record(f"{load} a --backend posix,extent")["phases"][0]["metrics"]
    second = feedbench.record(f"{load} b --backend extent,posix")["phases"][1][
        "metrics"
    ]
    figures = feedbench.record("compare results/a results/b")["figures"]
    [posix] = [each for each in figures if each["metric"] == "posix_files_per_second"]
    expected = second["files_per_second"] / first["files_per_second"]
    assert posix["sides"][1]["ratio"] == pytest.approx(expected)


def test_a_map_of_another_filesystem_or_a_damaged_one_is_refused(
    feedbench, mapped, loop, file
):
    feedbench.run(f"dataset load --device {loop} --extent-map map").expect(
        REFUSED, "does not hold"
    )
    load, before = f"dataset load --data-dir {mapped} --extent-map", file.read_bytes()
    feedbench.run(f"{load} {file}").expect(REFUSED, "no extent map")
    assert file.read_bytes() == before
    os.truncate(feedbench.folder / "map", 900)
    feedbench.run(f"{load} map").expect(REFUSED, "cut short")


def test_what_the_device_does_not_show_is_refused_by_name(feedbench, tmp_path, cleanup):
    disk = Filesystem(tmp_path, cleanup, "ext4", "-O inline_data")
    (disk.root / "files").mkdir()
    (disk.root / "files/tiny").write_text("tiny")
    load = f"dataset load --data-dir {disk.root}/files --backend extent"
    feedbench.run(load).expect(REFUSED, "files/tiny", "inline")
    disk.unmount()
    shell(f"tune2fs -o journal_data {disk.loop}")
    disk.mount()
    feedbench.run(load).expect(REFUSED, "data=journal")


def test_training_reads_by_extents(feedbench, disk):
    data = f"-m retinanet --data-dir {disk.root} -p dataset.num_files_train=96"
    feedbench.record(f"training datagen {data}")
    record = feedbench.record(
        f"training run {data} train.epochs=1 --backend extent --verify"
    )
    assert record["hosts"][0]["engine"]["name"] == "extent"
    assert record["metrics"]["files_read"] == 96
    assert "usual_path" in str(record["conformance"]["departures"])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "--data-dir"),
        ("--data-dir missing", "missing"),
        ("--data-dir empty", "no files"),
        ("--data-dir s3://bucket/x", "folder"),
        ("--data-dir . --backend posx", "posix"),
        ("--data-dir . --backend posix,posix", "twice"),
        ("--data-dir . --batch-size 0", "--batch-size"),
        ("--data-dir . --backend cufile", "--destination gpu"),
        ("--data-dir . --extent-map m", "outside"),
        ("--data-dir . --engine psync", "--backend extent"),
        ("--data-dir /proc/sys/vm --backend extent", "XFS and ext4"),
    ],
)
def test_bad_input_is_refused(feedbench, tmp_path, words, cause):
    (tmp_path / "empty").mkdir()
    feedbench.run(f"dataset load {words}").expect(REFUSED, cause)
