"""Step 2 of docs/sizing.md from three hosts, against a server whose link has a known limit."""

import json
import re
import shlex
from pathlib import Path

import pytest
from harness.outcome import Record

pytestmark = [pytest.mark.only_on(["nfs4.2"]), pytest.mark.by_name]

GUIDE = Path(__file__).resolve().parents[2] / "docs/sizing.md"
# An emulated guest carries several times as much, also on a busy machine.
LIMIT_BYTES_PER_SECOND = 3_000_000
# Five accelerators then ask for 107% of the limit, and hold. Six fall short of RetinaNet's 85%.
# The read-ahead shrinks too: at full size it is under a second of the storage's time, and so it is here.
PACE = "--params reader.batch_size=1 reader.read_threads=1 train.computation_time=140ms"
ACCELERATORS_FED = 5
SCALED_DOWN = {
    "in lustre nfs;": "in nfs;",
    "a,b,c,d": "a,b,c",
    "num_files_train=17100000": "num_files_train=240 dataset.record_length_bytes=90000",
    "--num-accelerators 64": f"--num-accelerators 6 {PACE}",
    "--model llama3-70b": "--model llama3-70b --scale 6e-5 "
    "--num-checkpoints-write 1 --num-checkpoints-read 1",
}


def scaled_step():
    (script,) = re.findall(
        r"^## 2\..*?^```bash\n(.*?)^```", GUIDE.read_text(), re.DOTALL | re.MULTILINE
    )
    for full, small in SCALED_DOWN.items():
        assert script.count(full) == 1, full
        script = script.replace(full, small)
    return script


@pytest.fixture
def limited_link(storage):
    storage.add_hosts("b", "c")
    for host in "abc":
        storage.mount(host, "plain", "/mnt/nfs")
    # The guide cleans the whole filesystem, so what other tests left would count.
    storage.shell.output(f"rm -rf /export/plain/*; limit-link {LIMIT_BYTES_PER_SECOND}")
    yield
    storage.shell.output("limit-link off")


def take_records(root):
    paths = root.output("ls results/nfs/*/result.json").split()
    records = [
        Record(json.loads(root.output(f"cat {path}"))).assert_honest() for path in paths
    ]
    root.output("rm -r results")
    return {(record["workload"], record["command"]): record for record in records}


def test_it_reports_the_limit_twice_in_a_row(root, storage, limited_link):
    for _ in range(2):
        root.output(f"bash -ec {shlex.quote(scaled_step())}")
        records = take_records(root)
        search = records["training", "search"]
        checkpointing = records["checkpointing", "run"]
        assert len(search["hosts"]) == len(checkpointing["hosts"]) == 3
        assert not search.metric("limited_by_client")
        rates = {
            "training reads": search.metric("read_bytes_per_second"),
            "checkpoint writes": checkpointing.metric("write_bytes_per_second"),
            "checkpoint reads": checkpointing.metric("read_bytes_per_second"),
        }
        shares = {name: rate / LIMIT_BYTES_PER_SECOND for name, rate in rates.items()}
        print("of the limit:", shares)
        assert shares == pytest.approx(dict.fromkeys(shares, 1), abs=0.05)
        assert search.metric("max_accelerators") == ACCELERATORS_FED
        assert storage.shell.output("ls -A /export/plain") == ""


def test_reads_that_take_most_of_a_trial_do_not_flatter_the_link(root, limited_link):
    # The read-ahead of 12 accelerators is four seconds of the link. Each asks for 321 kB/s, so
    # ten get 93% of their demand, and eleven just under 85%.
    data = (
        "--model retinanet --data-dir /mnt/nfs/slow "
        "--params dataset.num_files_train=480 dataset.record_length_bytes=90000"
    )
    root.output(f"feedbench training datagen {data} --results-dir made")
    root.output(
        f"feedbench training search {data} reader.batch_size=1 train.computation_time=280ms "
        "--accelerator-type b200 --num-accelerators 12 --duration 6 --results-dir results/nfs"
    )
    root.output("feedbench clean /mnt/nfs/slow; rm -r made")
    search = take_records(root)["training", "search"]
    rates = [trial["metrics"]["read_bytes_per_second"] for trial in search["trials"]]
    print("of the limit:", [rate / LIMIT_BYTES_PER_SECOND for rate in rates])
    assert max(rates) < 1.03 * LIMIT_BYTES_PER_SECOND
    assert search.metric("max_accelerators") == 10
