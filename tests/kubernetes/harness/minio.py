"""MinIO, under the name that the examples give it."""

import json
import secrets

import boto3
import requests

from .network import BRIDGE_ADDRESS
from .servers import Server

HOST = "minio.minio.svc"
ENDPOINT = f"http://{HOST}:9000"


class Minio(Server):
    def __init__(self, folder):
        key_id, secret_key = "AKIADUMMYKEYID012345", secrets.token_hex(16)
        self.credentials = {
            "aws_access_key_id": key_id,
            "aws_secret_access_key": secret_key,
        }
        env = {
            "MINIO_ROOT_USER": key_id,
            "MINIO_ROOT_PASSWORD": secret_key,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }
        address = f"{BRIDGE_ADDRESS}:9000"
        command = ["minio", "server", "data", "--address", address]
        super().__init__(command, folder / "minio.log", env)
        url = f"http://{address}"
        self.wait_until(lambda: requests.get(f"{url}/minio/health/cluster").ok)
        self.client = boto3.client(
            "s3", endpoint_url=url, region_name="us-east-1", **self.credentials
        )
        for bucket in ["results", "under-test"]:
            self.client.create_bucket(Bucket=bucket)

    def keys(self, uri):
        bucket, prefix = uri.removeprefix("s3://").split("/", 1)
        listed = self.client.list_objects_v2(Bucket=bucket, Prefix=prefix)
        return [entry["Key"] for entry in listed.get("Contents", [])]

    def record(self, uri):
        bucket, prefix = uri.removeprefix("s3://").split("/", 1)
        key = f"{prefix.rstrip('/')}/result.json"
        return json.load(self.client.get_object(Bucket=bucket, Key=key)["Body"])
