"""Stands in for the scheduler, the kubelet and DNS. It runs a pod when a test says so."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

from support.waiting import wait_until

from . import minio
from .network import BRIDGE_ADDRESS, plug_in
from .variables import expand, resolve

# As the Dockerfile has them.
HOME = "/var/lib/feedbench"
PROGRAMS = "/usr/local/bin"
IMAGE_ENV = {"PATH": f"{PROGRAMS}:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": HOME}
IMAGE_FILES = {
    "passwd": f"root:x:0:0::/root:/bin/sh\nfeedbench:x:10001:10001::{HOME}:/bin/sh\n",
    "group": "root:x:0:\nfeedbench:x:10001:\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
}
LONGEST_TERMINATION_MESSAGE = 4096


def make_image(folder):
    """Returns the mounts that make the image of this machine's own files."""
    programs = folder / "bin"
    programs.mkdir()
    programs.chmod(0o755)
    (programs / "mpirun").symlink_to(shutil.which("mpirun.openmpi"))
    mounts = [(str(programs), PROGRAMS, True)]
    built = Path(os.environ["FEEDBENCH_OPERATOR"])
    for name in ["feedbench", "feedbench-operator"]:
        # A copy, so that a new build does not take it from under a running pod.
        shutil.copyfile(built.with_name(name), programs / name)
        (programs / name).chmod(0o755)
    for name, text in IMAGE_FILES.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o644)
        mounts.append((str(folder / name), f"/etc/{name}", True))
    return mounts


def apply_fs_group(folder, group):
    """As the kubelet does, to all that the volume holds."""
    for path in [folder, *folder.rglob("*")]:
        os.chown(path, -1, group)
        path.chmod(path.stat().st_mode | (0o2770 if path.is_dir() else 0o660))


def ended(code, message=""):
    """A pod's status when its container has ended."""
    reason = "Error" if code else "Completed"
    state = {"terminated": {"exitCode": code, "reason": reason, "message": message}}
    return status("Failed" if code else "Succeeded", state)


def status(phase, state):
    container = {"name": "feedbench", "state": state, "ready": "running" in state}
    container |= {"restartCount": 0, "image": "feedbench", "imageID": ""}
    return {"status": {"phase": phase, "containerStatuses": [container]}}


class Kubelet:
    def __init__(self, namespace, folder, image):
        self.namespace = namespace
        self.folder = folder
        self.image = image
        self.pods = []
        self.hosts = folder / "hosts"
        self.hosts.write_text(f"127.0.0.1 localhost\n{BRIDGE_ADDRESS} {minio.HOST}\n")
        self.hosts.chmod(0o644)

    def claim_folder(self, name):
        claim = self.namespace.get("persistentvolumeclaims", name)
        folder = self.folder / "claims" / claim["metadata"]["uid"]
        if not folder.exists():
            folder.mkdir(parents=True)
            # The operator's claim is a new block volume. The user has opened the others to all.
            folder.chmod(0o755 if "ownerReferences" in claim["metadata"] else 0o777)
        return folder

    def records(self, claim):
        paths = sorted(self.claim_folder(claim).rglob("result.json"))
        return [json.loads(path.read_text()) for path in paths]

    def start(self, job, count=1):
        """The pods of that Job, in the order of their indexes."""
        for pod in self.namespace.wait_for_pods(job, count):
            self.pods.append(Pod(self, pod))
        return self.pods[-count:]

    def prepare(self, name="bench"):
        """Runs the Job that makes a BenchmarkJob's new claim writable."""
        self.namespace.wait_for_reason("PreparingClaim", name)
        (job,) = self.namespace.list("jobs")
        (pod,) = self.start(job["metadata"]["name"])
        assert pod.wait() == 0

    def announce(self, pod, address):
        """Others find a pod only through a headless Service that selects it."""
        metadata, spec = pod["metadata"], pod["spec"]
        names = [spec.get("hostname", metadata["name"])]
        if "subdomain" in spec:
            service = self.namespace.get("services", spec["subdomain"])["spec"]
            assert service["clusterIP"] == "None"
            assert service["selector"].items() <= metadata["labels"].items()
            short = f"{names[0]}.{spec['subdomain']}"
            names = [f"{short}.{metadata['namespace']}.svc.cluster.local", short]
        with self.hosts.open("a") as hosts:
            print(address, *names, file=hosts)

    def withdraw(self, address):
        """In place, since other pods have the file mounted and may be reading it."""
        with self.hosts.open("r+b") as hosts:
            hosts.seek(hosts.read().index(f"\n{address} ".encode()) + 1)
            hosts.write(b"#")

    def close(self):
        for pod in self.pods:
            pod.signal(signal.SIGKILL)
            pod.wait()
            print(f"--- {pod.name}\n{pod.log()}")


