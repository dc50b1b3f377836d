"""Steps with a matrix, and steps that compare the results of earlier ones."""

import json
import re

import pytest
from harness.binary import run, uses
from support.outcome import FAILED, REFUSED


def read(name, file, matrix=None, **options):
    step = uses(name, "io.run", targets=str(file), duration=0.05, warm_up=0, **options)
    return {**step, "matrix": matrix} if matrix else step


def compare(*places, **options):
    return uses("decide", "compare", places=list(places), **options)


def test_each_cell_runs_with_its_values_and_is_a_point(feedbench, either):
    step = uses(
        "train",
        "training.run",
        model="retinanet",
        data_dir="null://",
        params=["train.epochs=1", "dataset.num_files_train=96"],
    )
    step["matrix"] = {
        "num_accelerators": "{{ config.lab.counts }}",
        "reader.read_threads": [2, 4],
    }
    outcome = feedbench.run([step], {"lab": {"counts": [1, 2]}}).expect(0)
    results = outcome.results("train")
    plans = [
        [it["plan"][key] for key in ["accelerators", "read_threads", "epochs"]]
        for it in results
    ]
    assert plans == [[1, 2, 1], [1, 4, 1], [2, 2, 1], [2, 4, 1]]
    assert results[3]["labels"] == {
        "num_accelerators": "2",
        "reader.read_threads": "4",
        "step": "train",
    }
    points = json.loads(re.search('id="points">(.*?)</script>', outcome.report())[1])
    varying = {it["key"]: it["codes"] for it in points["variables"] if any(it["codes"])}
    assert varying == {
        "num_accelerators": [0, 0, 1, 1],
        "reader.read_threads": [0, 1, 0, 1],
    }
    [au] = [it["figures"] for it in points["metrics"] if it["key"] == "au_percent"]
    assert au == pytest.approx([it["metrics"]["au_percent"] for it in results])


def test_a_matrix_gives_a_script_each_value(feedbench):
    feedbench.write("echo.sh", 'echo "$@"\n')
    step = {**uses("echo", "echo", fixed=1), "matrix": {"each": ["a b", "$c"]}}
    outcome = feedbench.run([step]).expect(0)
    assert outcome.printed("echo") == "--fixed 1 --each a b\n--fixed 1 --each $c\n"


def test_compare_finds_steps_by_name_and_pools_their_seeds(feedbench, either, file):
    steps = [read(name, file, {"seed": [1, 2]}) for name in ["before", "after"]]
    outcome = feedbench.run([*steps, compare("before", "after", output="it.json")])
    found = outcome.expect(0).json("artifacts/it.json")
    means = [
        sum(it["metrics"]["iops"] for it in outcome.results(name)) / 2
        for name in ["before", "after"]
    ]
    assert found["sides"] == ["before", "after"]
    assert found["figures"][0]["sides"][1]["ratio"] == pytest.approx(
        means[1] / means[0]
    )


def test_two_matrices_are_compared_cell_by_cell_and_one_within_itself(feedbench, file):
    steps = [read(name, file, {"queue_depth": [1, 2]}) for name in ["a", "b"]]
    within = {**compare("a", output="within.json"), "name": "within"}
    outcome = feedbench.run([*steps, compare("a", "b", output="both.json"), within])
    both = outcome.expect(0).json("artifacts/both.json")
    cells = ["queue_depth=1", "queue_depth=2"]
    assert [it["benchmark"] for it in both["decisions"]] == [
        f"io run, {it}" for it in cells
    ]
    assert outcome.json("artifacts/within.json")["sides"] == cells


def test_a_gate_that_fails_or_lacks_a_result_fails_the_step(feedbench, file):
    steps = [read("a", file), read("b", file)]
    gate = compare("a", "b", gate="iops=9")
    feedbench.run([*steps, gate]).expect(FAILED, "Short of --gate")
    steps[1]["when"] = False
    feedbench.run([*steps, gate]).expect(FAILED, "the step b has not passed")


def test_folders_are_still_compared_on_the_target(feedbench, either, file):
    steps = [read(name, file, results_dir=f"of-{name}") for name in ["a", "b"]]
    outcome = feedbench.run([*steps, compare("of-a", "of-b")]).expect(0)
    assert "B  of-b" in outcome.printed("decide")


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ([read("before", "f"), compare("before", "befor")], "did you mean 'before'"),
        ([read("a", "f"), compare("a", "b"), read("b", "f")], "does not come before"),
        ([read("a", "f"), run("b", "true"), compare("a", "b")], "b saves no result"),
        ([read("a", "f"), compare("a", "duration")], "unknown step 'duration'"),
        ([read("a", "f"), read("b", "f"), compare("a", "b", gate="iopz")], "'iops'"),
        ([read("a", "f"), compare("a")], "or one step with a matrix"),
        ([read("a", "f"), read("b", "f"), compare("a", "b", output="x.pdf")], ".html"),
        ([read("a", "f", {"queue_dept": [1]})], "did you mean 'queue_depth'"),
        ([read("a", "f", {"queue_depth": [1, "many"]})], "many"),
        ([read("a", "f", {"duration": [1, 2]})], "set twice"),
        ([read("a", "f", {"cpus": []})], "has no value"),
        ([read("a", "f", {"seed": list(range(257))})], "limit of 256"),
        ([run("a", "true", matrix={"n": [1]})], "needs uses"),
    ],
)
def test_lint_names_mistakes(feedbench, steps, cause):
    feedbench.lint(steps).expect(REFUSED, cause)
