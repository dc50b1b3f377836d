"""One dataset, one shuffle and one pace for all hosts."""

import itertools

import pytest
from harness.cluster import SHARED
from harness.folders import digests, sizes
from harness.hosts import NAMES
from harness.records import names, shares
from harness.strace import READS, VISIBLY, WRITES, Witness, slowed, total
from harness.workloads import DATAGEN, FILE_BYTES, FILES, SAMPLES, training


def test_datagen_is_shared_and_writes_the_bytes_of_one_host(mpich):
    witness = Witness(mpich)
    record = mpich.record(f"{DATAGEN} {VISIBLY}", under=witness.words)
    written = witness.moved(WRITES, SAMPLES)
    counts = [len(written[name]) for name in NAMES]
    assert shares(record, "files") == counts and min(counts) > 0
    assert sum(counts) == record["metrics"]["files"] == FILES
    assert sum(shares(record, "write_bytes")) == FILES * FILE_BYTES

    mpich.alone(DATAGEN.replace(SHARED, "/mnt/alone"))
    alone = mpich.shared.with_name("alone")
    assert digests(mpich.shared / SAMPLES) == digests(alone / SAMPLES)
    # One host takes what three wrote for a whole dataset.
    assert mpich.alone(f"{training()} --verify")["metrics"]["files_read"] == FILES


def test_datagen_resumes_across_hosts(mpich):
    mpich.alone(DATAGEN)
    whole = digests(mpich.shared / SAMPLES)
    for name in sorted(whole)[::7]:
        (mpich.shared / SAMPLES / name).unlink()
    assert mpich.record(DATAGEN)["metrics"]["files_kept"] == FILES - FILES // 7
    assert digests(mpich.shared / SAMPLES) == whole


@pytest.mark.parametrize("split", [[1, 1, 1], [3, 2, 2]], ids=["even", "uneven"])
def test_each_file_is_read_once_an_epoch(either, split):
    either.alone(DATAGEN)
    witness = Witness(either)
    record = either.record(f"{training(sum(split))} {VISIBLY}", under=witness.words)
    read = witness.moved(READS, SAMPLES)
    assert total(read) == sizes(either.shared, f"{SAMPLES}/*")
    counts = [FILES // sum(split) * accelerators for accelerators in split]
    assert [len(read[name]) for name in NAMES] == shares(record, "files") == counts
    assert shares(record, "read_bytes") == [count * FILE_BYTES for count in counts]
    assert shares(record, "accelerators") == split


def test_the_shuffle_moves_files_between_hosts(mpich):
    mpich.alone(DATAGEN)
    witness = Witness(mpich)
    mpich.record(f"{training(7, epochs=2)} {VISIBLY}", under=witness.words)
    read = witness.moved(READS, SAMPLES)
    assert list(total(read).values()) == [2 * FILE_BYTES] * FILES
    # With a shuffle inside each host, no two would have a file in common.
    for first, second in itertools.combinations(read.values(), 2):
        assert first.keys() & second.keys()


def test_each_tfrecord_is_streamed_once(mpich):
    dataset = (
        f"-m resnet50 --data-dir {SHARED} --params dataset.num_files_train=28 "
        "dataset.num_samples_per_file=14 dataset.record_length_bytes=30000"
    )
    mpich.record(f"training datagen {dataset}")
    witness = Witness(mpich)
    mpich.record(
        f"training run {VISIBLY} --verify --num-accelerators 7 {dataset} "
        "reader.batch_size=7 train.epochs=1 train.computation_time=1ms",
        under=witness.words,
    )
    on_disk = sizes(mpich.shared, "resnet50/train/*.tfrecord")
    assert len(on_disk) == 28
    assert total(witness.moved(READS, r"\.tfrecord$")) == on_disk


def test_a_partial_batch_is_dropped_as_on_one_host(mpich):
    mpich.alone(DATAGEN)
    words = f"{training(5, epochs=2)} --verify"
    files = 2 * (FILES // 10 * 10)
    for record in [mpich.alone(words), mpich.record(words)]:
        metrics = record["metrics"]
        assert (metrics["files_read"], metrics["read_bytes"]) == (
            files,
            files * FILE_BYTES,
        )


def test_a_slow_host_holds_the_others_back_and_is_named(mpich):
    mpich.alone(DATAGEN)
    one_at_a_time = "reader.read_threads=1 storage.storage_options.prefetch_window=0"
    record = mpich.record(
        f"{training()} {one_at_a_time} {VISIBLY}",
        under=slowed("node2", "pread64", 0.04),
    )
    assert (record["straggler"]["host"], record["straggler"]["rank"]) == ("node2", 1)
    assert record["straggler"]["value"] != record["straggler"]["median"]
    # A step of 1 ms waits 80 ms for node2. Without a barrier the mean would be near 67%.
    assert record["metrics"]["au_percent"] < 10
    # The others wait for its data. That is not the cost of the barrier itself.
    waits = record["metrics"]
    assert waits["barrier_wait_seconds"] > waits["host_barrier_seconds"] >= 0


def test_a_search_spans_the_hosts(mpich):
    record = mpich.record(
        "training search -m retinanet --data-dir null:// --duration 0.5 --max-accelerators 7"
    )
    assert names(record) == NAMES and min(shares(record, "read_bytes")) > 0
    assert 0 < record["metrics"]["max_accelerators"] <= 7
