"""Servers of FUSE filesystems and their clients, in this process's own network and mounts.

Every setting is the program's default, except for addresses, folders, `allow_other` and
whatever keeps a server from calling home or from refusing a disk that is mostly full.
"""

import contextlib
import os
import shlex
import socket
import subprocess
import urllib.request
from pathlib import Path

from support.namespaces import is_isolated
from support.program import Program
from support.waiting import wait_until

# GlusterFS and MooseFS refuse addresses in 127.0.0.0/8. These lie on the loopback too.
SERVER = "192.0.2.254"
SQUASHED_CLIENT = "192.0.2.253"
KEY_ID, SECRET_KEY = "AKIADUMMYKEYID012345", "dummy-secret-key"


def run(words):
    ended = subprocess.run(
        shlex.split(words), capture_output=True, text=True, check=False
    )
    assert ended.returncode == 0, f"{words}: {ended.stdout}{ended.stderr}"
    return ended.stdout


def succeeds(words):
    return (
        subprocess.run(shlex.split(words), capture_output=True, check=False).returncode
        == 0
    )


def make_network():
    """Changes this process's network and mounts, so they must be its own."""
    assert is_isolated(), "this needs namespaces of its own"
    run("ip link set lo up")
    for address in [SERVER, SQUASHED_CLIENT]:
        run(f"ip address add {address}/32 dev lo")
    for folder in ["/mnt", "/run"]:
        run(f"mount -t tmpfs -o mode=755 private {folder}")


def _is_listening(port):
    with socket.socket() as client:
        return client.connect_ex((SERVER, port)) == 0


def _answers(url):
    # A proxy from the environment could not be reached from this network.
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.suppress(OSError), opener.open(url, timeout=5):
        return True
    return False


class Server:
    """`cleanup` is an ExitStack that ends the server and its mounts."""

    has_root_squash = False

    def __init__(self, folder, cleanup):
        self.folder = folder
        self.cleanup = cleanup
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder)}
        self.serve()

    def serve(self):
        raise NotImplementedError

    def client(self, target, squashed):
        """Returns the command of a client that stays in the foreground."""
        raise NotImplementedError

    def start(self, words):
        return Program(shlex.split(words), self.cleanup, cwd=self.folder, env=self.env)

    def make_folder(self, name):
        (self.folder / name).mkdir()
        return self.folder / name

    def mount(self, target, squashed=False):
        """Each mount has a client process, and so caches, of its own."""
        target.mkdir(parents=True)
        self.cleanup.callback(target.rmdir)
        client = self.start(self.client(target, squashed))
        self.cleanup.callback(succeeds, f"umount --lazy {target}")
        client.until(target.is_mount, f"the mount of {target}")
        if not squashed:
            with contextlib.suppress(OSError):
                target.chmod(0o1777)


class GlusterFs(Server):
    """Root squash is a setting of a volume, so a second volume has it."""

    has_root_squash = True

    def serve(self):
        for name in ["lib/glusterd", "log/glusterfs"]:
            private = self.make_folder(name.replace("/", "-"))
            Path("/var", name).mkdir(exist_ok=True)
            run(f"mount --bind {private} /var/{name}")
            self.cleanup.callback(succeeds, f"umount --lazy /var/{name}")
        self.start("glusterd --no-daemon").until(
            lambda: _is_listening(24007) and succeeds("gluster volume list"), "glusterd"
        )
        self._volumes = set()

    def _make_volume(self, name):
        brick = self.make_folder(name)
        gluster = "gluster --mode=script volume"
        run(f"{gluster} create {name} {SERVER}:{brick} force")
        brick.chmod(0o1777)
        if name == "squashed":
            run(f"{gluster} set {name} server.root-squash on")
        run(f"{gluster} start {name}")
        # The brick's process is not a child of ours.
        self.cleanup.callback(succeeds, f"{gluster} stop {name} force")
        self._volumes.add(name)

    def client(self, target, squashed):
        volume = "squashed" if squashed else "plain"
        if volume not in self._volumes:
            self._make_volume(volume)
        return f"glusterfs --no-daemon --volfile-server={SERVER} --volfile-id={volume} {target}"


