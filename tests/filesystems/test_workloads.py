"""Every workload from one host, with default I/O settings, as each kind of account."""

import shlex

import pytest
from harness import checks, workloads
from harness.account import NOBODY_ID, USER_ID
from harness.storage import ALL, NFS
from harness.workloads import FILE_BYTES, FILES
from support.small_runs import SMALL_RUNS

MIB = 1 << 20
# Without its cache of files, rclone writes each file once and in order.
OVERWRITING = [name for name in ALL if name != "rclone"]
BRIEFLY = "--block-size 16k --queue-depth 4 --duration 1 --warm-up 0"


@pytest.mark.only_on([*NFS, "glusterfs", "moosefs"])
def test_the_server_knows_the_account_as_intended(account):
    owner = account.output(f"touch {account.data}/file; stat -c %u {account.data}/file")
    assert (
        int(owner) == {"root": 0, "user": USER_ID, "squashed": NOBODY_ID}[account.role]
    )


def test_doctor_finds_the_storage_usable(account):
    diagnoses = account.record("doctor DIR")["diagnoses"]
    health = {diagnosis["subject"]: diagnosis["health"] for diagnosis in diagnoses}
    assert health["direct I/O"] == "good", diagnoses
    account.assert_empty()


def test_training(account):
    checks.check_datagen(account, account.record(workloads.DATAGEN))
    for flag in ["", "--verify"]:
        run = account.record(f"{workloads.TRAINING} {flag}")
        checks.check_training(run)
        # SeaweedFS's client keeps what it wrote, so no counter can confirm these reads.
        if account.storage.name != "seaweedfs":
            assert "unverified" not in run.warnings()
    checks.check_search(account.record(f"{workloads.SEARCH} --verify"))
    account.clean()


def test_reads_through_another_mount_are_confirmed(root, storage):
    root.record(workloads.DATAGEN)
    second = storage.mounts["second"] / root.data.name
    run = root.record(f"{workloads.TRAINING} --verify".replace("DIR", str(second)))
    checks.check_training(run)
    assert "unverified" not in run.warnings()
    if storage.name in NFS:
        (evidence,) = run["evidence"]
        assert evidence["source"] == "nfs"
        assert evidence["kernel_bytes"] == pytest.approx(FILES * FILE_BYTES, rel=0.01)
    root.clean()


def test_datagen_replaces_a_missing_file(root):
    root.record(workloads.DATAGEN)
    root.output(f"rm {root.data}/retinanet/train/img_07_of_{FILES}.jpeg")
    checks.check_datagen(root, root.record(workloads.DATAGEN), kept=FILES - 1)
    checks.check_training(root.record(f"{workloads.TRAINING} --verify"))
    root.clean()


@pytest.mark.parametrize(
    "model, shape",
    [
        (
            "unet3d",
            "dataset.record_length_bytes=5000000 dataset.record_length_bytes_stdev=0",
        ),
        ("resnet50", "dataset.num_samples_per_file=40"),
    ],
    ids=["unet3d", "resnet50"],
)
def test_training_on_files_of_several_transfers(root, model, shape):
    where = f"-m {model} --data-dir DIR --params dataset.num_files_train=2"
    made = root.record(f"training datagen {where} {shape}")
    assert made.metric("bytes") > 2 * 4 * MIB
    pace = "reader.batch_size=1 reader.read_threads=1 train.epochs=1 train.computation_time=1ms"
    run = root.record(f"training run {where} {pace} --verify")
    assert run.metrics("files_read", "read_bytes") == (2, made.metric("bytes"))
    root.clean()


def test_checkpointing_twice(account):
    for _ in range(2):
        checks.check_checkpointing(account, account.record(workloads.CHECKPOINTING))
    account.clean()


def test_kvcache(account):
    checks.check_kvcache(account.record(workloads.KVCACHE))
    account.assert_empty()


def test_metadata(account):
    run = account.record(workloads.METADATA)
    assert run.metrics("list_operations", "delete_operations") == (40, 36)
    account.assert_empty()


def test_vectordb(account):
    account.record(workloads.VECTOR_DATAGEN)
    assert account.sizes("*.fbin") == [8 + 20 * 8 * 4, 8 + 300 * 8 * 4]
    checks.check_vector_run(account.record(workloads.VECTOR_RUN))
    account.clean()


def test_dataset(account):
    account.record("dataset generate --config-file tiny.toml --data-dir DIR")
    assert account.sizes("*.bin") == [20_000] * 32
    load = account.record("dataset load --data-dir DIR/tiny --verify")
    assert load.metrics("files_read", "read_bytes") == (32, 32 * 20_000)
    account.clean()


def test_io_run_reads_a_users_file(account):
    account.output(f"head -c 2M /dev/urandom | tee copy >{account.data}/users.bin")
    run = account.record(f"io run DIR/users.bin --pattern randread {BRIEFLY}")
    assert run.metric("read_bytes") > 0
    account.record("clean DIR")
    account.output(f"cmp copy {account.data}/users.bin")


@pytest.mark.only_on(OVERWRITING)
def test_io_run_writes_a_new_file(account):
    run = account.record(
        f"io run DIR/new.bin --size 2m --pattern randrw --verify {BRIEFLY}"
    )
    assert min(run.metrics("read_bytes", "write_bytes")) > 0
    assert account.output(f"ls -A {account.data}") == "new.bin\n"
    assert account.sizes("new.bin") == [2 * MIB]


@pytest.mark.only_on(["rclone"])
def test_io_run_says_before_the_work_that_it_cannot_write(account):
    refused = account.run(f"io run DIR/new.bin --size 2m --pattern randwrite {BRIEFLY}")
    refused.expect(2, "cannot overwrite")
    account.assert_empty()


@pytest.mark.by_name
def test_quick(account):
    quick = account.record("quick DIR")
    rates = quick.metrics(
        "retinanet_read_bytes_per_second",
        "unet3d_read_bytes_per_second",
        "checkpoint_write_bytes_per_second",
        "kvcache_write_bytes_per_second",
        "vectordb_queries_per_second",
    )
    assert min(rates) > 0
    account.assert_empty()


def flags(options):
    words = []
    for key, value in options.items():
        for one in value if isinstance(value, list) else [value]:
            words.append(f"--{key.replace('_', '-')} {shlex.quote(str(one))}")
    return " ".join(words)


# Metadata has its test above, and the others run from two hosts in test_hosts.py.
@pytest.mark.parametrize("name", ["tokens", "shards", "mix"])
def test_llm_data_and_a_mix(root, name):
    run = SMALL_RUNS[name]
    if run.datagen:
        model = run.options["model"]
        root.record(f"training datagen -m {model} {flags(run.datagen)} --data-dir DIR")
    run.check(root.record(f"{run.command} {flags(run.options)} --data-dir DIR"))
    root.clean()
