"""Slurm on the three hosts. Its daemons end with them."""

import os

from support.waiting import wait_until

from .hosts import NAMES

# The hosts share /tmp, where their PMIx servers would collide without TmpFS.
CONFIGURATION = """\
ClusterName=test
SlurmctldHost=node1
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/%n
TmpFS={folder}/%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MailProg=/bin/true
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=node[1-3] CPUs=2
PartitionName=all Nodes=ALL Default=YES
"""


def start_slurm(cluster):
    folder = cluster.make_folder("slurm")
    (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder))
    # Under version 2, slurmd would ask the machine's systemd for a scope.
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    (folder / "munge.key").write_bytes(os.urandom(128))
    (folder / "munge.key").chmod(0o600)
    cluster.env["SLURM_CONF"] = str(folder / "slurm.conf")

    # munged objects to the permissions of a temporary folder.
    files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ["key", "pid", "seed"]]
    socket = folder / "munge.socket"
    cluster.start(f"munged --foreground --force --socket={socket} {' '.join(files)}")
    wait_until(socket.exists, "munged")
    cluster.start("slurmctld -D")
    for name in NAMES:
        (folder / name).mkdir()
        cluster.start("slurmd -D", name)
    wait_until(
        lambda: cluster.run("sinfo -h -o '%D %t'").stdout == "3 idle\n", "idle nodes"
    )
