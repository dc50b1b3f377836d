"""The workloads at small sizes. None sets an engine or an I/O mode, and no file ends on a block."""

# These lie in the working folder.
INPUTS = {
    "trace.csv": "Timestamp,Request tokens,Response tokens\n" + "0,2,1\n" * 40,
    "tiny.toml": "[datasets.tiny]\nnclasses = 2\nnfiles_min = 16\nnfiles_max = 16\n"
    "filesize_min = 20000\nfilesize_max = 20000\n",
}

FILES = 48
# RetinaNet's files are square pictures.
FILE_BYTES = 300 * 300
DATAGEN = (
    "training datagen -m retinanet --data-dir DIR "
    f"--params dataset.num_files_train={FILES} dataset.record_length_bytes={FILE_BYTES}"
)
# Two accelerators leave no partial batch.
TRAINING = (
    "training run -m retinanet --data-dir DIR --num-accelerators 2 "
    "--params reader.batch_size=4 train.epochs=1 train.computation_time=1ms"
)
SEARCH = (
    "training search -m retinanet --data-dir DIR --num-accelerators 2 --max-accelerators 2 "
    "--duration 2 --params reader.batch_size=1 train.computation_time=100ms"
)

# Eight ranks write two files each.
CHECKPOINT_FILES = 16
CHECKPOINT_BYTES = 112_425_623_552 * 3e-5
CHECKPOINTING = (
    "checkpointing run -m llama3-8b --data-dir DIR --scale 3e-5 --verify "
    "--num-checkpoints-write 2 --num-checkpoints-read 2 "
    "--params checkpoint.time_between_checkpoints=0 checkpoint.transfer_size=64k"
)

# Each of the trace's requests stores two tokens, and reads them twice.
KVCACHE_BYTES = 40 * 2 * 70_272
KVCACHE = (
    "kvcache run --data-dir DIR --trials 1 -m deepseek-v3 --trace trace.csv "
    "--replay-cycles 1 --trace-speedup 0 --disable-prefix-caching --verify"
)

VECTOR_DATAGEN = (
    "vectordb datagen --data-dir DIR --num-vectors 300 --dimension 8 --num-queries 20 "
    "--max-degree 16 --build-list 32"
)
VECTOR_RUN = "vectordb run --data-dir DIR --runs 1 --queries 20 --search-list 32 --concurrency 2 --verify"
METADATA = (
    "metadata run --data-dir DIR --files 40 --file-size 100 --depth 1 --branching 4 "
    "--concurrency 4"
)
