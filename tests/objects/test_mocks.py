"""Holds the mocks against other clients, so that they do not merely agree with feedbench."""

import io
import json
import time

import boto3
import botocore.config
import botocore.exceptions
import jwt
import oci as sdk
import pytest
import requests
from azure.core.credentials import AccessToken
from harness.folders import MIB
from harness.keys import rsa_key
from mocks import faults
from mocks.gcs import SCOPE
from mocks.github import leave_starter_asset
from mocks.token_services import AwsInstanceMetadata, AwsSts, AzureAuthority
from oci.object_storage import ObjectStorageClient, models

ODD_NAME = "dir/été 1+1 100%.txt"


def oci_config(oci):
    return sdk.config.from_file(oci.parameters["config_file"])


def oci_client(oci, signer):
    return ObjectStorageClient(
        oci_config(oci),
        signer=signer,
        service_endpoint=oci.endpoint,
        retry_strategy=sdk.retry.NoneRetryStrategy(),
    )


def oci_signer(oci, auth):
    identity, signers = oci.mock.identity, sdk.auth.signers
    if auth == "user_principal":
        return sdk.Signer.from_config(oci_config(oci))
    if auth == "security_token":
        return signers.SecurityTokenSigner(identity.session_token, rsa_key("session"))
    federation = {"federation_endpoint": f"{identity.url}/v1/x509"}
    if auth == "instance_principal":
        return signers.InstancePrincipalsSecurityTokenSigner(**federation)
    return signers.InstancePrincipalsDelegationTokenSigner(
        delegation_token=identity.delegation_token, **federation
    )


@pytest.mark.parametrize(
    "auth",
    ["user_principal", "security_token", "instance_principal", "instance_obo_user"],
)
def test_the_oci_package_can_use_the_oci_mock(oci, start, monkeypatch, auth):
    for name, value in start(oci.mock.identity).instance_environment().items():
        monkeypatch.setenv(name, value)
    client, bucket = oci_client(oci, oci_signer(oci, auth)), ("acmens", "perf")
    place = (*bucket, ODD_NAME)
    details = models.CreateMultipartUploadDetails(object=ODD_NAME)
    upload = client.create_multipart_upload(*bucket, details).data.upload_id
    parts = [
        models.CommitMultipartUploadPartDetails(
            part_num=number,
            etag=client.upload_part(*place, upload, number, body).headers["etag"],
        )
        for number, body in [(1, b"a" * 10 * MIB), (2, b"bc")]
    ]
    commit = models.CommitMultipartUploadDetails(parts_to_commit=parts)
    client.commit_multipart_upload(*place, upload, commit)
    assert (
        client.get_object(*place, range=f"bytes={10 * MIB - 1}-").data.content == b"abc"
    )
    assert client.head_object(*place).headers["content-length"] == str(10 * MIB + 2)
    for number in range(45):
        client.put_object(*bucket, f"f{number}", b"x")
    listed = sdk.pagination.list_call_get_all_results(
        client.list_objects, *bucket, delimiter="/", fields="name,size"
    ).data
    assert [it.size for it in listed.objects] == [1] * 45 and listed.prefixes == [
        "dir/"
    ]
    client.delete_object(*place)
    assert ODD_NAME not in oci.mock.bucket.objects
    assert oci.mock.identity.principals_seen == {auth}


@pytest.mark.parametrize("auth", ["user_principal", "instance_principal"])
def test_the_oci_mock_refuses_a_signature_of_another_request(
    oci, start, monkeypatch, auth
):
    for name, value in start(oci.mock.identity).instance_environment().items():
        monkeypatch.setenv(name, value)
    url = f"{oci.endpoint}/n/acmens/b/perf/o"
    signed = requests.get(url, auth=oci_signer(oci, auth))
    assert signed.status_code == 200
    assert (
        requests.get(f"{url}?limit=1", headers=signed.request.headers).status_code
        == 401
    )


def gcs_client(gs, owner="service account"):
    """The XML API is modelled on S3's, so boto3 speaks it once it has a bearer token."""
    with open(gs.parameters["gcp_credentials_path"]) as file:
        account = json.load(file)
    now, email = int(time.time()), account["client_email"]
    claims = {"iss": email, "sub": email, "scope": SCOPE, "iat": now, "exp": now + 3600}
    token = jwt.encode(
        claims, rsa_key(owner), "RS256", {"kid": account["private_key_id"]}
    )
    config = botocore.config.Config(
        signature_version=botocore.UNSIGNED,
        request_checksum_calculation="when_required",
    )
    client = boto3.client("s3", endpoint_url=gs.endpoint, config=config)

    def authorize(request, **_):
        request.headers["Authorization"] = f"Bearer {token}"

    client.meta.events.register("before-send", authorize)
    return client


def test_boto3_can_use_the_gcs_mock(gs):
    client, bucket = gcs_client(gs), gs.mock.bucket.name
    content, copy = bytes(range(251)) * 70_000, io.BytesIO()
    client.upload_fileobj(io.BytesIO(content), bucket, ODD_NAME)
    client.download_fileobj(bucket, ODD_NAME, copy)
    assert (
        copy.getvalue() == content and len(gs.mock.requests("PUT", "partNumber")) == 3
    )
    for number in range(45):
        client.put_object(Bucket=bucket, Key=f"f{number}", Body=b"x")
    pages = client.get_paginator("list_objects_v2").paginate(
        Bucket=bucket, Delimiter="/"
    )
    listed = pages.build_full_result()
    assert len(listed["Contents"]) == 45 and listed["CommonPrefixes"] == [
        {"Prefix": "dir/"}
    ]


