"""From `kubectl apply` to a stored result, with the pods' real commands."""

import json
import math
import signal

import pytest
from harness import PROJECT
from harness.minio import ENDPOINT
from harness.namespace import RESULTS, UNDER_TEST, condition, uid
from support.small_runs import SMALL_RUNS
from support.waiting import wait_until

EXAMPLES = PROJECT / "docs/examples/kubernetes"
FILES = 64


def training(clients=1, epochs=1, **options):
    files = {"dataset.num_files_train": FILES}
    pace = {"reader.batch_size": 2, "train.computation_time": "5ms"}
    own = {"model": "retinanet", "numAccelerators": clients}
    own["params"] = files | pace | {"train.epochs": epochs}
    datagen = {"params": files | {"dataset.record_length_bytes": 10_000}}
    workload = {"command": "training run", "options": own | options, "datagen": datagen}
    return {"workload": workload, "clients": clients}


def start_endless(namespace, kubelet, clients):
    """Returns the pods once an epoch has ended, so all are at work."""
    namespace.submit(**training(clients, epochs=10_000))
    pods = kubelet.start("bench", clients)

    def under_way():
        assert namespace.status().get("state") != "Failed"
        return any(record.get("phases") for record in kubelet.records(RESULTS))

    wait_until(under_way, "the first epoch")
    return pods


def assert_tells_of(status, record, *headlines):
    assert record["status"] == "completed"
    results = status["results"]
    assert set(headlines) <= results["metrics"].keys()
    stored = {name: record["metrics"][name] for name in results["metrics"]}
    assert results["metrics"] == stored
    assert results.get("passed") == record["passed"]
    assert set(results["warnings"]) == {one["code"] for one in record["warnings"]}
    assert status["startTime"] <= status["completionTime"]


def record_on_claim(kubelet, status):
    start, _, path = status["results"]["location"].partition(f"{RESULTS}/")
    assert start == "pvc://" and path.startswith("nightly/")
    folder = kubelet.claim_folder(RESULTS) / path
    assert (folder / "result.json").stat().st_uid == 10001
    return json.loads((folder / "result.json").read_text())


def test_the_s3_example(namespace, kubelet, minio):
    namespace.add_secret("results-writer", minio.credentials)
    namespace.kubectl("apply", "--filename", EXAMPLES / "s3.yaml")
    (pod,) = kubelet.start("s3")
    status = namespace.wait_for_end("Completed", "s3")
    namespace.kubectl("wait", "--for=condition=Complete", "benchmarkjob/s3")

    location = status["results"]["location"]
    assert location.startswith("s3://results/feedbench/")
    record = minio.record(location)
    assert_tells_of(status, record, "au_percent", "samples_per_second")
    samples = kubelet.claim_folder(UNDER_TEST).glob("retinanet/train/*")
    assert record["metrics"]["files_read"] == len(list(samples)) == 960
    engine = record["hosts"][0]["engine"]
    assert engine["name"] == "threads" and "io_uring is unavailable" in engine["reason"]

    heading, row = namespace.kubectl("get", "benchmarkjobs").stdout.splitlines()
    assert heading.split() == ["NAME", "STATUS", "REASON", "AGE", "LOCATION", "RESULT"]
    assert row.split()[:2] == ["s3", "Completed"] and location in row.split()
    # It is rounded down, so that a miss never reads as a pass.
    shown = math.floor(record["metrics"]["au_percent"] * 10 + 1e-6) / 10
    assert f"AU {shown:.1f}%" in row[heading.index("RESULT") :]
    for credential in minio.credentials.values():
        assert credential not in pod.log() + json.dumps([record, status])


def test_the_example_with_a_storage_class_and_a_claim(namespace, kubelet):
    namespace.kubectl("apply", "--filename", EXAMPLES / "claim.yaml")
    kubelet.prepare("claim")
    kubelet.start("claim")
    status = namespace.wait_for_end("Completed", "claim")
    assert_tells_of(status, record_on_claim(kubelet, status), "iops")

    def made():
        claims = namespace.list("persistentvolumeclaims")
        return [c for c in claims if c["metadata"]["name"] not in [RESULTS, UNDER_TEST]]

    (claim,) = made()
    assert claim["spec"]["storageClassName"] == "fast"
    assert claim["spec"]["accessModes"] == ["ReadWriteOnce"]
    assert claim["spec"]["resources"]["requests"] == {"storage": "10Gi"}
    namespace.kubectl("delete", "benchmarkjob", "claim")
    wait_until(lambda: not made(), "its claim to go")
    assert len(namespace.list("persistentvolumeclaims")) == 2


def test_the_example_with_two_clients(namespace, kubelet):
    namespace.kubectl("apply", "--filename", EXAMPLES / "two-clients.yaml")
    pods = kubelet.start("two-clients", 2)
    status = namespace.wait_for_end("Completed", "two-clients")
    record = record_on_claim(kubelet, status)
    assert_tells_of(status, record, "au_percent", "samples_per_second")
    hosts = [host["name"] for host in record["hosts"]]
    assert hosts == ["two-clients-0", "two-clients-1"]
    assert record["metrics"]["files_read"] == 960
    assert [pod.wait() for pod in pods] == [0, 0]


