"""Each workload as a step."""

from harness.binary import uses
from support.small_runs import SMALL_RUNS


def test_each_workload_runs_as_a_step(feedbench, tmp_path):
    steps = []
    for name, run in SMALL_RUNS.items():
        (tmp_path / name).mkdir()
        place = {"data_dir": str(tmp_path / name)}
        command = run.command.replace(" ", ".")
        if run.datagen is not None:
            shared = {k: run.options[k] for k in ["model", "scale"] if k in run.options}
            maker = command.replace("run", "datagen")
            steps.append(uses(f"make-{name}", maker, **shared, **run.datagen, **place))
        steps.append(uses(name, command, **run.options, **place))
    outcome = feedbench.run(steps).expect(0)
    for name, run in SMALL_RUNS.items():
        (record,) = outcome.results(name)
        run.check(record)
