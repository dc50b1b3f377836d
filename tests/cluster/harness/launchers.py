"""The two families of MPI, and the environment in which `mpirun` is one of them."""

import os
import shlex
import shutil
from pathlib import Path

FLAVOURS = ["openmpi", "mpich"]
LIBRARIES = {"openmpi": "libmpi.so.40", "mpich": "libmpich.so.12"}

# The hosts share a kernel, so the libraries would find a way around the network.
TCP_ONLY = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "tcp,self",
    "UCX_TLS": "tcp,self",
    "UCX_NET_DEVICES": "eth0",
}
AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


def make_mirror(folder, flavour, hosts, home):
    """Fills a folder for the PATH, and returns the environment of a user's shell."""
    programs = {
        "feedbench": os.environ["FEEDBENCH"],
        "mpirun": shutil.which(f"mpirun.{flavour}"),
        "ssh": Path(__file__).with_name("ssh"),
        # MPICH looks for its daemon beside the launcher.
        "hydra_pmi_proxy": shutil.which("hydra_pmi_proxy"),
    }
    for name, program in programs.items():
        (folder / name).symlink_to(program)
    for host in hosts:
        (folder / f"{host.name}.pid").write_text(str(host.pid))
    login = {"PATH": f"{folder}:{os.environ['PATH']}", "HOME": str(home), **TCP_ONLY}
    exports = [f"export {name}={shlex.quote(text)}\n" for name, text in login.items()]
    (folder / "login").write_text("".join(exports))
    return login | AS_ROOT
