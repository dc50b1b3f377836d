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
# An accelerator then asks for a tenth of the limit.
PACE = "--params reader.batch_size=1 train.computation_time=1s"
SCALED_DOWN = {
    "in lustre nfs;": "in nfs;",
    "a,b,c,d": "a,b,c",
    "num_files_train=17100000": "num_files_train=240",
    "--num-accelerators 64": f"--num-accelerators 16 {PACE}",
    "--model llama3-70b": "--model llama3-70b --scale 6e-5 "
    "--num-checkpoints-write 2 --num-checkpoints-read 2",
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
        # A trial that held reads only what it asks for. One that fell short reads all that it can.
        short = [trial["metrics"] for trial in search["trials"] if not trial["passed"]]
        rates = {
            "search": short[0]["read_bytes_per_second"],
            "checkpoint writes": checkpointing.metric("write_bytes_per_second"),
            "checkpoint reads": checkpointing.metric("read_bytes_per_second"),
        }
        print(
            {name: rate / LIMIT_BYTES_PER_SECOND for name, rate in rates.items()},
            search["metrics"],
            search["trials"],
        )
        assert rates == pytest.approx(
            dict.fromkeys(rates, LIMIT_BYTES_PER_SECOND), rel=0.05
        )
        # RetinaNet holds at 85% of its demand.
        fed = (
            LIMIT_BYTES_PER_SECOND
            / search.metric("demand_bytes_per_second_each")
            / 0.85
        )
        assert int(0.95 * fed) <= search.metric("max_accelerators") <= 1.05 * fed
        assert storage.shell.output("ls -A /export/plain") == ""
