"""Runs bash scripts as root, on this machine or in a guest, in one way."""

import itertools
import os
import subprocess
import time
from pathlib import Path

from support.program import Program

from .outcome import Outcome

VM = Path(__file__).resolve().parents[3] / "scripts/vm"
RUN_JOBS = Path(__file__).resolve().parents[1] / "guest/run-jobs.sh"
# This guards against hangs. A debug build takes over ten minutes for `quick` in a guest.
PATIENCE_SECONDS = 2400
GUEST_SECONDS = 8 * 3600


class Job:
    """A script under way, which writes `stdout`, `stderr` and lastly `code` in its folder."""

    def __init__(self, folder, check_shell):
        self._folder = folder
        self._check_shell = check_shell

    def _read(self, name):
        path = self._folder / name
        return path.read_text(errors="replace") if path.exists() else ""

    def has_ended(self):
        return self._read("code").endswith("\n")

    def wait(self):
        deadline = time.monotonic() + PATIENCE_SECONDS
        try:
            while not self.has_ended():
                self._check_shell()
                assert time.monotonic() < deadline, "gave up waiting for the command"
                time.sleep(0.02)
        finally:
            print(self._read("stderr"), end="")
        return Outcome(
            int(self._read("code")), self._read("stdout"), self._read("stderr")
        )


class Shell:
    def __init__(self, folder):
        self.folder = folder
        self._numbers = itertools.count()

    def start(self, script):
        job = self.folder / str(next(self._numbers))
        job.mkdir()
        # The guest must never see half a script.
        (job / "draft").write_text(script)
        (job / "draft").rename(job / "script")
        self._launch(job)
        return Job(job, self._check)

    def output(self, script):
        return self.start(script).wait().expect(0).stdout

    def _launch(self, job):
        pass

    def _check(self):
        pass


class LocalShell(Shell):
    def _launch(self, job):
        words = "{ bash -e script >stdout 2>stderr; echo $? >code; } &"
        subprocess.run(
            ["bash", "-c", words], cwd=job, stdin=subprocess.DEVNULL, check=True
        )


class GuestShell(Shell):
    """`use` is nfs or smb. The guest has `programs` on its PATH, and `cleanup` ends it."""

    def __init__(self, folder, use, programs, cleanup):
        super().__init__(folder)
        env = os.environ | {
            "VM_SHARE": str(folder),
            "VM_PROGRAMS": " ".join(map(str, programs)),
            # Two emulated processors wait for each other whenever this machine is busy.
            "VM_CPUS": "1",
            "VM_TIMEOUT": str(GUEST_SECONDS),
        }
        self._vm = Program([VM, use, RUN_JOBS], cleanup, env=env)
        cleanup.callback(self._stop)

    def _check(self):
        assert self._vm.process.poll() is None, self._vm.printed("stderr")

    def _stop(self):
        (self.folder / "stop").touch()
        try:
            self._vm.process.wait(30)
        except subprocess.TimeoutExpired:
            self._vm.process.terminate()
            self._vm.process.wait()
