"""The argument lists that OME's controller generates, in place of --output-location."""

from harness.back_ends import SERVICES, on
from harness.commands import NULL_RUN
from harness.folders import assert_published
from harness.locations import PREFIX


def ome_arguments(location):
    match location.uri.partition(":")[0]:
        case "s3":
            words = f"--storage-provider aws --storage-bucket {location.bucket}"
            words += f" --storage-prefix {PREFIX} --storage-aws-region eu-north-1"
            flag_start = "--storage-"
        case "az":
            words = f"--storage-provider azure --storage-bucket {location.bucket}"
            words += f" --storage-prefix {PREFIX} --storage-azure-account-name acct"
            flag_start = "--storage-"
        case "gs":
            words = (
                f"--storage-provider gcp --storage-bucket {location.mock.bucket.name}"
            )
            words += f" --storage-prefix {PREFIX} --storage-gcp-project-id project"
            flag_start = "--storage-"
        case "oci":
            words = (
                f"--namespace acmens --storage-bucket perf --storage-prefix {PREFIX}"
            )
            words += " --auth user_principal --profile TOKYO --region ap-tokyo-1"
            flag_start = "--"
        case "github":
            words = "--storage-provider github --github-owner acme --github-repo bench"
            words += f" --github-tag {location.tag}"
            flag_start = "--"
    arguments = ["--upload-results", *words.split()]
    for key, value in location.parameters.items():
        arguments += [flag_start + key.replace("_", "-"), value]
    return [*arguments, "--storage-endpoint", location.endpoint]


@on(*SERVICES)
def test_publish_takes_them(feedbench, result, location):
    feedbench.run("publish", result, *ome_arguments(location)).expect(0)
    assert_published(location, result)


@on(*SERVICES)
def test_a_run_takes_them(feedbench, location):
    feedbench.record(NULL_RUN, *ome_arguments(location))
    (folder,) = feedbench.results.iterdir()
    assert_published(location, folder)


def test_a_mounted_claim_gets_the_result(feedbench):
    mount = feedbench.folder / "claim"
    feedbench.run(NULL_RUN, "--experiment-base-dir", mount).expect(0)
    assert len(list(mount.glob("*/result.json"))) == 1