class MooseFs(Server):
    """Root squash is a setting of an export, which the client's address selects."""

    has_root_squash = True

    def serve(self):
        master = self.make_folder("master")
        (master / "metadata.mfs").write_text("MFSM NEW")
        self._write(
            "exports",
            f"{SQUASHED_CLIENT} / rw,maproot=65534:65534",
            f"{SERVER} / rw,maproot=0:0",
        )
        self._write("disks", str(self.make_folder("chunks")))
        as_root = ["WORKING_USER = root", "WORKING_GROUP = root", "NICE_LEVEL = 0"]
        self._write(
            "master",
            *as_root,
            f"DATA_PATH = {master}",
            f"EXPORTS_FILENAME = {self.folder}/exports.cfg",
        )
        self._write(
            "chunkserver",
            *as_root,
            f"DATA_PATH = {self.make_folder('chunkserver')}",
            f"HDD_CONF_FILENAME = {self.folder}/disks.cfg",
            f"MASTER_HOST = {SERVER}",
        )
        self.start("mfsmaster -f -c master.cfg").until(
            lambda: _is_listening(9421), "mfsmaster"
        )
        self.start("mfschunkserver -f -c chunkserver.cfg").until(
            lambda: _is_listening(9422), "mfschunkserver"
        )

    def _write(self, name, *lines):
        (self.folder / f"{name}.cfg").write_text("\n".join(lines) + "\n")

    def client(self, target, squashed):
        address = SQUASHED_CLIENT if squashed else SERVER
        return f"mfsmount {target} -f -H {SERVER} -B {address} -o allow_other,mfsnice=0"

    def mount(self, target, squashed=False):
        super().mount(target, squashed)
        wait_until(lambda: os.statvfs(target).f_bavail, "the chunk server's space")


class OnMinio(Server):
    port = None

    def serve(self):
        self.url = f"http://{SERVER}:{self.port}"
        (self.make_folder("objects") / "bucket").mkdir()
        self.env |= {
            "MINIO_ROOT_USER": KEY_ID,
            "MINIO_ROOT_PASSWORD": SECRET_KEY,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        }
        self.start(f"minio server objects --address {SERVER}:{self.port}").until(
            lambda: _answers(f"{self.url}/minio/health/cluster"), "MinIO"
        )


class S3fs(OnMinio):
    port = 9000

    def client(self, target, squashed):
        options = (
            f"url={self.url},use_path_request_style,allow_other,tmpdir={self.folder}"
        )
        return f"s3fs bucket {target} -f -o {options}"


class Rclone(OnMinio):
    """By default it has no cache of files, so it writes each one once and in order."""

    port = 9001

    def client(self, target, squashed):
        return (
            f"rclone mount :s3:bucket {target} --allow-other "
            f"--s3-provider Minio --s3-env-auth --s3-endpoint {self.url}"
        )


class SeaweedFs(Server):
    def serve(self):
        self.start(
            f"weed server -filer -ip={SERVER} -dir={self.make_folder('volumes')} "
            "-master.telemetry=false -master.volumeSizeLimitMB=1024 -volume.max=32"
        ).until(
            lambda: (
                _answers(f"http://{SERVER}:8888/")
                and _answers(f"http://{SERVER}:9333/dir/assign")
            ),
            "SeaweedFS",
        )

    def client(self, target, squashed):
        cache = self.make_folder(f"cache-{target.name}")
        return f"weed mount -filer={SERVER}:8888 -dir={target} -cacheDir={cache}"


SERVERS = {
    "glusterfs": GlusterFs,
    "moosefs": MooseFs,
    "s3fs": S3fs,
    "rclone": Rclone,
    "seaweedfs": SeaweedFs,
}


def mount_all(name, folder, cleanup):
    """Returns the mount points `first`, `second` and, where there is root squash, `squashed`."""
    server = SERVERS[name](folder, cleanup)
    clients = ["first", "second"] + ["squashed"] * server.has_root_squash
    mounts = {client: Path("/mnt", name, client) for client in clients}
    for client, target in mounts.items():
        server.mount(target, squashed=client == "squashed")
    return mounts
