"""KV cache and vector search: every host brings a full load."""

from pathlib import Path

import pytest
from harness.cluster import SHARED
from harness.hosts import NAMES
from harness.records import shares
from harness.strace import VISIBLY, WRITES, Witness, slowed
from harness.workloads import VECTOR_DATAGEN

KVCACHE = f"kvcache run --data-dir {SHARED} --trials 1 --verify {VISIBLY}"
TOKEN_BYTES = 70_272


def replay(cluster):
    """Two requests: 3 tokens that are read three times, and 50 that are read twice."""
    trace = "Timestamp,Request tokens,Response tokens\n0,3,64\n0.5,50,1\n"
    (cluster.work / "trace.csv").write_text(trace)
    return (
        f"{KVCACHE} -m deepseek-v3 --trace trace.csv --replay-cycles 1 "
        "--disable-prefix-caching"
    )


def test_every_host_has_its_users_in_a_folder_of_its_own(mpich):
    witness = Witness(mpich)
    words = f"{KVCACHE} --num-users 4 --scale 1e-4 --duration 2"
    record = mpich.record(words, under=witness.words)
    written = witness.moved(WRITES, r"\.kv$")
    folders = [{Path(path).parent for path in written[name]} for name in NAMES]
    assert all(folders) and len(set.union(*folders)) == sum(map(len, folders))
    for figure in ["read_bytes", "write_bytes"]:
        assert sum(shares(record, figure)) == record["metrics"][figure] > 0
    assert not list(mpich.shared.iterdir())


def test_bytes_and_tokens_are_summed(mpich):
    record = mpich.record(replay(mpich))
    metrics = record["metrics"]
    written, read = 53 * TOKEN_BYTES, (3 * 3 + 2 * 50) * TOKEN_BYTES
    assert shares(record, "write_bytes") == [written] * 3
    assert shares(record, "read_bytes") == [read] * 3
    assert (metrics["write_bytes"], metrics["read_bytes"]) == (3 * written, 3 * read)
    assert metrics["requests_completed"] == 3 * 2
    # The hosts' trials differ a little in length, but a mean would give one host's tokens.
    (trial,) = (phase for phase in record["phases"] if phase["kind"] == "trial")
    assert metrics["tokens_per_second"] * trial["seconds"] > 1.5 * 65


def test_percentiles_are_the_worst_hosts(mpich):
    record = mpich.record(replay(mpich), under=slowed("node3", "fsync", 0.5))
    # Pooled, the median would be a request of the two quick hosts.
    assert record["metrics"]["batch_request_p50_seconds"] > 0.45


def test_every_host_asks_the_queries(mpich):
    mpich.alone(VECTOR_DATAGEN)
    words = f"vectordb run --data-dir {SHARED} --runs 1 --queries 50 --search-list 10"
    alone, record = mpich.alone(words)["metrics"], mpich.record(words)
    metrics = record["metrics"]
    assert metrics["queries_answered"] == 3 * 50
    assert min(shares(record, "read_bytes")) > 0
    assert sum(shares(record, "read_bytes")) == metrics["read_bytes"]
    assert metrics["recall_percent"] == pytest.approx(alone["recall_percent"])
