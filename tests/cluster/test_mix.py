"""A mix's members run at once in each host's process, each with its own channel to the others."""

import json

from harness.cluster import mpirun
from harness.hosts import NAMES
from harness.records import names, shares


def training(files, step, epochs):
    return (
        "training run -m retinanet --data-dir null:// --num-accelerators 3 -p "
        f"dataset.num_files_train={files} train.computation_time={step} train.epochs={epochs}"
    )


def mix(folder, **commands):
    members = [{"name": name, "command": line} for name, line in commands.items()]
    (folder / "mix.yaml").write_text(json.dumps(members))
    return mpirun(f"feedbench mix {folder}/mix.yaml --json")


def test_two_members_keep_their_own_steps_and_totals(either, tmp_path):
    # A step takes 24 files on each of three accelerators.
    commands = {
        "short": training(72 * 40, "10ms", 3),
        "long": training(72 * 14, "50ms", 2),
    }
    record = either.run(mix(tmp_path, **commands)).record()
    for member, files in zip(record["members"], [72 * 40 * 3, 72 * 14 * 2]):
        for run in [member["alone"], member["together"]]:
            assert run["status"] == "completed"
            assert names(run) == NAMES
            assert run["metrics"]["files_read"] == files
            assert shares(run, "files") == [files / 3] * 3
    assert record["metrics"]["least_kept_percent"] > 0


def test_a_member_that_fails_on_one_host_ends_the_mix_on_all(openmpi, tmp_path):
    openmpi.give_own_disk("node3")
    failing = "checkpointing run -m llama3-8b --data-dir /mnt/shared --scale 1e-4 --io-timeout 2"
    outcome = openmpi.run(mix(tmp_path, sound=training(720, "2ms", 1), saves=failing))
    outcome.expect_failure("node3", "does not show what rank 0 wrote")
    sound, saves = json.loads(outcome.stdout)["members"]
    assert [sound["alone"]["status"], saves["alone"]["status"]] == [
        "completed",
        "failed",
    ]
