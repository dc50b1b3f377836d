"""Each cloud's usual ways to authenticate, against servers that check them."""

import json

import pytest
from harness.confidential import new_secret
from harness.folders import add_large_file, assert_published
from harness.keys import PKCS1, PKCS8
from mocks.token_services import (
    AwsInstanceMetadata,
    AwsSts,
    AzureAuthority,
    GoogleMetadata,
)


@pytest.fixture
def publish(feedbench, result):
    """Publishes with only these parameters."""

    def run(location, **parameters):
        location.parameters = parameters
        return feedbench.run("publish", result, *location.output_flags())

    return run


@pytest.fixture
def succeeds(publish, result):
    def check(location, **parameters):
        publish(location, **parameters).expect(0)
        assert_published(location, result)

    return check


def aws_keys(minio):
    return f"aws_access_key_id = {minio.key_id}\naws_secret_access_key = {minio.secret_key}\n"


def regions_signed(proxy):
    return {it.headers["Authorization"].split("/")[2] for it in proxy.log}


class TestAws:
    def test_the_environment_gives_keys_token_and_endpoint(
        self, feedbench, succeeds, s3, minio
    ):
        granted = minio.temporary_credentials()
        feedbench.env |= {
            "AWS_ACCESS_KEY_ID": granted["AccessKeyId"],
            "AWS_SECRET_ACCESS_KEY": granted["SecretAccessKey"],
            "AWS_SESSION_TOKEN": granted["SessionToken"],
            "AWS_ENDPOINT_URL": minio.url,
        }
        s3.endpoint = None
        succeeds(s3)

    def test_parameters_beat_the_environment(self, feedbench, succeeds, s3):
        for name in ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"]:
            feedbench.env[name] = new_secret("stale")
        succeeds(s3, **s3.parameters)

    def test_the_region_comes_from_the_parameter_or_else_the_uri(self, succeeds, s3):
        s3.uri = s3.uri.replace(s3.bucket, f"{s3.bucket}@eu-north-1")
        for region, given in [
            ("eu-north-1", {}),
            ("sa-east-1", {"aws_region": "sa-east-1"}),
        ]:
            proxy = s3.intercept()
            succeeds(s3, **s3.parameters, **given)
            assert regions_signed(proxy) == {region}

    @pytest.mark.parametrize("named_by", ["parameter", "environment"])
    def test_a_profile_gives_keys_region_and_endpoint(
        self, feedbench, succeeds, s3, minio, named_by
    ):
        proxy = s3.intercept()
        keys, config = feedbench.folder / "keys", feedbench.folder / "config"
        keys.write_text(
            f"[default]\naws_access_key_id = {new_secret('other')}\n"
            f"aws_secret_access_key = {new_secret('other')}\n\n[ci]\n{aws_keys(minio)}"
        )
        config.write_text(
            "[default]\nregion = us-west-1\n\n# A comment.\n"
            f"[profile ci]\nregion = eu-west-3\nendpoint_url = {proxy.url}\n"
        )
        feedbench.env["AWS_SHARED_CREDENTIALS_FILE"] = str(keys)
        feedbench.env["AWS_CONFIG_FILE"] = str(config)
        s3.endpoint = None
        if named_by == "parameter":
            succeeds(s3, aws_profile="ci")
        else:
            feedbench.env["AWS_PROFILE"] = "ci"
            succeeds(s3)
        assert regions_signed(proxy) == {"eu-west-3"}

    def test_the_default_profile_is_found_in_the_home(
        self, feedbench, succeeds, publish, s3, minio
    ):
        (feedbench.folder / ".aws").mkdir()
        (feedbench.folder / ".aws/credentials").write_text(
            f"[default]\n{aws_keys(minio)}"
        )
        publish(s3, aws_profile="misspelt").expect(2, "misspelt")
        succeeds(s3)

    def test_a_credential_process(self, feedbench, succeeds, s3, minio):
        granted, config = feedbench.folder / "granted.json", feedbench.folder / "config"
        granted.write_text(json.dumps({"Version": 1, **minio.temporary_credentials()}))
        config.write_text(f'[profile ci]\ncredential_process = cat "{granted}"\n')
        feedbench.env["AWS_CONFIG_FILE"] = str(config)
        succeeds(s3, aws_profile="ci")

    def test_web_identity(self, feedbench, succeeds, s3, minio, start):
        sts = start(AwsSts(minio.temporary_credentials()))
        feedbench.env |= sts.environment(feedbench.folder)
        succeeds(s3)
        assert len(sts.log) == 1

    def test_a_rejected_web_identity_is_not_shown(self, feedbench, publish, s3, start):
        sts = start(AwsSts({}))
        feedbench.env |= sts.environment(feedbench.folder)
        sts.identity_token = "another"
        assert publish(s3).code in (1, 2)
        assert sts.log and s3.objects() == {}

    def test_instance_metadata_unless_disabled(
        self, feedbench, succeeds, publish, s3, minio, start
    ):
        metadata = start(AwsInstanceMetadata(minio.temporary_credentials()))
        feedbench.env |= metadata.environment() | {"AWS_EC2_METADATA_DISABLED": "true"}
        publish(s3).expect(2, "credentials")
        assert metadata.log == []
        feedbench.env |= metadata.environment()
        succeeds(s3)

    def test_a_wrong_key_fails(self, publish, s3):
        wrong = s3.parameters | {"aws_secret_access_key": new_secret("wrong")}
        publish(s3, **wrong).expect(1, "403")
        assert s3.objects() == {}


