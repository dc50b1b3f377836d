"""The operator as `feedbench-operator manifests` installs it. Its replicas run on loopback."""

import base64
import itertools
import os
import subprocess

import requests
import yaml
from support.waiting import wait_until

from .control_plane import path_of
from .servers import Server
from .variables import expand

NAME = "feedbench-operator"
NAMESPACE = "feedbench-system"
USER = f"system:serviceaccount:{NAMESPACE}:{NAME}"
IMAGE = "registry.example.com/feedbench:1"
LEASE = path_of(NAMESPACE, "leases", NAME)
# The API server calls the replica that has this port.
WEBHOOK_PORT = 9443


def manifests(*flags):
    command = [os.environ["FEEDBENCH_OPERATOR"], "manifests", "--image", IMAGE, *flags]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def of_kind(text, kind):
    (found,) = [one for one in yaml.safe_load_all(text) if one["kind"] == kind]
    return found


class Replica(Server):
    """With the Deployment's command, but for its folder and its addresses."""

    def __init__(self, installation, log, port):
        self.url = f"http://127.0.0.1:{port + 1}"
        container = installation.container
        env = {entry["name"]: entry["value"] for entry in container["env"]}
        here = {
            "--tls-dir": installation.tls,
            "--webhook-address": f"127.0.0.1:{port}",
            "--health-address": f"127.0.0.1:{port + 1}",
        }
        given = dict(expand(word, env).split("=") for word in container["args"])
        assert here.keys() <= given.keys()
        command = [os.environ["FEEDBENCH_OPERATOR"], *container["command"][1:]]
        command += [f"{flag}={value}" for flag, value in (given | here).items()]
        super().__init__(command, log, {"KUBECONFIG": str(installation.kubeconfig)})
        probe = container["readinessProbe"]["httpGet"]["path"]
        self.wait_until(lambda: requests.get(self.url + probe).ok)

    def metrics(self):
        lines = requests.get(f"{self.url}/metrics").text.splitlines()
        pairs = [line.split() for line in lines if not line.startswith("#")]
        return {name.removeprefix("feedbench_operator_"): int(n) for name, n in pairs}

    def wait_to_lead(self):
        self.wait_until(lambda: self.metrics()["leader"])


class Installation:
    def __init__(self, plane, cleanup):
        self.plane = plane
        self.main = None
        self._cleanup = cleanup
        self._numbers = itertools.count()
        self.tls = plane.folder / "tls"
        self.tls.mkdir()
        text = self.apply()
        self.mount_certificate()
        pod = of_kind(text, "Deployment")["spec"]["template"]["spec"]
        (self.container,) = pod["containers"]
        account = pod["serviceAccountName"]
        token = plane.kubectl("create", "token", account, "-n", NAMESPACE).stdout
        self.kubeconfig = plane.write_kubeconfig("operator", token, NAMESPACE)
        plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
        plane.start_controllers()
        self.restart()
        self.wait_for_webhook()

    def apply(self):
        text = manifests(f"--webhook-url=https://127.0.0.1:{WEBHOOK_PORT}/validate")
        self.plane.kubectl("apply", "--filename=-", stdin=text)
        return text

    def mount_certificate(self):
        secret = self.plane.get(path_of(NAMESPACE, "secrets", f"{NAME}-tls"))
        for name, text in secret["data"].items():
            (self.tls / name).write_bytes(base64.b64decode(text))

    def wait_for_webhook(self):
        spec = {"workload": {"command": "quick"}, "target": {}, "outputLocation": {}}
        probe = {"apiVersion": "feedbench.dev/v1beta1", "kind": "BenchmarkJob"}
        probe |= {"metadata": {"name": "probe"}, "spec": spec}

        def refuses():
            path = path_of("default", "benchmarkjobs")
            answer = self.plane.request("POST", path, probe, dryRun="All")
            return "denied the request" in answer.text

        wait_until(refuses, "the API server to reach the webhook")

    def start(self, port):
        log = self.plane.folder / f"operator-{next(self._numbers)}.log"
        replica = Replica(self, log, port)
        self._cleanup.callback(replica.kill)
        return replica

    def restart(self):
        """Kills the main replica. The next need not wait for its Lease to run out."""
        if self.main:
            self.main.kill()
        self.plane.request("DELETE", LEASE)
        self.main = self.start(WEBHOOK_PORT)
        self.main.wait_to_lead()
