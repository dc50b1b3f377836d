"""MinIO and Azurite, which check signatures as the real services do."""

import base64
import contextlib
import os
import socket
import subprocess

import boto3
import botocore.config
import requests
from azure.storage.blob import BlobServiceClient
from support.waiting import wait_until

from .confidential import new_secret, secret


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def _serving(command, env, folder, is_ready):
    def answers():
        assert process.poll() is None, f"{command[0]} ended early"
        try:
            return is_ready()
        except requests.ConnectionError:
            return False

    env = {"PATH": os.environ["PATH"], "HOME": str(folder), **env}
    log = folder / "server.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            command, cwd=folder, env=env, stdout=output, stderr=output
        )
    try:
        try:
            wait_until(answers, command[0])
        except AssertionError:
            print(log.read_text())
            raise
        yield
    finally:
        process.kill()
        process.wait()


class Minio:
    def __init__(self):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.key_id = secret("AKIADUMMYKEYID012345")
        self.secret_key = new_secret("aws")

    def serving(self, folder):
        env = {
            "MINIO_ROOT_USER": self.key_id,
            "MINIO_ROOT_PASSWORD": self.secret_key,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }
        command = ["minio", "server", "data", "--address", f"127.0.0.1:{self.port}"]
        health = f"{self.url}/minio/health/cluster"
        return _serving(command, env, folder, lambda: requests.get(health).ok)

    def client(self, service="s3", **overrides):
        settings = {
            "endpoint_url": self.url,
            "region_name": "us-east-1",
            "aws_access_key_id": self.key_id,
            "aws_secret_access_key": self.secret_key,
            "config": botocore.config.Config(
                retries={"total_max_attempts": 1},
                request_checksum_calculation="when_required",
            ),
        }
        return boto3.client(service, **settings | overrides)

    def temporary_credentials(self):
        """MinIO accepts these keys only together with their session token."""
        granted = self.client("sts").assume_role(
            RoleArn="arn:aws:iam::123456789012:role/bench", RoleSessionName="bench"
        )["Credentials"]
        names = ["AccessKeyId", "SecretAccessKey", "SessionToken"]
        return {name: secret(granted[name]) for name in names}


class Azurite:
    """With `tls` it also takes bearer tokens, which it refuses over plain HTTP."""

    account = "acct"

    def __init__(self, tls=None):
        self.tls = tls
        self.port = free_port()
        scheme = "https" if tls else "http"
        self.url = f"{scheme}://127.0.0.1:{self.port}/{self.account}"
        self.key = secret(base64.b64encode(os.urandom(64)).decode())
        self.trust = str(tls.authority) if tls else True

    def serving(self, folder):
        command = ["azurite-blob", "--blobHost", "127.0.0.1"]
        command += ["--blobPort", str(self.port), "--silent", "--inMemoryPersistence"]
        command += ["--disableTelemetry", "--skipApiVersionCheck"]
        if self.tls:
            command += ["--oauth", "basic"]
            command += ["--cert", self.tls.certificate, "--key", self.tls.key]
        env = {"AZURITE_ACCOUNTS": f"{self.account}:{self.key}"}

        def is_ready():
            return requests.get(self.url, verify=self.trust).status_code < 500

        return _serving(command, env, folder, is_ready)

    def client(self, credential=None):
        shared_key = {"account_name": self.account, "account_key": self.key}
        return BlobServiceClient(
            self.url,
            credential or shared_key,
            retry_total=0,
            connection_verify=self.trust,
        )
