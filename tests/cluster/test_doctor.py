"""`doctor --hosts`, and `--hosts` on hosts that have only ssh and a Python environment."""

import json
import os
import shutil
from pathlib import Path

import pytest
from harness.cluster import SHARED
from harness.hosts import ALL, NAMES
from harness.records import names
from harness.workloads import null_training


def findings(outcome, host):
    diagnoses = json.loads(outcome.stdout)["diagnoses"]
    return " ".join(
        f"{it['health']}: {it['finding']}" for it in diagnoses if it["subject"] == host
    )


def test_doctor_names_what_each_host_lacks(mpich):
    doctor = f"feedbench doctor {SHARED} --json --hosts"
    sound = mpich.run(f"{doctor} {ALL}").expect(0)
    for name in NAMES:
        assert findings(sound, name)
        assert "does not show" not in findings(sound, name)

    mpich.give_own_disk("node2")
    mpich.run(f"{doctor} {ALL} --storage-scope local").expect(0)
    mpich.run(f"{doctor} node1 --mpi-bin absent").expect(1, "1 check failed")
    older = mpich.folder / "older"
    older.write_text("""#!/bin/sh\necho '{"version": "0.0.1", "diagnoses": []}'\n""")
    older.chmod(0o755)
    mpich.hosts["node3"].mount(older, os.environ["FEEDBENCH"])
    faulty = mpich.run(f"{doctor} {ALL},node9").expect(1, "3 checks failed")
    assert findings(faulty, "node1") == findings(sound, "node1")
    assert "unusable: the folder does not show" in findings(faulty, "node2")
    assert "unusable: it has feedbench 0.0.1" in findings(faulty, "node3")
    assert "unusable: ssh failed: ssh: Could not resolve" in findings(faulty, "node9")
    assert not list(mpich.shared.iterdir())


def test_doctor_reports_a_missing_mount_and_a_low_limit(mpich):
    (mpich.shared / "data").mkdir()
    mpich.give_own_disk("node2")
    with open(mpich.mirror / "login", "a") as login:
        login.write("ulimit -n 500\n")
    outcome = mpich.run(f"feedbench doctor {SHARED}/data --json --hosts {ALL}").expect(
        1
    )
    assert "unusable: folder:" in findings(outcome, "node2")
    assert "limited: open files: up to 500" in findings(outcome, "node3")


@pytest.mark.parametrize("wheel", ["MPICH_WHEEL", "OPENMPI_WHEEL"])
def test_the_mpi_of_feedbenchs_own_environment_is_found(mpich, cleanup, wheel):
    # FEEDBENCH_ENVIRONMENT names one into which pip has installed feedbench's own wheel.
    installed = os.environ.get("FEEDBENCH_ENVIRONMENT")
    environment = Path(installed or os.environ[wheel])
    program = environment / "bin/feedbench"
    if not installed:
        shutil.copy(os.environ["FEEDBENCH"], program)
        cleanup.callback(program.unlink)
    for host in mpich.hosts.values():
        host.hide_system_mpi()
    (mpich.mirror / "mpirun").unlink()
    record = mpich.run(f"{program} {null_training()} --hosts {ALL} --json").record()
    assert names(record) == NAMES