def test_the_oci_package_can_rename_on_the_oci_mock(oci):
    oci.put("old", b"abc")
    client = oci_client(oci, oci_signer(oci, "user_principal"))
    details = models.RenameObjectDetails(
        source_name="team/nightly/old", new_name=f"team/nightly/{ODD_NAME}"
    )
    client.rename_object("acmens", "perf", details)
    assert oci.objects() == {ODD_NAME: b"abc"}


def test_the_gcs_mock_refuses_strangers_and_small_parts(gs):
    place = {"Bucket": gs.mock.bucket.name, "Key": "key"}
    with pytest.raises(botocore.exceptions.ClientError, match="AuthenticationRequired"):
        gcs_client(gs, "stranger").put_object(**place)
    client = gcs_client(gs)
    place["UploadId"] = client.create_multipart_upload(**place)["UploadId"]
    parts = [
        {
            "PartNumber": n,
            "ETag": client.upload_part(**place, PartNumber=n, Body=b"x")["ETag"],
        }
        for n in [1, 2]
    ]
    with pytest.raises(botocore.exceptions.ClientError, match="EntityTooSmall"):
        client.complete_multipart_upload(**place, MultipartUpload={"Parts": parts})


def test_the_github_mock_is_as_awkward_as_documented(github):
    session = requests.Session()
    session.headers["Authorization"] = f"Bearer {github.mock.token}"
    session.headers["Content-Type"] = "application/octet-stream"
    releases = f"{github.endpoint}/repos/acme/bench/releases"
    release = session.post(releases, json={"tag_name": "v1"}).json()

    def upload(name):
        url = release["upload_url"].partition("{")[0]
        return session.post(url, params={"name": name}, data=b"content")

    asset = upload(".a b").json()
    assert asset["name"] == "a.b"
    download = session.get(asset["url"], headers={"Accept": "application/octet-stream"})
    assert download.content == b"content"
    github.mock.inject(leave_starter_asset, "POST", "half", times=1)
    assert [upload("half").status_code for _ in range(2)] == [502, 422]
    first_page = session.get(release["assets_url"], params={"per_page": 1})
    (starter,) = session.get(first_page.links["next"]["url"]).json()
    assert starter["state"] == "starter"
    assert session.delete(starter["url"]).ok and upload("half").ok
    github.mock.limit_rate(403, "retry-after", seconds=60)
    assert session.get(f"{releases}/latest").headers["retry-after"] == "60"


@pytest.mark.parametrize("source", ["web identity", "instance metadata"])
def test_boto3_gets_working_credentials(
    s3, minio, start, monkeypatch, tmp_path, source
):
    granted = minio.temporary_credentials()
    if source == "web identity":
        environment = start(AwsSts(granted)).environment(tmp_path)
    else:
        environment = start(AwsInstanceMetadata(granted)).environment()
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    client = boto3.Session(region_name="us-east-1").client("s3", endpoint_url=minio.url)
    client.put_object(Bucket=s3.bucket, Key="key", Body=b"x")
    assert s3.objects() == {"/key": b"x"}


def test_azurite_accepts_the_authoritys_token(az_with_oauth, start, tls):
    authority = start(AzureAuthority(), tls)
    url = f"{authority.url}/{authority.tenant}/oauth2/v2.0/token"

    class Credential:
        def get_token(self, *_, **__):
            answer = requests.post(
                url, authority.expected_form(), verify=str(tls.authority)
            )
            return AccessToken(answer.json()["access_token"], int(time.time()) + 3600)

    service = az_with_oauth.server.client(Credential())
    service.get_container_client(az_with_oauth.bucket).upload_blob("key", b"x")
    assert az_with_oauth.objects() == {"/key": b"x"}


def test_signatures_survive_the_proxy_and_open_uploads_are_seen(s3, minio):
    client = minio.client(endpoint_url=s3.intercept().url)
    client.create_multipart_upload(Bucket=s3.bucket, Key=ODD_NAME)
    assert len(s3.open_uploads(ODD_NAME)) == 1


@pytest.mark.parametrize(
    ("fault", "symptom"),
    [
        (faults.slow_down, "503"),
        (faults.reset, "ConnectionResetError"),
        (faults.lost_answer, "ConnectionResetError"),
        (faults.stall, "timed out"),
        (faults.stall_in_body, "timed out"),
        (faults.short_body, "IncompleteRead"),
    ],
)
def test_a_fault_shows_at_the_client_and_then_passes(az, fault, symptom):
    az.put("key", b"0123456789")
    az.intercept().inject(fault, "GET", "key", times=1)
    url = f"{az.endpoint}/{az.bucket}/team/nightly/key?{az.sas_token()}"
    with pytest.raises(requests.RequestException, match=symptom):
        requests.get(url, timeout=1 if "timed" in symptom else 60).raise_for_status()
    assert requests.get(url).content == b"0123456789"
