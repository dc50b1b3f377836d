"""The operator's processes: crashes, the Lease, health and metrics."""

import collections
import signal

import requests
from harness.installation import LEASE, NAME, WEBHOOK_PORT
from harness.namespace import benchmark, uid
from support.waiting import PATIENCE_SECONDS, wait_until

SECOND_PORT = WEBHOOK_PORT + 2
WAITING = {"target": {"claim": {"name": "late"}}}


def jobs_made(namespace):
    """By the API server's own log, how often a Job of each name was made."""
    return collections.Counter(
        entry["objectRef"]["name"]
        for entry in namespace.plane.audited()
        if entry["responseStatus"]["code"] == 201
        and entry["objectRef"]["resource"] == "jobs"
        and entry["objectRef"]["namespace"] == namespace.name
    )


def holder(plane):
    return plane.get(LEASE)["spec"]["holderIdentity"]


def test_killing_it_midway_never_gives_two_jobs(namespace, operator):
    names = [f"bench-{number}" for number in range(24)]
    # So that a Secret and a Service are made before each Job.
    workload = {"command": "checkpointing run", "options": {"model": "llama3-8b"}}
    for name in names:
        namespace.submit(name, workload=workload, clients=2, **WAITING)
    operator.main.kill()
    namespace.add_claim("late")
    seen = set()

    def has_gone_on():
        before = len(seen)
        seen.update(map(uid, namespace.list("jobs")))
        return len(seen) > before

    while len(seen) < len(names):
        operator.restart()
        wait_until(has_gone_on, "another Job")
        operator.main.kill()
    operator.restart()
    for name in names:
        job = namespace.get("jobs", name)
        assert namespace.wait_for_reason("JobCreated", name)["jobUid"] == uid(job)
        namespace.wait_for_pods(name, 2)
    assert seen == set(map(uid, namespace.list("jobs")))
    assert max(jobs_made(namespace).values()) == 1
    for plural, each in [("secrets", 1), ("services", 1), ("pods", 2)]:
        assert len(namespace.list(plural)) == each * len(names)


def test_a_job_that_the_status_does_not_know_of_is_taken_up(namespace, operator):
    """As after a crash between making the Job and writing the status."""
    job = namespace.job_for()
    namespace.wait_for_reason("JobCreated")
    operator.main.kill()
    namespace.patch("benchmarkjobs", "bench/status", {"status": None})
    assert not namespace.status()
    operator.restart()
    assert namespace.wait_for_reason("JobCreated")["jobUid"] == uid(job)
    assert jobs_made(namespace) == {"bench": 1}


def test_none_is_forgotten_after_a_slow_first_list(namespace, operator, plane):
    names = [f"bench-{number}" for number in range(4)]
    for name in names:
        namespace.submit(name, **WAITING)
    operator.main.kill()
    namespace.add_claim("late")
    # Without that right, it knows the BenchmarkJobs long before it knows the Jobs.
    role = f"/apis/rbac.authorization.k8s.io/v1/clusterroles/{NAME}"
    rules = plane.get(role)["rules"]
    fewer = [rule for rule in rules if "jobs" not in rule["resources"]]
    plane.call("PATCH", role, {"rules": fewer})
    try:
        operator.restart()
        log = operator.main.log
        wait_until(lambda: log.read_text().count("cannot watch jobs") > 1, "a new try")
    finally:
        plane.call("PATCH", role, {"rules": rules})
    for name in names:
        namespace.wait_for_reason("JobCreated", name)
    assert jobs_made(namespace) == dict.fromkeys(names, 1)


def test_only_the_leader_works_and_it_hands_over(namespace, operator, plane):
    first, second = operator.main, operator.start(SECOND_PORT)
    namespace.submit("waiting", **WAITING)
    namespace.job_for()
    assert first.metrics()["leader"] == 1
    assert (second.metrics()["leader"], second.metrics()["reconciles_total"]) == (0, 0)
    earlier = holder(plane)
    first.process.send_signal(signal.SIGTERM)
    assert first.process.wait(PATIENCE_SECONDS) == 0
    assert holder(plane) != earlier
    namespace.add_claim("late")
    namespace.wait_for_reason("JobCreated", "waiting")
    assert second.metrics()["leader"] == 1
    assert jobs_made(namespace) == {"bench": 1, "waiting": 1}
    second.kill()


def test_a_frozen_leader_is_replaced_and_exits_when_it_wakes(operator, plane):
    first, second = operator.main, operator.start(SECOND_PORT)
    first.process.send_signal(signal.SIGSTOP)
    # Saves waiting for all of it.
    plane.call("PATCH", LEASE, {"spec": {"leaseDurationSeconds": 1}})
    second.wait_to_lead()
    successor = holder(plane)
    first.process.send_signal(signal.SIGCONT)
    assert first.process.wait(PATIENCE_SECONDS) == 1
    assert "lost the Lease" in first.log.read_text()
    assert holder(plane) == successor
    second.kill()


def test_the_deployments_probes_answer(operator):
    for probe in ["livenessProbe", "readinessProbe"]:
        path = operator.container[probe]["httpGet"]["path"]
        assert requests.get(operator.main.url + path).status_code == 200
    assert requests.get(f"{operator.main.url}/other").status_code == 404


def test_metrics_count_what_happened(namespace, operator):
    operator.restart()
    namespace.submit()
    namespace.refusal(benchmark("bad", target={}))
    namespace.wait_for_reason("JobCreated")
    wait_until(lambda: operator.main.metrics()["jobs_created_total"], "the count")
    counts = operator.main.metrics()
    for name in ["leader", "admitted_total", "refused_total", "jobs_created_total"]:
        assert counts[name] == 1, name
    assert counts["reconciles_total"] >= 1
