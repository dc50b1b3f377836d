"""The Job that a BenchmarkJob becomes, beside the one that OME would make."""

import json

import pytest
from harness import ome
from harness.installation import IMAGE
from harness.namespace import UNDER_TEST, container, pod_spec, uid
from harness.variables import expand, resolve


def by(key, entries):
    return {entry[key]: entry for entry in entries}


def storage_arguments(job):
    words = container(job)["args"]
    return words[words.index("--upload-results") :]


def test_it_is_owned_labelled_and_not_tried_again(namespace):
    made = namespace.submit()
    job = namespace.wait_for("jobs", "bench")
    (owner,) = job["metadata"]["ownerReferences"]
    assert owner["uid"] == uid(made) and owner["controller"]
    assert job["metadata"]["labels"]["benchmark"] == "bench"
    assert job["metadata"]["annotations"]["logging-forward"] == "true"
    assert job["spec"]["backoffLimit"] == 0
    assert pod_spec(job)["restartPolicy"] == "Never"
    gpu = {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}
    assert pod_spec(job)["tolerations"] == [gpu]
    assert container(job)["image"] == IMAGE
    usual = {"cpu": "2", "memory": "2Gi"}
    assert container(job)["resources"] == {"limits": usual, "requests": usual}


@pytest.mark.parametrize("case", ome.UPLOADING, ids=ome.label)
def test_it_has_omes_arguments_but_for_credentials(namespace, case):
    job = namespace.job_for(outputLocation=ome.location(case))
    switch, *words = case["args"]
    given = dict(zip(words[::2], words[1::2], strict=True))
    hidden = {
        f"FEEDBENCH_PARAMETER_{key.upper()}": given.pop(flag)
        for key, flag in ome.CREDENTIALS.items()
        if flag in given
    }
    assert storage_arguments(job) == [switch, *(w for p in given.items() for w in p)]
    (pod,) = namespace.wait_for_pods("bench")
    assert resolve(pod, namespace.secret) == hidden
    assert "dummy" not in json.dumps([job, pod, namespace.status(), namespace.events()])


@pytest.mark.parametrize(
    ("uri", "path"), [("results/a/b/", "a/b/"), ("team-1:results/usr-1", "usr-1")]
)
def test_a_claim_is_mounted_as_in_ome(namespace, uri, path):
    job, name = (
        namespace.job_for(outputLocation={"storageUri": f"pvc://{uri}"}),
        "benchmark-output-storage",
    )
    volume = by("name", pod_spec(job)["volumes"])[name]
    assert volume["persistentVolumeClaim"] == {"claimName": "results"}
    mount = by("name", container(job)["volumeMounts"])[name]
    assert mount == {"name": name, "mountPath": f"/{path}", "subPath": path}
    assert container(job)["args"][-2:] == ["--experiment-base-dir", f"/{path}"]
    assert "--upload-results" not in container(job)["args"]


@pytest.mark.parametrize(
    ("uri", "parameter", "key"),
    [
        ("az://a/b", "azure_sas_token", "azure_sas_token"),
        ("oci://n/a/b/b/o/c", "security_token", "security_token"),
        ("github://a/b", "github_token", "renamed"),
    ],
)
def test_a_secret_ref_reaches_the_pod(namespace, uri, parameter, key):
    namespace.add_secret("writer", {key: "dummy-value"})
    source = {"name": "writer", "keys": {parameter: key} if key != parameter else {}}
    job = namespace.job_for(outputLocation={"storageUri": uri, "secretRef": source})
    (pod,) = namespace.wait_for_pods("bench")
    variable = f"FEEDBENCH_PARAMETER_{parameter.upper()}"
    assert resolve(pod, namespace.secret) == {variable: "dummy-value"}
    assert "dummy" not in json.dumps([job, pod])


def test_googles_key_is_mounted_as_a_file(namespace):
    output = {"storageUri": "gs://a", "secretRef": {"name": "writer"}}
    job = namespace.job_for(outputLocation=output)
    flag, path = storage_arguments(job)[-2:]
    assert flag == "--storage-gcp-credentials-path"
    folder, _, name = path.rpartition("/")
    mount = by("mountPath", container(job)["volumeMounts"])[folder]
    source = by("name", pod_spec(job)["volumes"])[mount["name"]]["secret"]
    assert source["secretName"] == "writer"
    assert source["items"] == [{"key": "key.json", "path": name}]


def test_an_option_cannot_name_a_variable(namespace):
    text = "$(FEEDBENCH_PARAMETER_GITHUB_TOKEN)"
    output = {"storageUri": f"github://a/b@{text}"}
    output["parameters"] = {"github_token": "dummy-token"}
    namespace.submit(outputLocation=output)
    (pod,) = namespace.wait_for_pods("bench")
    env = resolve(pod, namespace.secret)
    assert expand(text, env) == "dummy-token"
    assert expand(pod["spec"]["containers"][0]["args"][-1], env) == text


