"""Buckets as the storage under test, when they behave."""

import pytest
from harness.back_ends import BUCKETS, on
from harness.binary import warning_codes
from harness.commands import (
    KVCACHE,
    LARGE_DATAGEN,
    LARGE_TRAINING,
    SMALL_DATAGEN,
    SMALL_TRAINING,
    checkpointing,
)
from harness.folders import MIB, add_file, digests, read_tree


def under(prefix, objects):
    return {name: it for name, it in objects.items() if name.startswith(prefix)}


def total_bytes(objects):
    return sum(map(len, objects.values()))


def is_listing(request):
    query = request.query
    return (
        "list-type" in query
        or query.get("comp") == "list"
        or request.path.endswith("/o")
    )


@on(*BUCKETS)
def test_training_reads_what_datagen_wrote(feedbench, location):
    made = feedbench.record(SMALL_DATAGEN, *location.data_flags())
    objects = location.objects()
    samples = under("retinanet/train/", objects)
    assert len(samples) == 96 and "retinanet/.feedbench.json" in objects
    read = feedbench.record(SMALL_TRAINING, *location.data_flags())
    metrics = read["metrics"]
    assert metrics["read_bytes"] == made["metrics"]["bytes"] == total_bytes(samples)
    assert read["hosts"][0]["engine"]["name"] == "http"
    assert metrics["http_requests"] >= metrics["files_read"] == 96
    assert metrics["retries"] == metrics["throttled_requests"] == 0
    assert 0 < metrics["first_byte_p50_seconds"] <= metrics["first_byte_p99_seconds"]
    assert "retries" not in warning_codes(read)


@on(*BUCKETS)
def test_metadata_times_every_operation_and_leaves_nothing(feedbench, location):
    command = "metadata run --files 24 --depth 1 --branching 3 --concurrency 4"
    for size in [0, 100]:
        run = feedbench.record(f"{command} --file-size {size}", *location.data_flags())
        counts = [phase["metrics"]["operations"] for phase in run["phases"]]
        assert counts == [24] * 6
        assert run["metrics"]["write_bytes"] == 24 * size
        assert not location.objects()


@on(*BUCKETS)
def test_parquet_is_read_by_ranges(feedbench, location):
    shape = (
        "-m dlrm --params dataset.num_files_train=2 dataset.num_samples_per_file=1000 "
        "dataset.parquet.row_group_size=250 reader.batch_size=100"
    )
    feedbench.record(f"training datagen {shape}", *location.data_flags())
    read = feedbench.record(f"training run --verify {shape}", *location.data_flags())
    stored = total_bytes(under("dlrm/train/", location.objects()))
    assert read["metrics"]["read_bytes"] == stored
    assert read["histograms"]["read_latency"]["count"] == 2 * 4


def test_a_dataset_copied_out_of_a_bucket_verifies_on_a_filesystem(feedbench, s3):
    feedbench.record(SMALL_DATAGEN, *s3.data_flags())
    for name, content in s3.objects().items():
        add_file(feedbench.folder / "copy", name, content)
    read = feedbench.record(SMALL_TRAINING, "--data-dir", "copy")
    assert read["metrics"]["files_read"] == 96


def test_a_dataset_copied_into_a_bucket_verifies_there(feedbench, s3):
    feedbench.record(SMALL_DATAGEN, "--data-dir", "local")
    for name, content in read_tree(feedbench.folder / "local").items():
        s3.put(name, content)
    assert (
        feedbench.record(SMALL_TRAINING, *s3.data_flags())["metrics"]["files_read"]
        == 96
    )


@on(*BUCKETS)
def test_large_objects_are_written_in_parts_and_read_by_ranges(feedbench, location):
    server = location.intercept()
    feedbench.record(LARGE_DATAGEN, *location.data_flags())
    samples = under("unet3d/train/", location.objects())
    assert len(samples) == 2
    assert max(it.size for it in server.log) < min(map(len, samples.values()))
    server.log.clear()
    read = feedbench.record(LARGE_TRAINING, *location.data_flags())
    reads = server.requests("GET", "img_")
    assert {it.status for it in reads} == {206}
    assert max(it.answer_size for it in reads) <= 4 * MIB
    served = sum(it.answer_size for it in reads)
    assert read["metrics"]["read_bytes"] == served == total_bytes(samples)
    assert not any(map(is_listing, server.log))


