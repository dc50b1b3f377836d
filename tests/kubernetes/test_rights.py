"""Who may do what, and that the API server takes all that the project ships."""

import json
import shutil

import pytest
import yaml
from harness import PROJECT
from harness.installation import USER, manifests, of_kind
from harness.namespace import benchmark
from support.waiting import wait_until

EXAMPLES = sorted((PROJECT / "docs/examples/kubernetes").iterdir())


def may(namespace, user, words):
    answer = namespace.kubectl(
        "auth", "can-i", f"--as={user}", *words.split(), check=False
    )
    return {"yes": True, "no": False}[answer.stdout.strip()]


def test_edit_may_apply_one_and_view_may_not_read_it(namespace):
    for role in ["edit", "view"]:
        words = f"create rolebinding {role} --clusterrole={role} --user={role}"
        namespace.kubectl(*words.split())
    for role, words in [("edit", "create benchmarkjobs"), ("view", "get jobs")]:
        wait_until(lambda r=role, w=words: may(namespace, r, w), f"the role {role}")
    output = {"storageUri": "github://a/b", "parameters": {"github_token": "dummy"}}
    thing = json.dumps(benchmark(outputLocation=output))
    namespace.kubectl("--as=edit", "apply", "--filename=-", stdin=thing)
    namespace.wait_for_pods("bench")
    assert not may(namespace, "edit", "update benchmarkjobs --subresource=status")
    for words in ["get benchmarkjobs", "get benchmarkjob bench"]:
        answer = namespace.kubectl("--as=view", *words.split(), check=False)
        assert "Forbidden" in answer.stderr
    seen = namespace.kubectl("--as=view", "get", "jobs,pods,events", "--output=json")
    assert "--github-repo" in seen.stdout and "dummy" not in seen.stdout


def test_the_operator_has_no_more_rights_than_it_needs(namespace):
    assert may(namespace, USER, "create jobs")
    for words in [
        "get secrets",
        "list secrets",
        "watch secrets",
        "update secrets",
        "create pods",
        "delete persistentvolumeclaims",
        "update benchmarkjobs",
        "update leases/feedbench-operator",
    ]:
        assert not may(namespace, USER, words), words


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_gets_restricted_pods_without_a_warning(namespace, kubelet, path):
    namespace.create("serviceaccounts", {"metadata": {"name": "benchmarks"}})
    assert namespace.kubectl("apply", "--filename", path).stderr == ""
    example = yaml.safe_load(path.read_text())
    count = example["spec"].get("clients", 1)
    if "storageClass" in example["spec"]["target"]:
        kubelet.prepare(example["metadata"]["name"])
    assert namespace.wait_for_pods(example["metadata"]["name"], count)


def test_the_namespaces_of_these_tests_do_refuse_other_pods(namespace):
    answer = namespace.kubectl("run", "plain", "--image=other", check=False)
    assert 'violates PodSecurity "restricted' in answer.stderr


def test_the_docs_profile_for_io_uring_is_restricted_too(namespace):
    text = (PROJECT / "docs/kubernetes.md").read_text()
    (block,) = [part for part in text.split("```") if "localhostProfile" in part]
    namespace.submit(**yaml.safe_load(block.removeprefix("yaml")))
    (pod,) = namespace.wait_for_pods("bench")
    assert pod["spec"]["securityContext"]["seccompProfile"]["type"] == "Localhost"


def test_the_operators_own_pod_is_restricted(namespace):
    template = of_kind(manifests(), "Deployment")["spec"]["template"]
    account = template["spec"]["serviceAccountName"]
    namespace.create("serviceaccounts", {"metadata": {"name": account}})
    pod = namespace.create("pods", template | {"metadata": {"name": "operator"}})
    assert pod["status"]["phase"] == "Pending"


def test_the_kustomization_is_accepted_and_takes_an_image(plane, operator, tmp_path):
    shutil.copytree(PROJECT / "deploy", tmp_path, dirs_exist_ok=True)
    image = {"name": "feedbench", "newName": "registry.example.com/feedbench"}
    with (tmp_path / "kustomization.yaml").open("a") as file:
        yaml.safe_dump({"images": [image | {"newTag": "1"}]}, file)
    built = list(yaml.safe_load_all(plane.kubectl("kustomize", tmp_path).stdout))
    printed = list(yaml.safe_load_all(manifests("--cert-manager")))
    assert len(built) == len(printed) and all(one in printed for one in built)
    # This cluster has no cert-manager.
    known = [one for one in built if "cert-manager.io" not in one["apiVersion"]]
    words = ["apply", "--dry-run=server", "--filename=-"]
    answer = plane.kubectl(*words, stdin=yaml.safe_dump_all(known))
    assert len(answer.stdout.splitlines()) == len(known) == len(built) - 2