class Pod:
    def __init__(self, kubelet, pod):
        self._kubelet, self._namespace, self._pod = kubelet, kubelet.namespace, pod
        self.name = pod["metadata"]["name"]
        self.folder = kubelet.folder / self.name
        (self.folder / "root").mkdir(parents=True)
        self._last_word = self.folder / "termination-log"
        self._last_word.touch()
        self._last_word.chmod(0o666)
        self._namespace.schedule(self.name)
        description = self._describe()
        spaces = ["--net", "--mount", "--uts", "--ipc", "--pid"]
        runtime = Path(__file__).with_name("runtime.py")
        with (self.folder / "log").open("w") as log:
            self._process = subprocess.Popen(
                ["unshare", *spaces, sys.executable, "-I", runtime],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        with self._process.stdout as output, self._process.stdin as to_runtime:
            self.pid = int(output.readline())
            self._address = plug_in(self.pid)
            kubelet.announce(pod, self._address)
            json.dump(description | {"address": self._address}, to_runtime)
        self._report(status("Running", {"running": {}}))
        self._watcher = threading.Thread(target=self._watch)
        self._watcher.start()

    def _describe(self):
        spec = self._pod["spec"]
        (container,) = spec["containers"]
        security = spec["securityContext"]
        assert security["seccompProfile"] == {"type": "RuntimeDefault"}
        fs_group = [security["fsGroup"]] if "fsGroup" in security else []
        hostname = spec.get("hostname", self.name)
        env = resolve(self._pod, self._namespace.secret)
        command = [expand(w, env) for w in container["command"] + container["args"]]
        mounts = [
            *self._kubelet.image,
            (str(self._kubelet.hosts), "/etc/hosts", True),
            (str(self._last_word), container["terminationMessagePath"], False),
            *sorted(map(self._mount, container["volumeMounts"]), key=lambda m: m[1]),
        ]
        return {
            "hostname": hostname,
            "root": str(self.folder / "root"),
            "read_only": container["securityContext"]["readOnlyRootFilesystem"],
            "mounts": mounts,
            "folder": container["workingDir"],
            "user": security.get("runAsUser", 10001),
            "group": security.get("runAsGroup", 10001),
            "groups": fs_group + security.get("supplementalGroups", []),
            "program": f"{PROGRAMS}/{command[0]}",
            "command": command,
            "env": IMAGE_ENV | {"HOSTNAME": hostname} | env,
        }

    def _mount(self, mount):
        spec = self._pod["spec"]
        (volume,) = [one for one in spec["volumes"] if one["name"] == mount["name"]]
        folder = self.folder / "volumes" / volume["name"]
        folder.mkdir(parents=True, exist_ok=True)
        match volume:
            case {"emptyDir": _}:
                folder.chmod(0o777)
            case {"secret": source}:
                folder.chmod(0o755)
                values = self._namespace.secret(source["secretName"])
                everything = [{"key": key, "path": key} for key in values]
                for item in source.get("items", everything):
                    (folder / item["path"]).write_text(values[item["key"]])
                    (folder / item["path"]).chmod(source["defaultMode"])
            case {"persistentVolumeClaim": source}:
                folder = self._kubelet.claim_folder(source["claimName"])
                if "fsGroup" in spec["securityContext"]:
                    apply_fs_group(folder, spec["securityContext"]["fsGroup"])
            case other:
                raise NotImplementedError(other)
        # A missing sub-path is made by root, with the mode of the volume.
        inner = folder / mount.get("subPath", "")
        if not inner.exists():
            inner.mkdir(parents=True)
            inner.chmod(folder.stat().st_mode)
        return str(inner), mount["mountPath"], mount.get("readOnly", False)

    def _report(self, change):
        self._namespace.patch("pods", f"{self.name}/status", change)

    def _is_deleted(self):
        return "deletionTimestamp" in self._namespace.get("pods", self.name)["metadata"]

    def _watch(self):
        """A deleted pod gets one SIGTERM, and all the time that it takes."""
        while self._process.poll() is None and not self._is_deleted():
            time.sleep(0.1)
        self.signal(signal.SIGTERM)
        code = self._process.wait()
        self._kubelet.withdraw(self._address)
        message = self._last_word.read_bytes()[-LONGEST_TERMINATION_MESSAGE:]
        self._report(ended(code, message.decode()))

    def signal(self, number):
        if self._process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def wait(self):
        """Returns the exit code, once that is reported."""
        wait_until(lambda: not self._watcher.is_alive(), f"{self.name} to end")
        return self._process.returncode

    def log(self):
        return (self.folder / "log").read_text()