def test_requests_are_spread_over_all_endpoints_without_listing(feedbench, s3):
    feedbench.record(SMALL_DATAGEN, *s3.data_flags())
    proxies = [s3.intercept() for _ in range(3)]
    others = [word for it in proxies[:-1] for word in ("--data-endpoint", it.url)]
    read = feedbench.record(SMALL_TRAINING, *s3.data_flags(), *others)
    assert all(len(proxy.requests("GET", "img_")) >= 8 for proxy in proxies)
    log = [request for proxy in proxies for request in proxy.log]
    assert 96 <= read["metrics"]["http_requests"] <= len(log)
    assert not any(map(is_listing, log))


def test_the_bucket_borrows_the_output_locations_access(feedbench, s3):
    naming = ["--data-dir", f"{s3.uri}/data", "--result-folder-name", "made"]
    feedbench.record(SMALL_DATAGEN, *naming, *s3.output_flags())
    objects = s3.objects()
    assert len(under("data/retinanet/train/", objects)) == 96
    assert "made/result.json" in objects


def test_data_and_results_may_lie_with_different_providers(feedbench, s3, gs):
    naming = ["--result-folder-name", "made"]
    feedbench.record(SMALL_DATAGEN, *naming, *s3.data_flags(), *gs.output_flags())
    assert len(under("retinanet/train/", s3.objects())) == 96
    assert set(gs.objects()) == {"made/report.html", "made/result.json"}


@on(*BUCKETS)
def test_checkpoints_are_read_back(feedbench, location):
    metrics = feedbench.record(checkpointing(2, 2), *location.data_flags())["metrics"]
    stored = under("llama3-8b/global_epoch1_step", location.objects())
    assert len(stored) == 32
    assert metrics["write_bytes"] == metrics["read_bytes"] == total_bytes(stored)
    later = feedbench.record(checkpointing(0, 1), *location.data_flags())
    assert later["metrics"]["read_bytes"] == metrics["checkpoint_bytes"]


@on(*BUCKETS)
def test_pytorchs_checkpoints_are_committed_and_resharded(feedbench, location):
    # Each item is a request of its own, so the model has few.
    command = f"{checkpointing(2, 1)} model.num_layers=1 --layout pytorch --keep 1"
    flags = [
        "--num-processes",
        "2",
        "--num-processes-read",
        "1",
        *location.data_flags(),
    ]
    metrics = feedbench.record(command, *flags)["metrics"]
    stored = under("llama3-8b/global_epoch1_step", location.objects())
    names = sorted(name.rsplit("/", 1)[1] for name in stored)
    assert names == [".metadata", "__0_0.distcp", "__1_0.distcp"]
    assert metrics["write_bytes"] / 2 == metrics["read_bytes"] == total_bytes(stored)


@pytest.mark.parametrize(("scale", "transfer"), [(3e-3, "32m"), (1e-3, "1m")])
def test_large_checkpoints_work_whatever_the_transfer_size(
    feedbench, s3, scale, transfer
):
    """The smaller transfers are below the least size of a part."""
    command = f"{checkpointing(1, 1, scale)} checkpoint.transfer_size={transfer}"
    metrics = feedbench.record(command, *s3.data_flags())["metrics"]
    stored = sum(it["Size"] for it in s3.listing() if it["Key"].endswith(".pt"))
    assert metrics["write_bytes"] == metrics["read_bytes"] == stored


def test_keep_deletes_the_oldest_checkpoints(feedbench, s3):
    feedbench.record(checkpointing(3, 1), "--keep", "1", *s3.data_flags())
    steps = {name.split("/")[1] for name in s3.objects() if name.endswith(".pt")}
    assert steps == {"global_epoch1_step3"}


def test_kvcache_evicts_at_its_capacity_and_leaves_nothing(feedbench, s3):
    load = "--num-users 8 --duration 3 --scale 0.0005 --storage-capacity 6m"
    record = feedbench.record(f"{KVCACHE} {load}", *s3.data_flags())
    assert record["hosts"][0]["engine"]["name"] == "http"
    assert record["metrics"]["read_bytes"] > 0 and record["metrics"]["evictions"] > 0
    assert s3.objects() == {}


def test_chunks_in_a_bucket_are_read_back_and_evicted(feedbench, s3):
    lines = [
        f'{{"timestamp": 0, "input_length": 1024, "output_length": 1, "hash_ids": {it}}}\n'
        for it in [[1, 2], [1, 2], [3, 4], [5, 6]]
    ]
    add_file(feedbench.folder, "trace.jsonl", "".join(lines).encode())
    load = "--trace trace.jsonl --chunk-tokens 512 --scale 0.0009765625 --storage-capacity 256k"
    record = feedbench.record(f"{KVCACHE} --layout vllm {load}", *s3.data_flags())
    counts = ["chunks_written", "chunks_read", "chunks_evicted", "read_bytes"]
    assert [record["metrics"][name] for name in counts] == [6, 2, 2, 2 * 65_536]
    assert s3.objects() == {}


