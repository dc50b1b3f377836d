"""Secrets where they are most likely to slip out.

The harness searches the output, records and reports of every command for them.
"""

import pytest
from harness.commands import NULL_RUN, SMALL_DATAGEN
from harness.confidential import new_secret
from mocks import faults


def echoing(*secrets):
    """A refusal that repeats the request's credentials, as S3 does with a key's id."""

    def fault(service, exchange):
        request = exchange.message
        echo = [request.target, request.headers.get("Authorization", ""), *secrets]
        faults.refuse(403, "AccessDenied", " ".join(echo))(service, exchange)

    return fault


@pytest.fixture(
    params=["s3", "s3 environment", "az key", "az sas", "gs token", "oci", "github"]
)
def echoing_location(request, feedbench):
    location = request.getfixturevalue(request.param.split()[0])
    secrets = list(location.parameters.values())
    match request.param:
        case "s3 environment":
            location.use_environment(feedbench.env)
        case "az sas":
            location.parameters, secrets = {"azure_sas_token": location.sas_token()}, []
        case "gs token":
            location.parameters, secrets = {}, []
            feedbench.env["GCP_ACCESS_TOKEN"] = location.mock.access_token
        case "oci":
            location.parameters |= {"auth": "security_token", "profile": "SESSION"}
    rule = location.intercept().inject(echoing(*secrets))
    yield location
    assert rule.fired


def test_a_secret_that_the_server_echoes_is_hidden(feedbench, result, echoing_location):
    flags = echoing_location.output_flags()
    feedbench.run("publish --json", result, *flags).expect(1)
    feedbench.run(NULL_RUN, *flags).expect(2)


def test_the_record_of_a_run_that_a_bucket_refused_hides_them(feedbench, s3):
    rule = s3.intercept().inject(echoing(*s3.parameters.values()), "PUT", "img_")
    feedbench.run(SMALL_DATAGEN, *s3.data_flags()).expect(1)
    assert rule.fired and list(feedbench.results.glob("*/result.json"))


@pytest.mark.parametrize(
    "form",
    [
        "--parameter aws_access_key_id={id} --parameter aws_secret_access_key={key}",
        "--parameter=aws_access_key_id={id} --parameter=aws_secret_access_key={key}",
        "--storage-aws-access-key-id {id} --storage-aws-secret-access-key {key}",
        "--storage-aws-access-key-id={id} --storage-aws-secret-access-key={key}",
    ],
    ids=["parameter", "parameter=", "flag", "flag="],
)
def test_the_recorded_command_line_keeps_all_but_the_secrets(
    feedbench, s3, minio, form
):
    place = f"--output-location {s3.uri}"
    if form.startswith("--storage"):
        place = f"--upload-results --storage-provider aws --storage-bucket {s3.bucket}"
    access = form.format(id=minio.key_id, key=minio.secret_key)
    record = feedbench.record(
        f"{NULL_RUN} {place} {access} --storage-endpoint {minio.url}"
    )
    recorded = " ".join(record["command_line"])
    assert place in recorded and recorded.count("REDACTED") == 2


def test_a_mistyped_parameter_does_not_show_its_value(feedbench, s3):
    s3.parameters["AWS_Secret_Access_Key"] = new_secret("mistyped")
    outcome = feedbench.run(NULL_RUN, *s3.output_flags())
    outcome.expect(0, "AWS_Secret_Access_Key")


def test_a_broken_connection_string_is_not_quoted(feedbench, result, az):
    az.parameters = {"azure_connection_string": f"AccountName=acct;{new_secret('key')}"}
    feedbench.run("publish", result, *az.output_flags()).expect(2, "connection")
    assert az.objects() == {}
