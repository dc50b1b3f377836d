"""The owners and modes on a user's claim stay as they are, and the status says when that bars the pod."""

import os

import pytest
from harness.kubelet import ended
from harness.minio import ENDPOINT
from harness.namespace import RESULTS, UNDER_TEST, condition, pod_spec
from support.waiting import wait_until
from test_runs import training

RESTRICTED = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
NEW_CLAIM = {"storageClass": {"name": "fast", "size": "1Gi"}}
OWNER, GROUP = 1234, 5678


def rights(*paths):
    return [(s.st_uid, s.st_gid, s.st_mode) for s in map(os.stat, paths)]


def give_to_a_team(kubelet, claim):
    """Returns the claim's folder, which only the team may write to, and a private file in it."""
    folder = kubelet.claim_folder(claim)
    thesis = folder / "thesis.txt"
    thesis.write_text("years of work")
    for path, mode in [(folder, 0o2775), (thesis, 0o600)]:
        os.chown(path, OWNER, GROUP)
        path.chmod(mode)
    return folder, thesis


@pytest.mark.parametrize(
    ("claim", "spec"),
    [(UNDER_TEST, {}), (UNDER_TEST, training(2)), (RESULTS, {})],
    ids=["target", "datagen of two clients", "output"],
)
def test_the_status_says_why_the_pod_cannot_write(namespace, kubelet, claim, spec):
    theirs = give_to_a_team(kubelet, claim)
    before = rights(*theirs)
    namespace.submit(**spec)
    kubelet.start("bench", spec.get("clients", 1))
    status = namespace.wait_for_end("Failed")
    for message in [status["failureMessage"], condition(status, "Failed")["message"]]:
        assert f"cannot write to the claim {claim}: it runs as user 10001" in message
        assert f"group {GROUP} and mode 2775" in message
        for remedy in ["runAsUser", "runAsGroup", "supplementalGroups", "fsGroup"]:
            assert remedy in message
    assert rights(*theirs) == before


@pytest.mark.parametrize(
    ("ids", "spec"),
    [
        ({"runAsUser": OWNER, "runAsGroup": GROUP}, {}),
        ({"supplementalGroups": [GROUP]}, training(2)),
    ],
    ids=["user", "group of two clients"],
)
def test_the_teams_ids_write_and_change_nothing(namespace, kubelet, ids, spec):
    theirs = [*give_to_a_team(kubelet, UNDER_TEST), *give_to_a_team(kubelet, RESULTS)]
    before = rights(*theirs)
    namespace.submit(**spec, podOverride={"securityContext": RESTRICTED | ids})
    kubelet.start("bench", spec.get("clients", 1))
    namespace.wait_for_end("Completed")
    assert rights(*theirs) == before


def test_a_user_can_opt_in_to_fs_group(namespace, kubelet):
    _, thesis = give_to_a_team(kubelet, UNDER_TEST)
    namespace.submit(podOverride={"securityContext": RESTRICTED | {"fsGroup": 10001}})
    kubelet.start("bench")
    namespace.wait_for_end("Completed")
    assert thesis.stat().st_gid == 10001


def test_a_new_claim_is_prepared_apart_from_the_users(namespace, kubelet):
    theirs = give_to_a_team(kubelet, RESULTS)
    before = rights(*theirs)
    ids = {"runAsUser": OWNER, "runAsGroup": GROUP}
    namespace.submit(
        target=NEW_CLAIM, podOverride={"securityContext": RESTRICTED | ids}
    )
    kubelet.prepare()
    kubelet.start("bench")
    namespace.wait_for_end("Completed")
    assert rights(*theirs) == before
    wait_until(lambda: len(namespace.list("pods")) == 1, "the preparing pod to go")
    assert [job["metadata"]["name"] for job in namespace.list("jobs")] == ["bench"]


def test_a_preparation_that_failed_is_tried_again_once_deleted(namespace, kubelet):
    namespace.submit(target=NEW_CLAIM)
    namespace.wait_for_reason("PreparingClaim")
    (job,) = [one["metadata"]["name"] for one in namespace.list("jobs")]
    (pod,) = [one["metadata"]["name"] for one in namespace.wait_for_pods(job)]
    namespace.patch("pods", f"{pod}/status", ended(1))
    status = namespace.wait_for_reason("ClaimNotPrepared")
    assert status["state"] == "Pending" and job in condition(status, "Ready")["message"]
    namespace.delete("jobs", job)
    kubelet.prepare()
    namespace.wait_for("jobs", "bench")


def test_a_new_claim_alone_needs_no_preparing(namespace, kubelet, minio):
    output = {"storageUri": f"s3://results/{namespace.name}", "endpoint": ENDPOINT}
    job = namespace.job_for(
        target=NEW_CLAIM, outputLocation=output | {"parameters": minio.credentials}
    )
    assert pod_spec(job)["securityContext"]["fsGroup"] == 10001
    kubelet.start("bench")
    namespace.wait_for_end("Completed")
