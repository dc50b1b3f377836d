"""What a test works with: a namespace that enforces the `restricted` Pod Security Standard."""

import base64
import json

from support.waiting import wait_until

from .control_plane import path_of

# What the examples name.
UNDER_TEST, RESULTS = "under-test", "results"
USUAL_SPEC = {
    "workload": {"command": "io run", "options": {"size": "1m", "duration": 1}},
    "target": {"claim": {"name": UNDER_TEST}},
    "outputLocation": {"storageUri": f"pvc://{RESULTS}/nightly"},
}


def benchmark(name="bench", **spec):
    return {
        "apiVersion": "feedbench.dev/v1beta1",
        "kind": "BenchmarkJob",
        "metadata": {"name": name},
        "spec": USUAL_SPEC | spec,
    }


def uid(thing):
    return thing["metadata"]["uid"]


def pod_spec(job):
    return job["spec"]["template"]["spec"]


def container(job):
    (only,) = pod_spec(job)["containers"]
    return only


def condition(status, kind):
    found = [one for one in status.get("conditions", []) if one["type"] == kind]
    return found[0] if found else {}


class Namespace:
    def __init__(self, plane, name):
        self.plane, self.name = plane, name
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        metadata = {"name": name, "labels": labels}
        plane.call("POST", path_of(None, "namespaces"), {"metadata": metadata})
        self.wait_for("serviceaccounts", "default")
        for claim in [UNDER_TEST, RESULTS]:
            self.add_claim(claim)

    def kubectl(self, *words, **options):
        return self.plane.kubectl(f"--namespace={self.name}", *words, **options)

    def apply(self, thing, check=True):
        stdin = json.dumps(thing)
        return self.kubectl("apply", "--filename=-", stdin=stdin, check=check)

    def refusal(self, thing):
        """The webhook's message, as kubectl prints it."""
        answer = self.apply(thing, check=False)
        _, found, message = answer.stderr.partition("denied the request: ")
        assert answer.returncode == 1 and found, answer.stdout + answer.stderr
        return message.removesuffix("\n")

    def create(self, plural, thing):
        return self.plane.call("POST", path_of(self.name, plural), thing)

    def get(self, plural, name):
        return self.plane.get(path_of(self.name, plural, name))

    def list(self, plural, **query):
        return self.plane.call("GET", path_of(self.name, plural), **query)["items"]

    def patch(self, plural, name, change):
        return self.plane.call("PATCH", path_of(self.name, plural, name), change)

    def delete(self, plural, name=""):
        path = path_of(self.name, plural, name)
        self.plane.call("DELETE", path, propagationPolicy="Background")

    def add_claim(self, name):
        spec = {"accessModes": ["ReadWriteMany"]}
        spec["resources"] = {"requests": {"storage": "1Gi"}}
        self.create(
            "persistentvolumeclaims", {"metadata": {"name": name}, "spec": spec}
        )

    def add_secret(self, name, values):
        self.create("secrets", {"metadata": {"name": name}, "stringData": values})

    def secret(self, name):
        data = (self.get("secrets", name) or {}).get("data", {})
        return {key: base64.b64decode(text).decode() for key, text in data.items()}

    def schedule(self, pod):
        """From then on, a deleted pod stays until its end is reported."""
        binding = {"metadata": {"name": pod}, "target": {"name": f"node-of-{pod}"}}
        self.create(f"pods/{pod}/binding", binding)

    def submit(self, name="bench", **spec):
        return self.create("benchmarkjobs", benchmark(name, **spec))

    def job_for(self, name="bench", **spec):
        self.submit(name, **spec)
        return self.wait_for("jobs", name)

    def status(self, name="bench"):
        return self.get("benchmarkjobs", name).get("status", {})

    def events(self, name="bench"):
        selector = f"involvedObject.kind=BenchmarkJob,involvedObject.name={name}"
        return self.list("events", fieldSelector=selector)

    def wait_for(self, plural, name):
        return wait_until(lambda: self.get(plural, name), f"{plural}/{name}")

    def wait_until_gone(self, plural):
        wait_until(lambda: not self.list(plural), f"the {plural} to go")

    def wait_for_pods(self, job, count=1):
        selector = f"controller-uid={uid(self.wait_for('jobs', job))}"

        def all_of_them():
            pods = self.list("pods", labelSelector=selector)
            return pods if len(pods) >= count else None

        pods = wait_until(all_of_them, f"the pods of {job}")
        assert len(pods) == count
        return pods

    def wait_for_status(self, holds, what, name="bench"):
        def found():
            status = self.status(name)
            return status if holds(status) else None

        return wait_until(found, f"{name} to be {what}")

    def wait_for_reason(self, reason, name="bench"):
        def holds(status):
            return condition(status, "Ready").get("reason") == reason

        return self.wait_for_status(holds, reason, name)

    def wait_for_end(self, state, name="bench"):
        def holds(status):
            return status.get("state") in ["Completed", "Failed"]

        status = self.wait_for_status(holds, state, name)
        assert status["state"] == state, status
        return status

    def wait_for_event(self, reason, name="bench"):
        def found():
            return [event for event in self.events(name) if event["reason"] == reason]

        return wait_until(found, f"the event {reason}")[0]