class TestAzure:
    @pytest.mark.parametrize("given_by", ["parameter", "environment"])
    @pytest.mark.parametrize("kind", ["account_key", "connection_string", "sas_token"])
    def test_keys_and_tokens(self, feedbench, succeeds, az, kind, given_by):
        value = {
            "account_key": az.server.key,
            "connection_string": az.connection_string(),
            "sas_token": az.sas_token(),
        }[kind]
        if kind == "connection_string":
            az.endpoint = None
        if given_by == "parameter":
            succeeds(az, **{f"azure_{kind}": value})
        else:
            feedbench.env[f"AZURE_STORAGE_{kind.upper()}"] = value
            succeeds(az)

    def test_a_sas_token_may_start_with_a_question_mark(self, succeeds, az):
        succeeds(az, azure_sas_token=f"?{az.sas_token()}")

    def test_a_sas_token_that_only_reads_fails(self, publish, az):
        publish(az, azure_sas_token=az.sas_token("rl")).expect(1, "403")

    def test_workload_identity(self, feedbench, succeeds, az_with_oauth, start, tls):
        authority = start(AzureAuthority(), tls)
        feedbench.env |= authority.environment(feedbench.folder)
        feedbench.env["SSL_CERT_FILE"] = str(tls.authority)
        succeeds(az_with_oauth)


class TestGoogle:
    def test_a_key_file_named_by_the_environment(self, feedbench, succeeds, gs):
        feedbench.env["GOOGLE_APPLICATION_CREDENTIALS"] = gs.parameters[
            "gcp_credentials_path"
        ]
        succeeds(gs)

    def test_an_access_token(self, feedbench, succeeds, gs):
        feedbench.env["GCP_ACCESS_TOKEN"] = gs.mock.access_token
        succeeds(gs)

    def test_the_metadata_server(self, feedbench, succeeds, gs, start):
        feedbench.env |= start(GoogleMetadata(gs.mock.access_token)).environment()
        succeeds(gs)

    def test_a_strangers_key_fails(self, feedbench, publish, gs):
        gs.mock.write_key_file(feedbench.folder, owner="stranger")
        publish(gs, **gs.parameters).expect(1, "401")

    def test_a_missing_key_file_is_named(self, publish, gs):
        publish(gs, gcp_credentials_path="absent.json").expect(2, "absent.json")


class TestOci:
    @pytest.mark.parametrize("form", [PKCS1, PKCS8], ids=["pkcs1", "pkcs8"])
    def test_the_config_in_the_home(self, feedbench, succeeds, oci, form):
        oci.mock.identity.write_config(feedbench.folder / ".oci", form)
        succeeds(oci)

    def test_a_profile_inherits_from_default_and_overrides_it(
        self, succeeds, publish, oci
    ):
        config = oci.parameters
        publish(oci, **config, profile="STRANGER").expect(1, "401")
        publish(oci, **config, profile="MISSPELT").expect(2, "MISSPELT")
        succeeds(oci, **config, profile="TOKYO")

    def test_a_session_token(self, succeeds, result, oci):
        add_large_file(result)  # Only multipart uploads sign a body.
        succeeds(oci, **oci.parameters, auth="security_token", profile="SESSION")
        assert oci.mock.identity.principals_seen == {"security_token"}

    @pytest.mark.parametrize("auth", ["instance_principal", "instance_obo_user"])
    def test_an_instance(self, feedbench, succeeds, result, oci, start, auth):
        add_large_file(result)
        identity = start(oci.mock.identity)
        feedbench.env |= identity.instance_environment()
        delegation = {
            "security_token": identity.delegation_token,
            "region": "us-phoenix-1",
        }
        succeeds(oci, auth=auth, **delegation if auth == "instance_obo_user" else {})
        assert identity.principals_seen == {auth}
        assert len(identity.requests("POST", "/v1/x509")) == 1

    def test_an_unknown_mode_is_refused(self, publish, oci):
        publish(oci, **oci.parameters, auth="password").expect(2, "user_principal")
