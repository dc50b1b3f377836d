"""Two NFS clients with caches of their own: nothing that one does may surprise the other."""

import json
import shlex

import pytest
from harness import checks, workloads
from harness.account import Account
from harness.storage import NFS
from harness.workloads import DATAGEN, FILES, TRAINING

pytestmark = pytest.mark.only_on(NFS)


class Pair(Account):
    def together(self, words):
        record = self.record(f"{words} --hosts a,b")
        assert [host["name"] for host in record["hosts"]] == ["a", "b"]
        assert "sharing_unchecked" not in record.warnings()
        return record

    def sizes(self, pattern, host=None):
        """Asks the server, since a client's listing would refresh the caches under test."""
        folder = self.storage.on_server(self.data)
        found = self.storage.shell.output(
            f"find {folder} -type f -name '{pattern}' -printf '%s\\n'"
        )
        return sorted(map(int, found.split()))

    def assert_empty(self):
        assert (
            self.storage.shell.output(f"ls -A {self.storage.on_server(self.data)}")
            == ""
        )

    def clean(self, host="a"):
        self.record("clean DIR", host)
        self.assert_empty()


@pytest.fixture(params=["root", pytest.param("squashed", marks=pytest.mark.by_name)])
def pair(request, storage):
    storage.add_hosts("b")
    return Pair(storage, request.param)


def assert_both_took_part(record, figure):
    assert all(host["share"][figure] > 0 for host in record["hosts"])


def test_training_in_a_new_folder_and_again_after_one_host_cleaned(pair):
    pair.data /= "new"
    for cleaner in ["b", "a"]:
        made = pair.together(DATAGEN)
        checks.check_datagen(pair, made)
        assert_both_took_part(made, "write_bytes")
        run = pair.together(f"{TRAINING} --verify")
        checks.check_training(run)
        assert_both_took_part(run, "read_bytes")
        pair.clean(cleaner)


def test_a_dataset_that_one_host_made_after_the_other_looked_in_vain(pair):
    assert pair.run(TRAINING, "b").code == 2
    pair.record(DATAGEN, "a")
    checks.check_training(pair.record(f"{TRAINING} --verify", "b"))
    checks.check_search(pair.together(f"{workloads.SEARCH} --verify"))
    pair.clean("b")


@pytest.mark.by_name
def test_a_second_datagen_replaces_what_one_host_removed(pair):
    pair.together(DATAGEN)
    # Each host wrote one of these, and remembers it.
    pair.output(f"rm {pair.data}/retinanet/train/img_0[67]_of_{FILES}.jpeg", "b")
    checks.check_datagen(pair, pair.together(DATAGEN), kept=FILES - 2)
    checks.check_training(pair.together(f"{TRAINING} --verify"))
    pair.clean()


@pytest.mark.by_name
def test_a_dataset_that_the_other_host_replaced_with_another(pair):
    pair.record(f"{DATAGEN} --seed 1", "a")
    checks.check_training(pair.record(f"{TRAINING} --verify", "a"))
    pair.clean("b")
    pair.record(f"{DATAGEN} --seed 2", "b")
    checks.check_training(pair.together(f"{TRAINING} --verify"))
    pair.clean()


def test_checkpointing_twice(pair):
    for _ in range(2):
        run = pair.together(workloads.CHECKPOINTING)
        checks.check_checkpointing(pair, run)
        assert all(rank["host"] != rank["read_by_host"] for rank in run["ranks"])
    pair.clean("b")


@pytest.mark.parametrize("runs", [1, pytest.param(2, marks=pytest.mark.by_name)])
def test_kvcache(pair, runs):
    for _ in range(runs):
        checks.check_kvcache(pair.together(workloads.KVCACHE), hosts=2)
        pair.assert_empty()


@pytest.mark.parametrize(
    "layout",
    [
        "vllm",
        *(pytest.param(it, marks=pytest.mark.by_name) for it in ["lmcache", "sglang"]),
    ],
)
def test_each_host_reads_the_chunks_that_the_other_wrote(pair, layout):
    # A conversation grows by a chunk a turn, and the hosts take its turns in turn.
    # An emulated guest on a busy machine can need over a second for a write.
    turns = [
        {
            "timestamp": 5000 * turn,
            "input_length": 512 * (turn + 1),
            "output_length": 1,
            "hash_ids": list(range(turn + 1)),
        }
        for turn in range(4)
    ]
    lines = "\n".join(map(json.dumps, turns))
    trace = pair.data / "trace.jsonl"
    pair.output(f"echo {shlex.quote(lines)} > {trace}")
    record = pair.together(
        f"kvcache run --data-dir DIR --layout {layout} --trace {trace} --chunk-tokens 512 "
        "--scale 0.001 --verify"
    )
    counts = [
        "chunks_written",
        "chunks_read",
        "chunks_from_other_hosts",
        "chunks_missed",
    ]
    assert record.metrics(*counts) == (4, 6, 4, 0)
    pair.output(f"rm {trace}")
    pair.assert_empty()


