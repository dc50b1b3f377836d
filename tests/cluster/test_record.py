"""The merged record, and how it is shown."""

import json
import re

import jsonschema
from harness.hosts import NAMES
from harness.records import DOCS, shares
from harness.workloads import DATAGEN, FILES, checkpointing, null_training, training


def test_the_record_is_of_the_same_type_as_on_one_host(mpich):
    schema = json.loads((DOCS / "result.schema.json").read_text())
    mpich.alone(DATAGEN)
    for words in [training(), checkpointing()]:
        alone, merged = mpich.alone(words), mpich.record(words)
        jsonschema.validate(merged, schema)
        assert merged["metrics"].keys() >= alone["metrics"].keys()
        assert merged["histograms"].keys() >= alone["histograms"].keys()
        for host in merged["hosts"]:
            assert host.keys() >= alone["hosts"][0].keys()
        assert min(shares(merged, "cpu_seconds")) > 0
        assert min(shares(merged, "peak_rss_bytes")) > 0
        assert merged["straggler"].keys() >= {
            "host",
            "rank",
            "metric",
            "value",
            "median",
        }


def test_histograms_count_the_requests_of_all_hosts(mpich):
    mpich.alone(DATAGEN)
    histograms = mpich.record(training(7, epochs=2))["histograms"]
    # A file takes one open and one read.
    for name in ["open_latency", "read_latency"]:
        assert histograms[name]["count"] == 2 * FILES


def test_the_summary_and_the_page_show_every_host_and_the_straggler(mpich):
    summary = mpich.launch(null_training()).expect(0).stdout
    (folder,) = mpich.result_folders()
    # Data in a script is not shown to the reader.
    page = re.sub(r"(?s)<script.*?</script>", "", (folder / "report.html").read_text())
    for shown in [summary, page]:
        assert all(name in shown for name in NAMES), shown
        assert "straggler" in shown.lower()