@pytest.mark.parametrize("clients", [1, 2])
def test_a_bucket_under_test_borrows_inline_credentials(
    namespace, kubelet, minio, clients
):
    data = f"s3://under-test/{namespace.name}"
    output = {"storageUri": f"s3://results/{namespace.name}", "endpoint": ENDPOINT}
    namespace.submit(
        **training(clients),
        target={"bucket": {"storageUri": data}},
        outputLocation=output | {"parameters": minio.credentials},
        resultFolderName="mine",
    )
    kubelet.start("bench", clients)
    status = namespace.wait_for_end("Completed")
    record = minio.record(f"{output['storageUri']}/mine")
    assert_tells_of(status, record, "au_percent")
    assert record["metrics"]["files_read"] == FILES
    assert len(minio.keys(f"{data}/retinanet/train/")) == FILES


def test_a_sub_path_of_the_target_and_a_file_from_a_secret(namespace, kubelet):
    namespace.add_secret("settings", {"run.yaml": "train: {epochs: 3}\n"})
    volume = {"name": "settings", "secret": {"secretName": "settings"}}
    mount = {"name": "settings", "mountPath": "/settings"}
    spec = training(config_file="/settings/run.yaml")
    del spec["workload"]["options"]["params"]["train.epochs"]
    namespace.submit(
        **spec,
        target={"claim": {"name": UNDER_TEST, "subPath": "team/a"}},
        podOverride={"volumes": [volume], "volumeMounts": [mount]},
    )
    kubelet.start("bench")
    status = namespace.wait_for_end("Completed")
    assert record_on_claim(kubelet, status)["metrics"]["files_read"] == 3 * FILES
    samples = kubelet.claim_folder(UNDER_TEST).glob("team/a/retinanet/train/*")
    assert len(list(samples)) == FILES


def test_a_failed_run_says_why_and_is_not_tried_again(namespace, kubelet):
    spec = training()
    del spec["workload"]["datagen"]
    job = namespace.job_for(**spec)
    kubelet.start("bench")
    status = namespace.wait_for_end("Failed")
    own = condition(namespace.get("jobs", "bench")["status"], "Failed")
    assert status["failureMessage"].startswith(own["message"])
    assert "workload.datagen" in status["failureMessage"]
    namespace.kubectl("wait", "--for=condition=Failed", "benchmarkjob/bench")
    assert namespace.wait_for_event("Failed")["type"] == "Warning"
    assert [uid(one) for one in namespace.list("jobs")] == [uid(job)]
    assert len(namespace.list("pods")) == 1


def test_a_wrong_key_fails_before_measuring(namespace, kubelet, minio):
    wrong = minio.credentials | {"aws_secret_access_key": "dummy-wrong-key"}
    namespace.add_secret("writer", wrong)
    output = {"storageUri": f"s3://results/{namespace.name}", "endpoint": ENDPOINT}
    namespace.submit(outputLocation=output | {"secretRef": {"name": "writer"}})
    kubelet.start("bench")
    status = namespace.wait_for_end("Failed")
    assert "SignatureDoesNotMatch" in status["failureMessage"]
    assert "dummy-wrong-key" not in json.dumps(status)
    assert not status["results"]["metrics"] and "location" not in status["results"]


def test_falling_short_of_require_fails_with_figures(namespace, kubelet):
    namespace.submit(**training(require="closed"))
    (pod,) = kubelet.start("bench")
    status = namespace.wait_for_end("Failed")
    assert pod.wait() == 3 and "--require" in status["failureMessage"]
    assert_tells_of(status, record_on_claim(kubelet, status), "au_percent")


@pytest.mark.parametrize("clients", [1, 2])
def test_sigterm_saves_the_record(namespace, kubelet, clients):
    first, *_ = start_endless(namespace, kubelet, clients)
    first.signal(signal.SIGTERM)
    assert first.wait() == 130
    record = record_on_claim(kubelet, namespace.wait_for_end("Failed"))
    assert record["status"] == "interrupted" and record["phases"]


def test_sigterm_to_both_clients_saves_the_record(namespace, kubelet):
    """As when their Job is deleted."""
    for pod in start_endless(namespace, kubelet, 2):
        pod.signal(signal.SIGTERM)
    for pod in kubelet.pods:
        pod.wait()
    (record,) = kubelet.records(RESULTS)
    assert record["status"] in ["interrupted", "failed"] and record["phases"]


@pytest.mark.parametrize(
    "number", [signal.SIGKILL, signal.SIGTERM], ids=["kill", "term"]
)
def test_a_lost_client_is_named(namespace, kubelet, number):
    _, second = start_endless(namespace, kubelet, 2)
    second.signal(number)
    assert "bench-1" in namespace.wait_for_end("Failed")["failureMessage"]
    (record,) = kubelet.records(RESULTS)
    assert record["status"] != "completed" and record["phases"]


@pytest.mark.parametrize("name", SMALL_RUNS)
def test_each_workload_runs_as_a_job(namespace, kubelet, name):
    run = SMALL_RUNS[name]
    workload = {"command": run.command, "options": run.options}
    if run.datagen is not None:
        workload["datagen"] = run.datagen
    namespace.submit(workload=workload)
    kubelet.start("bench")
    status = namespace.wait_for_end("Completed")
    record = record_on_claim(kubelet, status)
    assert_tells_of(status, record)
    run.check(record)
