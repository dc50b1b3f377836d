"""A program under way, and what it has printed."""

import subprocess
import tempfile
from pathlib import Path

from .waiting import PATIENCE_SECONDS, wait_until


class Program:
    def __init__(self, command, cleanup, **how):
        """`cleanup` is an ExitStack that ends it, and `how` is for Popen."""
        # Files, since a pipe stays open for as long as any straying process lives.
        self._logs = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        with (
            open(self._logs / "stdout", "w") as stdout,
            open(self._logs / "stderr", "w") as stderr,
        ):
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, **how
            )
        cleanup.callback(self.process.wait)
        cleanup.callback(self.process.kill)

    def printed(self, stream):
        return (self._logs / stream).read_text(errors="replace")

    def until(self, condition, what):
        def holds():
            assert self.process.poll() is None, self.printed("stderr")
            return condition()

        wait_until(holds, what)
        return self

    def ending(self, patience=PATIENCE_SECONDS):
        """Waits for its exit code, standard output and standard error."""
        try:
            code = self.process.wait(patience)
        finally:
            print(self.printed("stderr"))
        return code, self.printed("stdout"), self.printed("stderr")
