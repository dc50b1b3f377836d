"""A filesystem that is being served, and the hosts that have mounted it."""

import os
import shlex
import shutil
from pathlib import Path

from . import fuse
from .shells import GuestShell, LocalShell

NFS = ["nfs3", "nfs4.2"]
ALL = [*NFS, "smb", *fuse.SERVERS]
WITH_ROOT_SQUASH = [*NFS, "smb", "glusterfs", "moosefs"]
# On the others, a lock is known only to the mount that it was taken through.
WITH_SHARED_LOCKS = [*NFS, "smb", "glusterfs", "moosefs"]

# Open MPI would open every plug-in that it has, which takes long in a guest, and would find a way
# around the network, since the hosts share a kernel.
MPI_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "tcp,self",
    "OMPI_MCA_osc": "pt2pt",
    "OMPI_MCA_coll": "basic,libnbc,self",
    "OMPI_MCA_plm": "rsh",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "HWLOC_PLUGINS_PATH": "/nonexistent",
}


class FuseStorage:
    """`mounts` has the paths of `first`, `second` and perhaps `squashed`. There is one host."""

    def __init__(self, name, folder, programs, cleanup):
        self.name = name
        for part in ["server", "jobs"]:
            (folder / part).mkdir()
        cleanup.callback(shutil.rmtree, folder / "server")
        self.mounts = fuse.mount_all(name, folder / "server", cleanup)
        self.shell = LocalShell(folder / "jobs")
        # An ordinary user may be unable to reach the programs where they were built.
        self._programs = Path("/mnt", name, "programs")
        self.scratch = Path("/mnt", name, "scratch")
        cleanup.callback(shutil.rmtree, self._programs)
        cleanup.callback(shutil.rmtree, self.scratch)
        self._programs.mkdir()
        self.scratch.mkdir()
        self.scratch.chmod(0o1777)
        for program in programs:
            shutil.copy(program, self._programs)

    def other_host(self):
        """The second mount stands in for one."""
        return "a"

    def start(self, command, host):
        path = shlex.quote(f"{self._programs}:{os.environ['PATH']}")
        return self.shell.start(f"export PATH={path}\nexec {command}")


class GuestStorage:
    """As FuseStorage, but hosts can be added, each with the same mounts."""

    def __init__(self, name, folder, programs, cleanup):
        self.name = name
        self.mounts = {
            client: Path("/mnt", client) for client in ["first", "second", "squashed"]
        }
        self.scratch = Path("/tmp")
        self.shell = GuestShell(
            folder, "smb" if name == "smb" else "nfs", programs, cleanup
        )
        self._hosts = set()
        profile = "".join(
            f"export {key}={value}\n" for key, value in MPI_SETTINGS.items()
        )
        self.shell.output(
            f"printf %s {shlex.quote(profile)} >/root/.profile\n"
            "ln -s /usr/bin/mpirun.openmpi /programs/mpirun"
        )
        self.add_hosts("a")

    def add_hosts(self, *hosts):
        for host in sorted(set(hosts) - self._hosts):
            self.shell.output(f"add-host {host}")
            self._hosts.add(host)
            for client, path in self.mounts.items():
                self.mount(host, "squashed" if client == "squashed" else "plain", path)

    def other_host(self):
        self.add_hosts("b")
        return "b"

    def mount(self, host, export, path, options=""):
        command = f"mount-export {self.name} {export} {path} {options}"
        self.start(command, host).wait().expect(0)

    def start(self, command, host):
        """The guest's ssh would start five programs on the way, which is slow to emulate."""
        return self.shell.start(
            f". /root/.profile; read -r pid </hosts/{host}\n"
            f"exec nsenter --target $pid --net --uts --mount --ipc {command}"
        )

    def on_server(self, path):
        """Returns where the server keeps that path. No client's cache stands before it."""
        _, _, client, *rest = path.parts
        return Path("/export", "squashed" if client == "squashed" else "plain", *rest)


def start_storage(name, folder, programs, cleanup):
    kind = FuseStorage if name in fuse.SERVERS else GuestStorage
    return kind(name, folder, programs, cleanup)
