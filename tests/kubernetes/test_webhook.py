"""What kubectl says to a BenchmarkJob that could not run, or that looks mistaken."""

import ssl

import pytest
from harness import ome
from harness.installation import WEBHOOK_PORT
from harness.namespace import benchmark


def output(uri, **more):
    return benchmark(outputLocation={"storageUri": uri, **more})


def workload(command="io run", clients=1, datagen=None, **options):
    own = {"command": command, "options": options}
    return benchmark(
        workload=own | ({"datagen": datagen} if datagen else {}), clients=clients
    )


def warnings(namespace, thing):
    lines = namespace.apply(thing).stderr.splitlines()
    assert all(line.startswith("Warning: ") for line in lines)
    return lines


@pytest.mark.parametrize("case", ome.REFUSED, ids=ome.label)
def test_a_bad_uri_gets_omes_message_on_create_and_update(namespace, case):
    bad = benchmark(outputLocation=ome.location(case))
    message = f"invalid storage: error parsing storage URI: {case['error']}"
    assert namespace.refusal(bad) == message
    assert not namespace.list("benchmarkjobs")
    good = namespace.submit()
    assert namespace.refusal(bad) == message
    assert namespace.get("benchmarkjobs", "bench")["spec"] == good["spec"]


def test_a_missing_uri_gets_omes_message(namespace):
    message = namespace.refusal(benchmark(outputLocation={}))
    assert message == "invalid storage: storageUri cannot be empty"


@pytest.mark.parametrize("path", ["usr", "var/lib", "./etc", ".", "tmp/a", "run"])
def test_a_sub_path_that_would_hide_the_image_is_refused(namespace, path):
    message = namespace.refusal(output(f"pvc://results/{path}"))
    assert message.startswith("invalid storage: ") and "hide" in message


BOTH = {"claim": {"name": "a"}, "storageClass": {"name": "b", "size": "1Gi"}}
REFUSED = {
    "command": (workload("trainig run"), "invalid workload", "training run"),
    "option": (workload(blok_size="4k"), "invalid workload", "--blok-size"),
    "value": (workload(queue_depth="many"), "invalid workload", "many"),
    "missing option": (workload("training run"), "invalid workload", "model"),
    "datagen": (
        workload("training run", model="unet3d", num_accelerators=1, datagen={"x": 1}),
        "invalid workload: datagen",
        "--x",
    ),
    "needless datagen": (workload(datagen={"seed": 1}), "invalid workload", "datagen"),
    "reserved option": (
        workload(results_dir="/a"),
        "invalid workload",
        "outputLocation",
    ),
    "clients": (workload("dataset load", clients=2), "invalid clients", "one host"),
    "no target": (benchmark(target={}), "invalid target", "one of"),
    "two targets": (benchmark(target=BOTH), "invalid target", "one of"),
    "target's sub-path": (
        benchmark(target={"claim": {"name": "a", "subPath": "../b"}}),
        "invalid target",
        "..",
    ),
    "target's bucket": (
        benchmark(target={"bucket": {"storageUri": "github://a/b"}}),
        "invalid target",
        "s3://",
    ),
    "absolute sub-path": (output("pvc://results//a"), "invalid storage", "/"),
    "key of a Secret": (
        output("s3://a", secretRef={"name": "a", "keys": {"aws_acces_key_id": "id"}}),
        "invalid storage",
        "aws_access_key_id",
    ),
    "folder": (benchmark(resultFolderName="../a"), "invalid", "../a"),
    "podOverride": (
        benchmark(podOverride={"env": [{"name": "A", "valeu": "b"}]}),
        "invalid podOverride",
        "valeu",
    ),
    "name": (benchmark("n" * 64), "invalid name", "63"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_could_not_run_is_refused(namespace, case):
    thing, field, hint = REFUSED[case]
    message = namespace.refusal(thing)
    assert message.startswith(field) and hint in message


def test_a_credential_in_an_endpoint_is_refused_and_not_repeated(namespace):
    thing = output("s3://a", endpoint="http://me:dummy-password@minio.minio.svc")
    message = namespace.refusal(thing)
    assert message.startswith("invalid storage") and "dummy-password" not in message


def test_a_good_one_gets_no_warning(namespace):
    thing = output("s3://a", parameters={"aws_region": "b"}, secretRef={"name": "c"})
    assert warnings(namespace, thing) == []


def test_an_unknown_parameter_gets_a_warning(namespace):
    (warning,) = warnings(namespace, output("s3://a", parameters={"AWS_REGION": "b"}))
    assert "AWS_REGION" in warning


def test_inline_credentials_get_a_warning(namespace):
    thing = output("github://a/b", parameters={"github_token": "dummy-token"})
    (warning,) = warnings(namespace, thing)
    assert "github_token" in warning and "secretRef" in warning
    assert "dummy-token" not in warning


def test_omes_other_fields_are_taken_with_a_warning(namespace):
    (warning,) = warnings(namespace, output("s3://a", key="b"))
    assert "key is ignored" in warning


@pytest.mark.parametrize("case", ome.UNWRITABLE, ids=ome.label)
def test_an_unwritable_scheme_gets_a_warning_and_stays_pending(namespace, case):
    (warning,) = warnings(namespace, output(case["uri"]))
    assert case["error"] in warning
    assert namespace.wait_for_reason("UnsupportedStorage")["state"] == "Pending"
    assert case["error"] in namespace.wait_for_event("UnsupportedStorage")["message"]
    assert not namespace.list("jobs")


def test_an_edit_that_comes_too_late_gets_a_warning(namespace):
    namespace.apply(benchmark())
    namespace.wait_for_reason("JobCreated")
    (warning,) = warnings(namespace, benchmark(resultFolderName="later"))
    assert "kubectl delete job bench" in warning


def test_a_new_certificate_is_served_without_a_restart(operator, namespace):
    def served():
        return ssl.get_server_certificate(("127.0.0.1", WEBHOOK_PORT)).split()

    certificate, key = operator.tls / "tls.crt", operator.tls / "tls.key"
    old, old_key = certificate.read_text(), key.read_text()
    assert served() == old.split()
    operator.apply()
    operator.mount_certificate()
    assert served() == certificate.read_text().split() != old.split()
    operator.wait_for_webhook()

    # Midway through a change, the two files do not fit each other.
    new = certificate.read_text()
    key.write_text(old_key)
    try:
        assert served() == new.split()
    finally:
        operator.mount_certificate()
