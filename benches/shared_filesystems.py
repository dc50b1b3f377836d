"""RetinaNet beside floor.c on GlusterFS and NFS. `scripts/bench DIR shared` starts this.

usage: FEEDBENCH=PROGRAM [ROUNDS=7] shared_filesystems.py DIR
The servers keep their data under DIR. NFS runs in an emulated guest, where only a ratio has meaning.
"""

import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
sys.path.insert(0, str(Path(__file__).parents[1] / "tests/filesystems"))

from harness.account import Account
from harness.fuse import make_network
from harness.storage import start_storage

FLOOR = Path(__file__).with_name("peers") / "floor.c"
ROUNDS = int(os.environ.get("ROUNDS", "7"))
TARGET = 0.95
# These are whole batches, and take some seconds to read.
FILES = {"glusterfs": 4800, "nfs4.2": 1200}
READ_THREADS = 8
# The first is the default.
FILES_IN_FLIGHT = [64, 8, 1]
MIB = 1 << 20


class Readers:
    """The two readers of one dataset. Each returns its bytes a second."""

    def __init__(self, storage: Any, files: int) -> None:
        self.root = Account(storage, "root")
        self.files = files
        self.root.record(
            f"training datagen -m retinanet --data-dir DIR --params dataset.num_files_train={files}"
        )
        self.root.output(f"find {self.root.data}/retinanet/train -type f >list")

    def make_cold(self) -> None:
        """The server shares the client's kernel, so this empties the caches of both."""
        self.root.output("sync; echo 3 >/proc/sys/vm/drop_caches")

    def feedbench(self, in_flight: int) -> float:
        self.make_cold()
        run = self.root.record(
            "training run -m retinanet --data-dir DIR --params train.epochs=1 "
            f"train.computation_time=0 reader.files_in_flight={in_flight // READ_THREADS}"
        )
        assert run.metric("files_read") == self.files
        assert run.metric("requests_in_flight_max") == in_flight, run.warnings()
        return run.metric("read_bytes_per_second")

    def floor(self, in_flight: int) -> float:
        self.make_cold()
        files, size, seconds, _ = self.root.output(f"floor {in_flight} <list").split()
        assert int(files) == self.files
        return int(size) / float(seconds)

    def in_turns(self, in_flight: int) -> list[tuple[float, float]]:
        """The sides swap places every round, so that neither always follows the other."""
        rates = []
        for number in range(ROUNDS):
            if number % 2 == 0:
                ours = self.feedbench(in_flight)
                peer = self.floor(in_flight)
            else:
                peer = self.floor(in_flight)
                ours = self.feedbench(in_flight)
            rates.append((ours, peer))
        return rates


def describe(rates: list[tuple[float, float]]) -> str:
    """Returns the medians of both sides, and the median and range of the rounds' ratios."""
    ours, peer = (statistics.median(side) / MIB for side in zip(*rates, strict=True))
    ratios = [ours / peer for ours, peer in rates]
    ratio = statistics.median(ratios)
    return (
        f"  MiB/s          feedbench {ours:7.1f}   peer {peer:7.1f}   "
        f"ratio {ratio:.2f} ({min(ratios):.2f} to {max(ratios):.2f})   "
        f"target >= {TARGET}: {'met' if ratio >= TARGET else 'MISSED'}"
    )


def measure(name: str, folder: Path, programs: list[Path]) -> None:
    results = sys.stdout
    with contextlib.ExitStack() as cleanup:
        # The harness prints each command, and a failure carries its own output.
        cleanup.enter_context(contextlib.redirect_stdout(None))
        readers = Readers(start_storage(name, folder, programs, cleanup), FILES[name])
        for each in FILES_IN_FLIGHT:
            in_flight = each * READ_THREADS
            print(
                f"{FILES[name]} cold retinanet files on {name}, {in_flight} reads in flight, beside floor.c",
                describe(readers.in_turns(in_flight)),
                sep="\n",
                file=results,
                flush=True,
            )


def main(under: str) -> None:
    make_network()
    with tempfile.TemporaryDirectory(dir=under) as temporary:
        home = Path(temporary).resolve()
        # scripts/vm puts the guest's disk there.
        os.environ["TMPDIR"] = str(home)
        programs = [home / "feedbench", home / "floor"]
        shutil.copy(os.environ["FEEDBENCH"], programs[0])
        subprocess.run(["cc", "-O2", "-pthread", FLOOR, "-o", programs[1]], check=True)
        for name in FILES:
            (home / name).mkdir()
            measure(name, home / name, programs)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
