"""What OME's own code made of each URI."""

import json

from . import PROJECT

_LINES = (PROJECT / "crates/plan/src/uri/cases.jsonl").read_text().splitlines()
_CASES = [json.loads(line) for line in _LINES]
REFUSED = [case for case in _CASES if not case["admitted"]]
UNWRITABLE = [case for case in _CASES if case["admitted"] and case["error"]]
UPLOADING = [case for case in _CASES if "--upload-results" in (case["args"] or [])]

# By OME's manual, the parameters that hold credentials, and their flags.
CREDENTIALS = {
    "security_token": "--security-token",
    "aws_access_key_id": "--storage-aws-access-key-id",
    "aws_secret_access_key": "--storage-aws-secret-access-key",
    "azure_account_key": "--storage-azure-account-key",
    "azure_connection_string": "--storage-azure-connection-string",
    "azure_sas_token": "--storage-azure-sas-token",
    "github_token": "--github-token",
}


def location(case):
    return {"storageUri": case["uri"], "parameters": case["parameters"]}


def label(case):
    return case["uri"][:40]
