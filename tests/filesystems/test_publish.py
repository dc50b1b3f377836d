"""Publishing a result to a folder on the filesystem."""

import pytest

NULL_RUN = (
    "training run -m retinanet --data-dir null:// --results-dir results "
    "--params train.epochs=1 train.computation_time=100us dataset.num_files_train=480"
)


@pytest.mark.by_name
def test_publishing_is_whole_can_be_repeated_and_replaces_nothing_else(account):
    account.run(f"{NULL_RUN} --output-location DIR").expect(0)
    name = account.output("ls results").strip()
    published = account.data / name
    compare = f"diff --recursive results {account.data}"
    publish_again = f"publish results/{name} --output-location DIR"
    assert account.output(f"ls -A {published}") == "report.html\nresult.json\n"
    account.output(compare)

    account.run(publish_again).expect(0)
    account.output(compare)

    account.output(f"rm {published}/report.html; echo mine >{published}/report.html")
    account.run(publish_again).expect_failure("report.html")
    assert account.output(f"cat {published}/report.html") == "mine\n"
