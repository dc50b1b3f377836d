"""Small, quick command lines. Those for a bucket lack only --data-dir."""

NULL_RUN = (
    "training run --model retinanet --accelerator-type b200 --num-accelerators 1 "
    "--data-dir null:// "
    "--params train.epochs=1 train.computation_time=100us dataset.num_files_train=480"
)

SMALL_DATAGEN = (
    "training datagen -m retinanet "
    "--params dataset.num_files_train=96 dataset.record_length_bytes=10000"
)
SMALL_TRAINING = (
    "training run -m retinanet --verify "
    "--params train.epochs=1 train.computation_time=1ms"
)

_TWO_LARGE_FILES = (
    "-m unet3d --params dataset.num_files_train=2 "
    "dataset.record_length_bytes=40m dataset.record_length_bytes_stdev=0"
)
LARGE_DATAGEN = f"training datagen {_TWO_LARGE_FILES}"
LARGE_TRAINING = (
    f"training run --verify {_TWO_LARGE_FILES} reader.batch_size=1 "
    "reader.transfer_size=4m train.epochs=1 train.computation_time=1ms"
)

KVCACHE = "kvcache run --trials 1 --verify"


def checkpointing(writes, reads, scale=1e-4):
    """Eight ranks; the larger of each one's two files has 12 GB times `scale`."""
    verify = "--verify" if reads else ""
    return (
        f"checkpointing run -m llama3-8b {verify} --scale {scale} "
        f"--num-checkpoints-write {writes} --num-checkpoints-read {reads} "
        "--params checkpoint.time_between_checkpoints=0"
    )
