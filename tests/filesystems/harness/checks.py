"""What a right record of each command of workloads.py says, on one host or several."""

import pytest

from . import workloads
from .workloads import FILE_BYTES, FILES


def check_datagen(account, record, kept=0):
    assert record.metrics("files", "bytes") == (FILES, FILES * FILE_BYTES)
    assert record.metric("files_kept") == kept
    assert account.sizes("*.jpeg") == [FILE_BYTES] * FILES


def check_training(record):
    assert record.metrics("files_read", "read_bytes") == (FILES, FILES * FILE_BYTES)


def check_search(record):
    assert record["trials"]
    assert 0 <= record.metric("max_accelerators") <= 2
    assert record.metric("read_bytes") > 0
    assert not record["metrics"].get("flattered")


def check_checkpointing(account, record, host="a"):
    sizes = account.sizes("*.pt", host)
    assert len(sizes) == 2 * workloads.CHECKPOINT_FILES
    assert record.metrics("write_bytes", "read_bytes") == (sum(sizes), sum(sizes))
    assert sum(sizes) == pytest.approx(2 * workloads.CHECKPOINT_BYTES, rel=1e-3)


def check_kvcache(record, hosts=1):
    written = hosts * workloads.KVCACHE_BYTES
    assert record.metrics("write_bytes", "read_bytes") == (written, 2 * written)


def check_vector_run(record, hosts=1):
    assert record.metric("recall_percent") >= 95
    assert record.metric("queries_answered") == 20 * hosts
    assert record.metric("read_bytes") > 0
