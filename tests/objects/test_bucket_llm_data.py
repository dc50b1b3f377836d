"""Shards, tokens and Parquet in buckets, generated and as a user's own."""

import pytest
from harness.back_ends import BUCKETS, on

QUICKLY = "--no-diagnose --params reader.batch_size=4 train.computation_time=1ms"
TOKENS = (
    "-m llama3-8b --params dataset.num_files_train=2 dataset.num_samples_per_file=8 "
    "dataset.sequence_length=1000 dataset.document_length=500"
)
SHARDS = (
    "-m videomae --params dataset.num_files_train=2 dataset.num_samples_per_file=8 "
    "dataset.record_length_bytes=100k"
)
PARQUET = (
    "-m dlrm --params dataset.num_files_train=2 dataset.num_samples_per_file=8 "
    "dataset.parquet.row_group_size=4"
)


@on(*BUCKETS)
def test_tokens_are_read_by_a_range_for_each_document(feedbench, location):
    feedbench.record(f"training datagen {TOKENS}", *location.data_flags())
    run = f"training run --verify {TOKENS} {QUICKLY}"
    read = feedbench.record(run, *location.data_flags())
    assert read["metrics"]["read_bytes"] == 16 * 1001 * 4
    assert read["histograms"]["read_latency"]["count"] == 16 * 3


@pytest.mark.parametrize(
    ("shape", "name"),
    [(TOKENS, "tokens"), (SHARDS, "webdataset"), (PARQUET, "parquet")],
    ids=["tokens", "webdataset", "parquet"],
)
def test_own_files_are_read_as_they_are(feedbench, s3, shape, name):
    feedbench.record(f"training datagen {shape}", "--data-dir", "local")
    for path in feedbench.folder.glob("local/*/train/*"):
        s3.put(f"mine/{path.name}", path.read_bytes())
    before = s3.objects()
    run = f"training run {shape} {QUICKLY} dataset.format={name} --include mine"
    run = run.replace("dataset.record_length_bytes=100k", "")
    metrics = feedbench.record(run, *s3.data_flags())["metrics"]
    assert (metrics["dataset_samples"], metrics["files_read"]) == (16, 2)
    assert s3.objects() == before