def test_options_become_flags(namespace):
    options = {"model": "unet3d", "numAccelerators": 2, "io_mode": "direct"}
    options["params"] = {"train.epochs": 2, "reader.batch_size": 1}
    job = namespace.job_for(workload={"command": "training run", "options": options})
    assert container(job)["args"][:2] == ["training", "run"]
    assert set(container(job)["args"]) >= {
        "--model=unet3d",
        "--num-accelerators=2",
        "--io-mode=direct",
        "--params=train.epochs=2",
        "--params=reader.batch_size=1",
    }


def test_pod_override_merges_as_in_ome(namespace):
    output = {"storageUri": "s3://a", "secretRef": {"name": "writer"}}
    plain = namespace.job_for("plain", outputLocation=output)
    mounts = by("name", container(plain)["volumeMounts"])
    data = mounts["benchmark-target"]
    term = {"matchExpressions": [{"key": "disk", "operator": "Exists"}]}
    required = {"nodeSelectorTerms": [term]}
    override = {
        "image": "registry.example.com/other:2",
        "tolerations": [{"key": "storage", "operator": "Exists"}],
        "envFrom": [{"configMapRef": {"name": "settings"}}],
        "affinity": {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}
        },
        "nodeSelector": {"zone": "a"},
        "resources": {"limits": {"memory": "8Gi"}},
        "env": [
            {"name": "FEEDBENCH_PARAMETER_AWS_ACCESS_KEY_ID", "value": "mine"},
            {"name": "MORE", "value": "1"},
        ],
        "volumes": [
            {"name": "benchmark-target", "emptyDir": {}},
            {"name": "more", "emptyDir": {}},
        ],
        "volumeMounts": [
            data | {"subPath": "a"},
            {"name": "more", "mountPath": "/more"},
        ],
    }
    job = namespace.job_for(outputLocation=output, podOverride=override)

    for field in ["image", "envFrom"]:
        assert container(job)[field] == override[field]
    for field in ["tolerations", "affinity", "nodeSelector"]:
        assert pod_spec(job)[field] == override[field]
    assert container(job)["resources"] == {
        "limits": {"cpu": "2", "memory": "8Gi"},
        "requests": {"cpu": "2", "memory": "2Gi"},
    }
    for part, field, key in [
        (container, "env", "name"),
        (container, "volumeMounts", "mountPath"),
        (pod_spec, "volumes", "name"),
    ]:
        merged = by(key, part(plain)[field]) | by(key, override[field])
        assert part(job)[field] == list(merged.values())


def test_the_service_account_is_the_pods(namespace):
    namespace.create("serviceaccounts", {"metadata": {"name": "benchmarks"}})
    namespace.submit(serviceAccountName="benchmarks")
    (pod,) = namespace.wait_for_pods("bench")
    assert pod["spec"]["serviceAccountName"] == "benchmarks"


def test_several_clients_get_a_node_each_and_a_private_key(namespace, kubelet):
    options = {"model": "llama3-8b"}
    namespace.submit(
        workload={"command": "checkpointing run", "options": options},
        target={"storageClass": {"name": "fast", "size": "1Ti"}},
        clients=4,
    )
    kubelet.prepare()
    job = namespace.wait_for("jobs", "bench")
    pods = namespace.wait_for_pods("bench", 4)
    assert job["spec"]["completionMode"] == "Indexed"
    apart = pod_spec(job)["affinity"]["podAntiAffinity"]
    (term,) = apart["requiredDuringSchedulingIgnoredDuringExecution"]
    assert term["topologyKey"] == "kubernetes.io/hostname"
    for pod in pods:
        labels = pod["metadata"]["labels"]
        assert term["labelSelector"]["matchLabels"].items() <= labels.items()
    (service,) = namespace.list("services")
    assert service["spec"]["clusterIP"] == "None"
    assert service["metadata"]["name"] == pod_spec(job)["subdomain"]
    assert "PRIVATE KEY" in "".join(resolve(pods[0], namespace.secret).values())
    assert "PRIVATE KEY" not in json.dumps([job, pods])
    claims = namespace.list("persistentvolumeclaims", labelSelector="benchmark=bench")
    assert [claim["spec"]["accessModes"] for claim in claims] == [["ReadWriteMany"]]

    namespace.kubectl("delete", "benchmarkjob", "bench")
    for plural in ["jobs", "pods", "services", "secrets"]:
        namespace.wait_until_gone(plural)
    assert namespace.get("persistentvolumeclaims", UNDER_TEST)
