"""Runs the binary in a folder of its own, where it sees a stand-in for the host's CPU controls."""

import contextlib
import json
import os
import shlex
from pathlib import Path

from support.outcome import StrictOutcome
from support.program import Program

BRIEFLY = "--duration 0.2 --warm-up 0"
ENDLESSLY = "--duration 1h --warm-up 0"
# Sampling a target reads 1 MiB, and takes a small part of this.
BUSY_TICKS = 10


class Running(Program):
    def __init__(self, words, folder, env, cleanup):
        print("$ feedbench", words)
        command = [os.environ["FEEDBENCH"], *shlex.split(words)]
        super().__init__(command, cleanup, cwd=folder, env=env)

    def under_way(self):
        """Returns once an I/O thread has been at work for a while."""
        return self.until(self._is_busy, "an I/O thread")

    def _is_busy(self):
        for path in Path(f"/proc/{self.process.pid}/task").glob("*/stat"):
            # A thread may end at any time.
            with contextlib.suppress(OSError):
                fields = path.read_text().split()
                ticks = int(fields[13]) + int(fields[14])
                if fields[1] == "(io-0)" and ticks >= BUSY_TICKS:
                    return True
        return False

    def children(self):
        lists = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        return [int(pid) for path in lists for pid in path.read_text().split()]

    def end(self, signal):
        self.process.send_signal(signal)
        return self.wait()

    def wait(self):
        return StrictOutcome(*self.ending())


class Feedbench:
    def __init__(self, folder, cleanup):
        self.folder = folder
        self.cpu_sysfs = folder / "cpu"
        self._cleanup = cleanup
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "FEEDBENCH_CPU_SYSFS": str(self.cpu_sysfs),
            "FEEDBENCH_STATE_DIR": str(folder / "state"),
        }

    def start(self, words):
        return Running(words, self.folder, self.env, self._cleanup)

    def run(self, words):
        return self.start(words).wait()

    def record(self, words):
        return self.run(f"{words} --json").record()

    def saved_repetitions(self, run="*"):
        """The whole lines of points.jsonl."""
        paths = sorted(self.folder.glob(f"results/{run}/points.jsonl"))
        lines = [line for path in paths for line in path.read_text().split("\n")[:-1]]
        return [json.loads(line) for line in lines]
