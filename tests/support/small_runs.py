"""Workloads at a tiny size, as options that a workflow's step and a BenchmarkJob both take."""

from dataclasses import dataclass

CHECKPOINT_BYTES = 112_425_623_552 * 1e-5
BRISKLY = ["train.epochs=1", "train.computation_time=1ms", "reader.batch_size=4"]
TOKENS = [
    "dataset.num_files_train=3",
    "dataset.num_samples_per_file=40",
    "dataset.sequence_length=1000",
]
SHARDS = [
    "dataset.num_files_train=8",
    "dataset.num_samples_per_file=4",
    "dataset.record_length_bytes=30000",
]
IMAGES = ["dataset.num_files_train=16", "dataset.record_length_bytes=10000"]


@dataclass
class SmallRun:
    command: str
    options: dict
    # A metric, and the range that it must lie in.
    expected: tuple
    # The options of its datagen beside the model and the scale, if it needs one.
    datagen: dict | None = None

    def check(self, record):
        metric, least, most = self.expected
        # A mix is judged by its last member, while that ran beside the others.
        run = record["members"][-1]["together"] if self.command == "mix" else record
        assert least <= run["metrics"][metric] <= most


def training(model, shape, expected, params=(), **more):
    options = {"model": model, "params": [*shape, *BRISKLY, *params], **more}
    return SmallRun("training run", options, expected, {"params": shape})


SMALL_RUNS = {
    "metadata": SmallRun("metadata run", {"files": 40}, ("list_operations", 40, 40)),
    "weights": SmallRun(
        "weights run",
        {"model": "llama3-8b", "scale": 0.0002, "loader": "mmap,direct"},
        ("model_bytes", 3e6, 2e7),
        {},
    ),
    "kvcache-layout": SmallRun(
        "kvcache run",
        {"layout": "lmcache", "scale": 0.001, "duration": 1},
        ("chunks_written", 1, 10_000),
    ),
    "tokens": training("llama3-8b", TOKENS, ("read_bytes", 480_480, 480_480)),
    "shards": training("videomae", SHARDS, ("read_bytes", 32 * 30_000, 32 * 40_000)),
    "checkpoints-in-training": training(
        "retinanet",
        IMAGES,
        ("write_bytes", 0.99 * CHECKPOINT_BYTES, 1.01 * CHECKPOINT_BYTES),
        ["checkpoint.epochs_between_checkpoints=1"],
        checkpoint="llama3-8b",
        checkpoint_scale=0.00001,
    ),
    "mix": SmallRun(
        "mix",
        {
            "member": [
                "kvcache run --layout vllm --data-dir null:// --duration 1",
                "kvcache run --layout lmcache --scale 0.001 --duration 1",
            ]
        },
        ("chunks_written", 1, 10_000),
    ),
}
