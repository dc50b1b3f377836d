"""etcd, kube-apiserver and kube-controller-manager on loopback, and two ways to talk to them."""

import json
import os
import secrets
import subprocess

import requests

from .servers import Server

URL = "https://127.0.0.1:6443"
CONTROLLERS = (
    "job,garbagecollector,serviceaccount,clusterrole-aggregation,pvc-protection"
)
_GROUPS = {
    "benchmarkjobs": "apis/feedbench.dev/v1beta1",
    "jobs": "apis/batch/v1",
    "leases": "apis/coordination.k8s.io/v1",
}


def path_of(namespace, plural, name=""):
    within = f"/namespaces/{namespace}" if namespace else ""
    return f"/{_GROUPS.get(plural, 'api/v1')}{within}/{plural}/{name}".rstrip("/")


class ControlPlane:
    def __init__(self, folder, cleanup, audited_user=None, durable=False):
        self.folder = folder
        self._cleanup = cleanup
        self._token = secrets.token_hex(16)
        self._authority = folder / "certs/apiserver.crt"
        self._session = requests.Session()
        self._session.trust_env = False
        self._session.headers["Authorization"] = f"Bearer {self._token}"
        self._session.verify = str(self._authority)
        self.kubeconfig = self.write_kubeconfig("admin", self._token, "default")
        self._start(
            "etcd --data-dir etcd --listen-peer-urls http://127.0.0.1:2380 "
            "--listen-client-urls http://127.0.0.1:2379 "
            "--advertise-client-urls http://127.0.0.1:2379 "
            f"--unsafe-no-fsync={not durable}"
        )
        self._start_api_server(audited_user)

    def _start(self, words):
        command = words.split()
        server = Server(command, self.folder / f"{command[0]}.log")
        self._cleanup.callback(server.kill)
        return server

    def _start_api_server(self, audited_user):
        (self.folder / "tokens").write_text(f"{self._token},admin,1,system:masters\n")
        key = ["openssl", "genrsa", "-out", self.folder / "accounts.key", "2048"]
        subprocess.run(key, check=True, capture_output=True)
        rule = {"level": "Metadata", "users": [audited_user]}
        policy = {
            "apiVersion": "audit.k8s.io/v1",
            "kind": "Policy",
            "omitStages": ["RequestReceived"],
            "rules": [rule if audited_user else {"level": "None"}],
        }
        (self.folder / "audit.json").write_text(json.dumps(policy))
        server = self._start(
            "kube-apiserver --etcd-servers http://127.0.0.1:2379 --secure-port 6443 "
            "--bind-address 127.0.0.1 --advertise-address 127.0.0.1 "
            "--endpoint-reconciler-type none --cert-dir certs --token-auth-file tokens "
            "--authorization-mode RBAC --service-account-issuer https://localhost "
            "--service-account-key-file accounts.key "
            "--service-account-signing-key-file accounts.key "
            "--audit-policy-file audit.json --audit-log-path audit.log "
            # As in OpenShift. It asks for more rights of whoever names an owner.
            "--enable-admission-plugins OwnerReferencesPermissionEnforcement"
        )
        # The key is written after the certificate.
        last = self._authority.with_suffix(".key")
        server.wait_until(lambda: last.exists() and self.request("GET", "/readyz").ok)

    def start_controllers(self):
        """After the CRD, which the garbage collector would else take 30 s to notice."""
        server = self._start(
            f"kube-controller-manager --kubeconfig {self.kubeconfig.name} "
            f"--secure-port 0 --leader-elect=false --controllers {CONTROLLERS} "
            "--kube-api-qps 1000 --kube-api-burst 1000"
        )
        account = path_of("default", "serviceaccounts", "default")
        server.wait_until(lambda: self.get(account))

    def write_kubeconfig(self, name, token, namespace):
        cluster = {"server": URL, "certificate-authority": str(self._authority)}
        context = {"cluster": "test", "user": name, "namespace": namespace}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": context}],
            "current-context": "test",
        }
        path = self.folder / f"{name}.kubeconfig"
        path.write_text(json.dumps(config))
        return path

    def kubectl(self, *words, stdin=None, check=True):
        env = {"PATH": os.environ["PATH"], "HOME": str(self.folder)}
        ended = subprocess.run(
            ["kubectl", f"--kubeconfig={self.kubeconfig}", *words],
            input=stdin or "",
            env=env,
            capture_output=True,
            text=True,
            check=False,
        )
        assert ended.returncode == 0 or not check, ended.stderr
        return ended

    def request(self, method, path, body=None, **query):
        kind = "merge-patch+json" if method == "PATCH" else "json"
        headers = {"Content-Type": f"application/{kind}"}
        return self._session.request(
            method, URL + path, json=body, params=query, headers=headers
        )

    def call(self, method, path, body=None, **query):
        answer = self.request(method, path, body, **query)
        assert answer.ok, answer.text
        return answer.json()

    def get(self, path):
        """None if it is not there."""
        answer = self.request("GET", path)
        assert answer.ok or answer.status_code == 404, answer.text
        return answer.json() if answer.ok else None

    def watch(self, path, seconds):
        """Each object as it is now, and again whenever it changes."""
        # Without a version, the server waits for word that this etcd does not send.
        query = {"watch": "true", "resourceVersion": 0, "timeoutSeconds": seconds}
        with self._session.get(URL + path, params=query, stream=True) as answer:
            assert answer.ok, answer.text
            for line in answer.iter_lines(chunk_size=None):
                event = json.loads(line)
                assert event["type"] != "ERROR", event
                yield event["object"]

    def audited(self):
        """The requests of the audited user so far."""
        *whole_lines, _ = (self.folder / "audit.log").read_text().split("\n")
        return [json.loads(line) for line in whole_lines]
