"""States, edits and deletions. No pod runs here: the tests report their ends."""

import json

from harness.kubelet import ended, status
from harness.namespace import condition, container, uid
from support.waiting import wait_until

ABSENT = {"storageUri": "pvc://absent/nightly"}
FIGURES = {"summary": "7 IOPS", "metrics": {"iops": 7}}


def report(namespace, change, name="bench"):
    (pod,) = namespace.wait_for_pods(name)
    namespace.patch("pods", f"{pod['metadata']['name']}/status", change)


def complete(namespace, name="bench"):
    report(namespace, ended(0, json.dumps(FIGURES)), name)
    return namespace.wait_for_end("Completed", name)


def edit(namespace, **spec):
    namespace.patch("benchmarkjobs", "bench", {"spec": spec})


def next_job(namespace, earlier):
    def other():
        return [job for job in namespace.list("jobs") if uid(job) != uid(earlier)]

    return wait_until(other, "the next Job")[0]


def let_the_controller_catch_up(namespace):
    """It takes changes in their order, so it has seen all before this one."""
    namespace.submit("later", outputLocation=ABSENT)
    namespace.wait_for_event("ClaimNotFound", "later")


def test_running_then_completed(namespace):
    namespace.submit()
    running = namespace.wait_for_status(lambda s: "startTime" in s, "started")
    assert running["state"] == "Running" and "completionTime" not in running
    done, own = complete(namespace), namespace.get("jobs", "bench")["status"]
    for field in ["startTime", "completionTime"]:
        assert done[field] == own[field]
    assert done["results"].items() >= FIGURES.items()
    assert namespace.wait_for_event("Completed")["type"] == "Normal"


def test_the_figures_outlast_the_pod(namespace):
    namespace.submit()
    done = complete(namespace)
    namespace.delete("pods")
    namespace.wait_until_gone("pods")
    let_the_controller_catch_up(namespace)
    assert namespace.status() == done


def test_it_says_which_claim_it_lacks_and_starts_when_that_appears(namespace):
    namespace.submit(outputLocation=ABSENT, target={"claim": {"name": "late"}})
    for claim in ["late", "absent"]:

        def names_it(found, claim=claim):
            return claim in condition(found, "Ready").get("message", "")

        pending = namespace.wait_for_status(names_it, f"waiting for {claim}")
        assert pending["state"] == "Pending" and "startTime" not in pending
        assert condition(pending, "Ready")["status"] == "False"
        wait_until(lambda c=claim: c in json.dumps(namespace.events()), "its event")
        row = namespace.kubectl("get", "benchmarkjobs", "--no-headers").stdout
        assert row.split()[:3] == ["bench", "Pending", "ClaimNotFound"]
        assert not namespace.list("jobs")
        namespace.add_claim(claim)
    assert namespace.wait_for_event("ClaimNotFound")["type"] == "Warning"
    assert namespace.wait_for_reason("JobCreated")["state"] == "Running"


def test_an_edit_takes_effect_while_there_is_no_job(namespace):
    namespace.submit(outputLocation=ABSENT)
    namespace.wait_for_reason("ClaimNotFound")
    edit(namespace, outputLocation={"storageUri": "pvc://results/edited"})
    assert container(namespace.wait_for("jobs", "bench"))["args"][-1] == "/edited"


def test_deleting_the_job_makes_one_from_the_current_spec(namespace):
    first = namespace.job_for()
    complete(namespace)
    edit(namespace, outputLocation={"storageUri": "pvc://results/edited"})
    let_the_controller_catch_up(namespace)
    kept = namespace.get("jobs", "bench")
    assert (uid(kept), kept["spec"]) == (uid(first), first["spec"])
    namespace.kubectl("delete", "job", "bench")
    assert container(next_job(namespace, first))["args"][-1] == "/edited"
    again = namespace.wait_for_reason("JobCreated")
    assert again["state"] == "Running"
    assert not again.keys() & {"results", "completionTime"}


def test_new_inline_credentials_reach_the_next_job(namespace):
    def output(token):
        return {"storageUri": "github://a/b", "parameters": {"github_token": token}}

    first = namespace.job_for(outputLocation=output("dummy-old"))
    edit(namespace, outputLocation=output("dummy-new"))
    namespace.delete("jobs", "bench")
    (variable,) = container(next_job(namespace, first))["env"]
    source = variable["valueFrom"]["secretKeyRef"]
    assert namespace.secret(source["name"])[source["key"]] == "dummy-new"


def test_the_next_job_waits_for_the_earlier_pod(namespace):
    first = namespace.job_for()
    (pod,) = namespace.wait_for_pods("bench")
    name = pod["metadata"]["name"]
    namespace.schedule(name)
    report(namespace, status("Running", {"running": {}}))
    namespace.wait_for_status(lambda s: "kubectl logs" in str(s), "aware of its pod")
    namespace.delete("jobs", "bench")
    pending = namespace.wait_for_reason("EarlierPodRuns")
    assert pending["state"] == "Pending" and "startTime" not in pending
    assert not namespace.list("jobs")
    namespace.patch("pods", f"{name}/status", ended(130))
    next_job(namespace, first)


def test_another_job_of_its_name_is_left_alone(namespace):
    namespace.kubectl("create", "job", "bench", "--image=other")
    foreign = namespace.get("jobs", "bench")
    namespace.submit()
    assert namespace.wait_for_reason("JobNameTaken")["state"] == "Pending"
    assert uid(namespace.get("jobs", "bench")) == uid(foreign)
    namespace.delete("jobs", "bench")
    assert container(next_job(namespace, foreign))["name"] == "feedbench"


def test_a_job_that_the_api_server_refuses_says_so(namespace):
    mount = {"name": "no-such-volume", "mountPath": "/more"}
    namespace.submit(podOverride={"volumeMounts": [mount]})
    pending = namespace.wait_for_reason("Rejected")
    assert "no-such-volume" in condition(pending, "Ready")["message"]
    edit(namespace, podOverride=None)
    namespace.wait_for_reason("JobCreated")


def test_a_pod_that_cannot_start_says_why(namespace):
    namespace.submit()
    why = {"reason": "ImagePullBackOff", "message": "no such image"}
    report(namespace, status("Pending", {"waiting": why}))
    waiting = namespace.wait_for_reason("PodWaiting")
    assert waiting["state"] == "Running"
    assert condition(waiting, "Ready")["message"] == "ImagePullBackOff: no such image"
    report(namespace, status("Running", {"running": {}}))
    namespace.wait_for_reason("JobCreated")


def test_a_pod_that_ends_without_a_word_is_named(namespace):
    namespace.submit()
    killed = {"exitCode": 137, "reason": "OOMKilled"}
    report(namespace, status("Failed", {"terminated": killed}))
    message = namespace.wait_for_end("Failed")["failureMessage"]
    assert "137" in message and "OOMKilled" in message


def test_time_to_live_removes_the_job_for_good(namespace, operator):
    first = namespace.job_for(ttlSecondsAfterFinished=1)
    namespace.job_for("lasting", ttlSecondsAfterFinished=3600)
    complete(namespace, "lasting")
    done = complete(namespace)
    wait_until(lambda: len(namespace.list("pods")) == 1, "its pod to go")
    operator.restart()
    let_the_controller_catch_up(namespace)
    assert [job["metadata"]["name"] for job in namespace.list("jobs")] == ["lasting"]
    assert namespace.status()["state"] == "Completed"
    assert namespace.status()["results"] == done["results"]
    edit(namespace, resultFolderName="again")
    assert uid(namespace.wait_for("jobs", "bench")) != uid(first)
