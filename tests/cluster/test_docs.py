"""The examples of docs/hosts.md run as written."""

import json
import re

from harness.hosts import NAMES
from harness.records import DOCS, names


def test_the_examples_run_in_order(either):
    page = (DOCS / "hosts.md").read_text()
    blocks = re.findall(r"(?ms)^```sh\n(.*?)^```$", page)
    examples = [block for block in blocks if "mpirun" in block or "--hosts" in block]
    assert any("mpirun" in example for example in examples)
    assert any("--hosts" in example for example in examples)
    for example in examples:
        either.run(example).expect(0)
    paths = either.folder.rglob("result.json")
    records = [json.loads(path.read_text()) for path in paths]
    assert {record["status"] for record in records} == {"completed"}
    assert NAMES in map(names, records)
