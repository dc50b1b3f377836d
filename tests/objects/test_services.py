"""Where the providers' own services differ from MinIO and Azurite, as their manuals tell."""

import pytest
from harness.commands import SMALL_DATAGEN, checkpointing
from harness.folders import MIB, add_file, assert_published
from mocks.faults import access_denied, refuse
from mocks.messages import Response


def object_lock(service, exchange):
    """A bucket with a default retention takes no content without a checksum."""
    headers = exchange.message.headers
    if not any(name.lower().startswith("x-amz-checksum-") for name in headers):
        cause = "Content-MD5 OR x-amz-checksum- is required with Object Lock parameters"
        return refuse(400, "InvalidRequest", cause)(service, exchange)
    return exchange.send(service.respond(exchange.message))


def test_results_reach_a_bucket_with_object_lock(feedbench, result, s3):
    s3.client.delete_bucket(Bucket=s3.bucket)
    s3.client.create_bucket(Bucket=s3.bucket, ObjectLockEnabledForBucket=True)
    rule = {"DefaultRetention": {"Mode": "GOVERNANCE", "Days": 1}}
    s3.client.put_object_lock_configuration(
        Bucket=s3.bucket,
        ObjectLockConfiguration={"ObjectLockEnabled": "Enabled", "Rule": rule},
    )
    s3.intercept().inject(object_lock, "PUT")
    add_file(result, "in-parts.bin", bytes(17 * MIB))
    feedbench.run("publish", result, *s3.output_flags()).expect(0)
    assert_published(s3, result)
    feedbench.run(SMALL_DATAGEN, *s3.data_flags()).expect(2, "without Object Lock")


@pytest.mark.parametrize("host", ["s3.test", "BUCKET.s3.test"])
def test_a_virtual_host_has_the_buckets_name_once(feedbench, result, s3, host):
    proxy = s3.intercept()
    proxy.inject(access_denied)
    config = feedbench.folder / "config"
    config.write_text("[default]\ns3 =\n  addressing_style = virtual\n")
    feedbench.env |= {"HTTP_PROXY": proxy.url, "AWS_CONFIG_FILE": str(config)}
    s3.endpoint = f"http://{host}".replace("BUCKET", s3.bucket)
    feedbench.run("publish", result, *s3.output_flags()).expect(1, "AccessDenied")
    assert proxy.log[0].target.startswith(f"http://{s3.bucket}.s3.test/team/nightly/")


@pytest.mark.parametrize(
    ("bucket", "host"),
    [
        ("data@cn-north-1", "s3.cn-north-1.amazonaws.com.cn"),
        (
            "data--usw2-az1--x-s3@us-west-2",
            "data--usw2-az1--x-s3.s3express-usw2-az1.us-west-2.amazonaws.com",
        ),
    ],
    ids=["china", "express"],
)
def test_the_bucket_and_region_choose_the_host(feedbench, result, s3, bucket, host):
    proxy = s3.intercept()
    proxy.inject(access_denied)
    feedbench.env["HTTPS_PROXY"] = proxy.url
    s3.uri, s3.endpoint = f"s3://{bucket}/results", None
    feedbench.run("publish", result, *s3.output_flags()).expect(1)
    assert {request.target for request in proxy.log} == {f"{host}:443"}


def keep_folders(service, exchange):
    """In a hierarchical namespace, a folder is listed until it is deleted itself."""
    request = exchange.message
    answer = service.respond(request)
    inside = f"/{request.query.get('prefix', '')}"
    written = (earlier.path for earlier in service.requests("PUT", inside))
    names = (path.split(inside, 1)[1] for path in written)
    folders = {name.split("/")[0] for name in names if "/" in name}
    body = answer.body.decode().replace("<Blobs/>", "<Blobs></Blobs>")
    for name in (f"<Name>{inside[1:]}{folder}/</Name>" for folder in folders):
        if name not in body:
            body = body.replace("</Blobs>", f"<BlobPrefix>{name}</BlobPrefix></Blobs>")
    exchange.send(Response(answer.status, body.encode()))


def test_a_folder_in_a_hierarchical_namespace_can_be_used_again(feedbench, az):
    rule = az.intercept().inject(keep_folders, "GET", "delimiter=")
    for _ in range(2):
        feedbench.record(SMALL_DATAGEN, *az.data_flags())
        for _ in range(2):
            feedbench.record(checkpointing(1, 1, scale=1e-6), *az.data_flags())
        feedbench.record("clean", *az.data_flags())
        assert not az.objects()
    assert rule.fired
