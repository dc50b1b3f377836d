"""Runs a command beside the mounts of a FUSE filesystem. scripts/with-filesystem starts this."""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from harness.fuse import make_network, mount_all


def main(name, command):
    make_network()
    with contextlib.ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        mounts = mount_all(name, folder, cleanup)
        variables = {client.upper(): str(path) for client, path in mounts.items()}
        return subprocess.run(
            command, env=os.environ | variables, check=False
        ).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
