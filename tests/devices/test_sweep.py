"""`io sweep`: its points, their statistics, resuming, and the knee."""

import itertools
import json
import signal
import statistics

import pytest
from harness.binary import ENDLESSLY
from harness.loops import users_file
from harness.outcome import settings
from support.outcome import INTERRUPTED

SWEEP = "io sweep --warm-up 0 --results-dir results"
QUICK = f"{SWEEP} --duration 0.05"
SMALL = f"{SWEEP} --queue-depth 1,2 --repetitions 1"


def resumed(record):
    return record["metrics"]["points_resumed"]


def test_the_points_are_the_cross_product(feedbench):
    record = feedbench.record(
        f"{QUICK} null:// null:// --devices 1-2 --queue-depth 1-4x2 --block-size 512,4k "
        "--pattern read,write --repetitions 1"
    )
    expected = itertools.product(["read", "write"], [512, 4096], [1, 2], [1, 2, 4])
    found = settings(record, "pattern", "block_bytes", "devices", "queue_depth")
    assert found == list(expected)
    assert record["metrics"]["points"] == len(feedbench.saved_repetitions()) == 24


def test_a_dry_run_states_the_total_time(feedbench):
    words = "io sweep null:// --queue-depth 1-8 --block-size 512-4k --duration 4 --warm-up 1"
    metrics = feedbench.record(f"{words} --dry-run")["metrics"]
    assert metrics["points_planned"] == 8 * 4
    assert metrics["estimated_seconds"] == 8 * 4 * 5 * (4 + 1)


def test_a_point_is_the_mean_and_deviation_of_five_repetitions(feedbench, file):
    record = feedbench.record(f"{QUICK} {file} --queue-depth 1,8")
    saved = feedbench.saved_repetitions()
    assert len(record["points"]) == 2
    for point in record["points"]:
        own = [line for line in saved if line["settings"] == point["settings"]]
        assert [line["repetition"] for line in own] == list(range(5))
        iops, metrics = [line["metrics"]["iops"] for line in own], point["metrics"]
        assert metrics["iops"] == pytest.approx(statistics.mean(iops))
        assert metrics["iops_stdev"] == pytest.approx(statistics.pstdev(iops))
        assert metrics["bytes_per_second"] == pytest.approx(metrics["iops"] * 4096)


def test_one_repetition_has_no_deviation(feedbench):
    (point,) = feedbench.record(f"{QUICK} null:// --repetitions 1")["points"]
    assert point["metrics"].get("iops_stdev") is None


def test_a_point_uses_only_its_count_of_devices(feedbench, make_loop):
    used, spare = make_loop(), make_loop()
    before = used.traffic()[1], spare.traffic()[1]
    named = f"{used} {spare} --destroy {used} --destroy {spare}"
    feedbench.record(f"{QUICK} {named} --devices 1 --pattern write --repetitions 2")
    assert used.traffic()[1] > before[0] and spare.traffic()[1] == before[1]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("target", ["users.bin", "own.bin --size 4m --pattern write"])
def test_it_resumes_where_it_was_ended(feedbench, file, target, number):
    words = f"{SWEEP} {target} --duration 0.15 --queue-depth 1-4 --repetitions 3"
    running = feedbench.start(f"{words} --result-folder-name first")
    running.until(lambda: len(feedbench.saved_repetitions()) >= 4, "a whole point")
    running.end(number)
    first = feedbench.saved_repetitions()
    with open(feedbench.folder / "results/first/points.jsonl", "a") as points:
        points.write('{"format":1,"key":"cut sh')

    record = feedbench.record(f"{words} --result-folder-name second")
    assert (record["metrics"]["points"], resumed(record)) == (4, len(first) // 3)
    assert len(feedbench.saved_repetitions("second")) == 4 * 3 - len(first)
    mean = statistics.mean(line["metrics"]["iops"] for line in first[:3])
    assert record["points"][0]["metrics"]["iops"] == pytest.approx(mean)


def test_an_interrupted_repetition_is_not_kept(feedbench):
    running = feedbench.start(f"io sweep null:// {ENDLESSLY}").under_way()
    running.end(signal.SIGINT).expect(INTERRUPTED)
    assert not feedbench.saved_repetitions()
    (path,) = feedbench.folder.glob("results/*/result.json")
    record = json.loads(path.read_text())
    assert record["status"] == "interrupted" and not record.get("points")


def test_only_the_same_settings_are_taken_over(feedbench, tmp_path, file):
    same = f"{file} --duration 0.05"
    assert resumed(feedbench.record(f"{SMALL} {same}")) == 0
    assert resumed(feedbench.record(f"{SMALL} {same} --queue-depth 3")) == 2
    for other in [
        f"{file} --duration 0.06",
        f"{users_file(tmp_path / 'other.bin')} --duration 0.05",
        f"{same} --size 2m",
        f"{same} --seed 99",
        f"{same} --io-mode buffered",
        f"{same} --engine psync",
        f"{same} --block-size 8k",
        f"{same} --fresh",
    ]:
        assert resumed(feedbench.record(f"{SMALL} {other}")) == 0, other


def test_the_latest_measurement_is_the_one_taken_over(feedbench):
    words = f"{SMALL} null:// --duration 0.05"
    feedbench.record(words)
    fresh, again = feedbench.record(f"{words} --fresh"), feedbench.record(words)
    assert resumed(again) == 2
    for point, taken in zip(fresh["points"], again["points"]):
        assert taken["metrics"]["iops"] == pytest.approx(point["metrics"]["iops"])


def test_another_file_of_the_same_name_is_measured_anew(feedbench, tmp_path, file):
    words = f"{SMALL} link --duration 0.05"
    (tmp_path / "link").symlink_to(file)
    feedbench.record(words)
    (tmp_path / "link").unlink()
    (tmp_path / "link").symlink_to(users_file(tmp_path / "other.bin"))
    assert resumed(feedbench.record(words)) == 0


def test_a_device_that_was_filled_since_is_measured_anew(feedbench, file):
    file.write_bytes(bytes(file.stat().st_size))
    words = f"{SMALL} {file} --duration 0.05"
    feedbench.record(words)
    feedbench.record(f"device fill {file} --destroy {file}")
    assert resumed(feedbench.record(words)) == 0


def test_the_knee_is_found_in_a_small_share_of_the_points(feedbench):
    words = f"{QUICK} null:// --queue-depth 1-512x2 --queues 1-32 --repetitions 1"
    every = feedbench.record(f"{words} --dry-run")["metrics"]["points_planned"]
    points = feedbench.record(f"{words} --find-knee")["points"]
    assert len(points) < every / 4
    bar = 0.95 * max(point["metrics"]["iops"] for point in points)
    near = [point for point in points if point["metrics"]["iops"] >= bar]
    cheapest = min(
        near, key=lambda p: (p["settings"]["queues"], p["settings"]["queue_depth"])
    )
    assert [point for point in points if point["metrics"].get("is_knee")] == [cheapest]