@on(*BUCKETS)
def test_kvcache_counts_the_bytes_that_the_server_saw(feedbench, location):
    add_file(
        feedbench.folder, "trace.csv", b"Request tokens,Response tokens\n3,64\n50,1\n"
    )
    replay = "-m deepseek-v3 --trace trace.csv --replay-cycles 2 --storage-capacity 1g"
    server = location.intercept()
    metrics = feedbench.record(f"{KVCACHE} {replay}", *location.data_flags())["metrics"]
    written = sum(it.size for it in server.requests("PUT", ".kv"))
    # After the trial, the start of each object is read before the object is deleted.
    reads = server.requests("GET", ".kv")
    checks = len(server.requests("PUT", ".kv"))
    assert [it.answer_size for it in reads[-checks:]] == [8192] * checks
    served = sum(it.answer_size for it in reads[:-checks])
    assert (metrics["write_bytes"], metrics["read_bytes"]) == (written, served)
    assert served > written > 0
    assert location.objects() == {}


@on(*BUCKETS)
def test_clean_removes_only_feedbenchs_objects(feedbench, location):
    feedbench.record(SMALL_DATAGEN, *location.data_flags())
    feedbench.record(checkpointing(1, 0), *location.data_flags())
    foreign = ["notes.txt", "retinanet/train/mine.jpeg", "unet3d/train/img_0_of_1.npz"]
    for name in foreign:
        location.put(name, b"mine")
    before = digests(location.objects())
    feedbench.record("clean --dry-run", location.uri, *location.data_access_flags())
    assert digests(location.objects()) == before
    feedbench.record("clean", location.uri, *location.data_access_flags())
    assert set(location.objects()) == set(foreign)


@on(*BUCKETS)
def test_a_folder_with_foreign_objects_is_not_written_to(feedbench, location):
    foreign = {"retinanet/train/mine.jpeg": b"mine", "llama3-8b/weights.pt": b"mine"}
    for name, content in foreign.items():
        location.put(name, content)
    feedbench.run(SMALL_DATAGEN, *location.data_flags()).expect(2, "retinanet")
    feedbench.run(checkpointing(1, 0), *location.data_flags()).expect(2, "llama3-8b")
    assert location.objects() == foreign


def test_a_neighbour_with_a_longer_name_is_not_in_the_way(feedbench, s3):
    s3.put("retinanet-old/mine.jpeg", b"mine")
    feedbench.record(SMALL_DATAGEN, *s3.data_flags())
    feedbench.record("clean", s3.uri, *s3.data_access_flags())
    assert s3.objects() == {"retinanet-old/mine.jpeg": b"mine"}


@pytest.mark.parametrize(
    ("command", "named"),
    [
        (f"{SMALL_DATAGEN} --io-mode direct", "--io-mode"),
        (f"{SMALL_DATAGEN} --engine threads", "--engine"),
        ("vectordb run", "bucket"),
        (SMALL_TRAINING, "datagen"),
    ],
    ids=["io-mode", "engine", "vectordb", "no dataset"],
)
def test_what_a_bucket_cannot_do_is_refused(feedbench, s3, command, named):
    s3.use_environment(feedbench.env)
    feedbench.env["AWS_ENDPOINT_URL"] = s3.endpoint
    feedbench.run(command, "--data-dir", s3.uri).expect(2, named)
    assert s3.objects() == {}


def test_a_dry_run_makes_no_request(feedbench, s3):
    proxy = s3.intercept()
    for command in [
        SMALL_DATAGEN,
        checkpointing(1, 1),
        f"{KVCACHE} --storage-capacity 100g",
    ]:
        feedbench.record(command, "--dry-run", *s3.data_flags())
    assert proxy.log == []


@on(*BUCKETS)
def test_a_model_is_streamed_from_a_bucket(feedbench, location):
    flags = location.data_flags()
    feedbench.record("weights datagen -m llama3-8b --scale 5e-4", *flags)
    shards = under("weights-llama3-8b/model-", location.objects())
    run = feedbench.record("weights run --tensor-parallel 2", *flags)
    loads = [(it["name"], it["metrics"]["read_bytes"]) for it in run["phases"]]
    assert loads == [("streamer", total_bytes(shards)), ("direct", total_bytes(shards))]