@pytest.mark.parametrize("rounds", [1, pytest.param(2, marks=pytest.mark.by_name)])
def test_vectordb_after_the_other_host_looked_in_vain(pair, rounds):
    for _ in range(rounds):
        assert pair.run(workloads.VECTOR_RUN, "b").code == 2
        pair.record(workloads.VECTOR_DATAGEN, "a")
        checks.check_vector_run(pair.together(workloads.VECTOR_RUN), hosts=2)
        pair.clean("a")


def test_one_host_with_two_mounts(root, storage):
    second = storage.mounts["second"] / root.data.name
    both = f"--data-dir DIR/new --data-dir {second}/new"
    for _ in range(2):
        checks.check_datagen(root, root.record(DATAGEN.replace("--data-dir DIR", both)))
        checks.check_training(
            root.record(f"{TRAINING} --verify".replace("--data-dir DIR", both))
        )
        root.record(f"clean {second}/new")
        assert storage.shell.output(f"ls -A {storage.on_server(root.data)}/new") == ""


def test_stats_reach_the_server_only_when_another_host_made_the_files(pair, storage):
    # By default a client trusts what it knows of a file for 3 s, which a slow guest outlasts.
    storage.mount("a", "plain", "/mnt/trusting", "actimeo=600")
    alone = pair.record(workloads.METADATA.replace("DIR", "/mnt/trusting"))
    storage.start("umount /mnt/trusting", "a").wait().expect(0)
    assert alone.metric("stat_cached_percent") > 10
    run = pair.together(workloads.METADATA)
    assert run.metrics("stat_operations", "stat_cached_percent") == (36, 0)
    pair.assert_empty()


@pytest.mark.by_name
def test_a_mix_of_training_and_checkpoints(pair):
    pair.together(DATAGEN)
    commands = [TRAINING, workloads.CHECKPOINTING]
    members = [{"command": it.replace("DIR", str(pair.data))} for it in commands]
    file = pair.data / "mix.yaml"
    pair.output(f"echo {shlex.quote(json.dumps(members))} > {file}")
    record = pair.together(f"mix {file}")
    for member, moved in zip(record["members"], ["read_bytes", "write_bytes"]):
        assert member["together"]["metrics"][moved] == member["alone"]["metrics"][moved]
        assert_both_took_part(member["together"], moved)


@pytest.mark.parametrize("mode,layout", [("sync", "deepspeed"), ("async", "pytorch")])
def test_checkpoints_during_training(pair, mode, layout):
    pair.together(DATAGEN)
    record = pair.together(
        f"{TRAINING} --checkpoint llama3-8b --checkpoint-scale 1e-5 --checkpoint-mode {mode} "
        f"--checkpoint-layout {layout} --mtbf 1h "
        "--params checkpoint.epochs_between_checkpoints=1 train.epochs=3"
    )
    metrics = record["metrics"]
    assert (
        metrics["checkpoints_written"] == 3
        and metrics["checkpoint_restore_seconds"] > 0
    )
    shares = [host["share"]["write_bytes"] for host in record["hosts"]]
    assert min(shares) > 0 and sum(shares) == 3 * metrics["checkpoint_bytes"]
    assert pair.sizes("*.pt") == pair.sizes("*.distcp") == []
    pair.clean()


def test_both_hosts_load_the_model_that_both_wrote(pair):
    made = pair.together("weights datagen -m llama3-8b --scale 2e-4 --data-dir DIR")
    assert_both_took_part(made, "write_bytes")
    size = sum(pair.sizes("*.safetensors"))
    record = pair.together("weights run --data-dir DIR --tensor-parallel 2")
    loads = [(it["kind"], it["metrics"]["read_bytes"]) for it in record["phases"]]
    assert loads == [("loader", 2 * size)] * 5 + [("scale-out", size)]
    assert "page_cache" not in record.warnings()
    pair.clean("b")
