"""500 BenchmarkJobs at once, under a real API server. `scripts/bench DIR operator` starts this.

usage: FEEDBENCH_OPERATOR=PROGRAM kubernetes_operator.py DIR
feedbench must lie beside that program. etcd keeps its data under DIR.
"""

import contextlib
import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
sys.path.insert(0, str(Path(__file__).parents[1] / "tests/kubernetes"))

from harness.control_plane import ControlPlane, path_of
from harness.installation import Installation
from harness.kubelet import ended
from harness.namespace import Namespace
from harness.network import is_isolated, make_network

COUNT = 500
AT_ONCE = 8
MOST_SECONDS = 60
MOST_MIB = 100
GIVE_UP_SECONDS = 600
LAST_WORD = json.dumps({"summary": "7 IOPS", "metrics": {"iops": 7}})

Object = dict[str, Any]


def for_each(action: Callable[[str], object], names: Iterable[str]) -> None:
    with ThreadPoolExecutor(AT_ONCE) as pool:
        list(pool.map(action, names))


def wait_for_all(
    namespace: Namespace, plural: str, holds: Callable[[Object], bool]
) -> set[str]:
    """Returns their names. Repeated lists would load the API server more than the operator does."""
    names, deadline = set(), time.monotonic() + GIVE_UP_SECONDS
    # The API server may end a watch early.
    while time.monotonic() < deadline:
        for one in namespace.plane.watch(path_of(namespace.name, plural), MOST_SECONDS):
            if holds(one.get("status", {})):
                names.add(one["metadata"]["name"])
            if len(names) == COUNT:
                return names
    sys.exit(f"only {len(names)} of {COUNT} {plural} have settled")


def settle(namespace: Namespace) -> dict[str, float]:
    """The seconds from the first request until each stage."""
    began, stages = time.monotonic(), {}
    for_each(namespace.submit, (f"bench-{number}" for number in range(COUNT)))
    stages["admitted"] = time.monotonic() - began
    wait_for_all(namespace, "benchmarkjobs", lambda own: own.get("state") == "Running")
    pods = wait_for_all(namespace, "pods", bool)
    stages["Running, with a pod"] = time.monotonic() - began
    for_each(
        lambda name: namespace.patch("pods", f"{name}/status", ended(0, LAST_WORD)),
        pods,
    )
    wait_for_all(namespace, "benchmarkjobs", lambda own: "results" in own)
    stages["Completed, with figures"] = time.monotonic() - began
    return stages


def peak_mib(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def main(under: str) -> None:
    if not is_isolated():
        sys.exit("this needs namespaces of its own: scripts/bench DIR operator")
    make_network()
    with contextlib.ExitStack() as cleanup:
        folder = cleanup.enter_context(tempfile.TemporaryDirectory(dir=under))
        plane = ControlPlane(Path(folder).resolve(), cleanup, durable=True)
        operator = Installation(plane, cleanup).main
        stages = settle(Namespace(plane, "bench"))
        memory, counts = peak_mib(operator.process.pid), operator.metrics()
    print(f"operator: {COUNT} BenchmarkJobs, {AT_ONCE} requests at a time")
    for stage, seconds in stages.items():
        print(f"  all {stage:<24} {seconds:6.1f} s")
    print(f"  {'peak resident memory':<28} {memory:6.1f} MiB")
    print(
        f"  {counts['jobs_created_total']} Jobs, {counts['reconciles_total']} "
        f"reconciliations, {counts['reconcile_errors_total']} errors"
    )
    is_met = max(stages.values()) <= MOST_SECONDS and memory < MOST_MIB
    print(f"  within {MOST_SECONDS} s and {MOST_MIB} MiB: {'yes' if is_met else 'NO'}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
