"""Small, quick command lines, and the arithmetic that goes with them."""

from .cluster import SHARED

# With two files a batch, 3, 4, 6 and 7 accelerators all leave no partial batch.
FILES = 168
FILE_BYTES = 10_000
_PACE = "--params reader.batch_size=2 train.computation_time=1ms"

DATAGEN = (
    f"training datagen -m retinanet --data-dir {SHARED} "
    f"--params dataset.num_files_train={FILES} dataset.record_length_bytes={FILE_BYTES}"
)
SAMPLES = "retinanet/train"

VECTOR_DATAGEN = (
    f"vectordb datagen --data-dir {SHARED} --num-vectors 600 --dimension 16 "
    "--num-queries 50 --max-degree 16 --build-list 32"
)


def training(accelerators=3, epochs=1, data=SHARED):
    return (
        f"training run -m retinanet --data-dir {data} --num-accelerators {accelerators} "
        f"{_PACE} train.epochs={epochs} dataset.num_files_train={FILES}"
    )


def null_training(accelerators=3, epochs=1):
    return training(accelerators, epochs, "null://")


def checkpointing(writes=1, reads=1):
    """Eight ranks of 1.4 MB, in two files each."""
    return (
        f"checkpointing run -m llama3-8b --data-dir {SHARED} --scale 1e-4 "
        f"--num-checkpoints-write {writes} --num-checkpoints-read {reads} "
        "--params checkpoint.time_between_checkpoints=0"
    )
