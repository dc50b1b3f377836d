"""A shell command on a host, and what it printed."""

import subprocess
import tempfile
from pathlib import Path

from support.outcome import StrictOutcome
from support.waiting import PATIENCE_SECONDS


class Command:
    def __init__(self, host, script, folder, env):
        print(f"{host.name}$ {script}")
        # Files, since a pipe stays open for as long as any straying process lives.
        self._logs = Path(tempfile.mkdtemp(prefix="output-", dir=folder.parent))
        with (
            open(self._logs / "stdout", "w") as stdout,
            open(self._logs / "stderr", "w") as stderr,
        ):
            self.process = subprocess.Popen(
                [*host.entered(folder), "bash", "-ec", script],
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )

    def printed(self, stream):
        return (self._logs / stream).read_text(errors="replace")

    def wait(self):
        try:
            code = self.process.wait(PATIENCE_SECONDS)
        finally:
            print(self.printed("stderr"))
        return StrictOutcome(code, self.printed("stdout"), self.printed("stderr"))
