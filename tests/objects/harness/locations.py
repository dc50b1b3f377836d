"""One empty place on each back end: how feedbench names it, and what it really holds.

`objects` and `put` never go through feedbench. Their names are relative to the prefix;
an object outside it is listed with a leading slash, so that strays are noticed.
"""

import datetime
import re
import urllib.parse
import uuid

from azure.storage.blob import generate_container_sas
from mocks.gcs import Gcs
from mocks.github import GitHub
from mocks.oci_storage import OciStorage
from mocks.proxy import Proxy

from .confidential import secret
from .folders import read_tree

PREFIX = "team/nightly"


def _relative(key):
    return key.removeprefix(f"{PREFIX}/") if key.startswith(f"{PREFIX}/") else f"/{key}"


def _repeated(flag, parameters):
    return [word for pair in parameters.items() for word in (flag, "=".join(pair))]


class Location:
    """Has `uri`, `endpoint`, and `parameters` that grant access."""

    def output_flags(self):
        flags = ["--output-location", self.uri]
        flags += ["--storage-endpoint", self.endpoint] if self.endpoint else []
        return flags + _repeated("--parameter", self.parameters)

    def data_access_flags(self):
        flags = ["--data-endpoint", self.endpoint]
        return flags + _repeated("--data-parameter", self.parameters)

    def data_flags(self):
        return ["--data-dir", self.uri, *self.data_access_flags()]

    def expected_objects(self, folder):
        files = read_tree(folder).items()
        return {f"{folder.name}/{name}": content for name, content in files}


class Directory(Location):
    def __init__(self, path):
        self.path = path
        self.uri, self.endpoint, self.parameters = str(path), None, {}

    def objects(self):
        return read_tree(self.path)


class OnRealServer(Location):
    def __init__(self, server, start):
        self.server, self._start = server, start
        self.endpoint = server.url
        self.bucket = f"b{uuid.uuid4().hex[:12]}"

    def intercept(self, tls=None):
        """Sends feedbench through a new proxy, which logs requests and injects faults."""
        proxy = self._start(Proxy(self.server.port), tls)
        self.endpoint = proxy.url + urllib.parse.urlsplit(self.server.url).path
        return proxy


class S3(OnRealServer):
    def __init__(self, minio, start):
        super().__init__(minio, start)
        self.uri = f"s3://{self.bucket}/{PREFIX}"
        self.parameters = {
            "aws_access_key_id": minio.key_id,
            "aws_secret_access_key": minio.secret_key,
        }
        self.client = minio.client()
        self.client.create_bucket(Bucket=self.bucket)

    def use_environment(self, env):
        env |= {name.upper(): value for name, value in self.parameters.items()}
        self.parameters = {}

    def listing(self):
        pages = self.client.get_paginator("list_objects_v2").paginate(
            Bucket=self.bucket
        )
        return [entry for page in pages for entry in page.get("Contents", [])]

    def objects(self):
        def read(key):
            return self.client.get_object(Bucket=self.bucket, Key=key)["Body"].read()

        return {_relative(entry["Key"]): read(entry["Key"]) for entry in self.listing()}

    def put(self, name, content):
        self.client.put_object(Bucket=self.bucket, Key=f"{PREFIX}/{name}", Body=content)

    def open_uploads(self, key):
        """Takes a whole key, because MinIO does not list uploads by prefix."""
        found = self.client.list_multipart_uploads(Bucket=self.bucket, Prefix=key)
        return found.get("Uploads", [])


class Azure(OnRealServer):
    def __init__(self, azurite, start):
        super().__init__(azurite, start)
        self.uri = f"az://{azurite.account}/{self.bucket}/{PREFIX}"
        self.parameters = {"azure_account_key": azurite.key}
        self.client = azurite.client().create_container(self.bucket)

    def connection_string(self):
        return (
            f"DefaultEndpointsProtocol=http;AccountName={self.server.account};"
            f"AccountKey={self.server.key};BlobEndpoint={self.endpoint};"
        )

    def sas_token(self, permission="racwdl"):
        now = datetime.datetime.now(datetime.UTC)
        token = generate_container_sas(
            self.server.account,
            self.bucket,
            account_key=self.server.key,
            permission=permission,
            expiry=now + datetime.timedelta(hours=1),
        )
        signature = re.search("sig=([^&]+)", token)[1]
        # The longest stretch that no URL encoding changes.
        secret(max(re.split("%..|/", signature), key=len))
        return token

    def objects(self):
        return {
            _relative(name): self.client.download_blob(name).readall()
            for name in self.client.list_blob_names()
        }

    def put(self, name, content):
        self.client.upload_blob(f"{PREFIX}/{name}", content, overwrite=True)


class OnMock(Location):
    def __init__(self, mock, uri, parameters):
        self.mock, self.endpoint = mock, mock.url
        self.uri, self.parameters = uri, parameters

    def intercept(self):
        return self.mock


class OnMockBucket(OnMock):
    def objects(self):
        stored = self.mock.bucket.objects.items()
        return {_relative(key): blob.content for key, blob in stored}

    def put(self, name, content):
        self.mock.bucket.put(f"{PREFIX}/{name}", content)

    def open_uploads(self, key):
        uploads = self.mock.bucket.uploads.values()
        return [upload for upload in uploads if upload.key == key]


class Google(OnMockBucket):
    def __init__(self, start, folder):
        mock = start(Gcs())
        parameters = {"gcp_credentials_path": str(mock.write_key_file(folder))}
        super().__init__(mock, f"gs://{mock.bucket.name}/{PREFIX}", parameters)


class Oracle(OnMockBucket):
    def __init__(self, start, folder):
        mock = start(OciStorage())
        uri = f"oci://n/{mock.namespace}/b/{mock.bucket.name}/o/{PREFIX}"
        config = mock.identity.write_config(folder)
        super().__init__(mock, uri, {"config_file": str(config)})


class Release(OnMock):
    def __init__(self, start):
        mock = start(GitHub())
        self.tag = "v1.0"
        uri = f"github://{mock.repository}@{self.tag}"
        super().__init__(mock, uri, {"github_token": mock.token})

    def objects(self):
        tagged = [it for it in self.mock.releases if it.tag == self.tag]
        assets = [asset for release in tagged for asset in release.assets]
        assert all(asset.state == "uploaded" for asset in assets)
        return {asset.name: asset.content for asset in assets}

    def expected_objects(self, folder):
        files = super().expected_objects(folder).items()
        # GitHub has no empty assets.
        return {
            re.sub("[^A-Za-z0-9._-]", "_", name.replace("/", "-")): content
            for name, content in files
            if content
        }
