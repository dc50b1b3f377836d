"""A shell command on a host, and what it printed."""

import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from support.waiting import PATIENCE_SECONDS


@dataclass(repr=False)
class Outcome:
    code: int
    stdout: str
    stderr: str

    def expect(self, code, *phrases):
        assert self.code == code, self.stderr
        return self._says(phrases)

    def expect_failure(self, *phrases):
        """For an end whose code the launcher chooses."""
        assert self.code != 0, self.stderr
        return self._says(phrases)

    def record(self):
        """Fails too if a second host printed anything."""
        return json.loads(self.expect(0).stdout)

    def errors(self):
        """feedbench's own errors: launchers name hosts too, and so does progress."""
        lines = self.stderr.splitlines()
        return "\n".join(line for line in lines if line.startswith("error: "))

    def _says(self, phrases):
        for phrase in phrases:
            assert phrase in self.errors(), self.stderr
        return self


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
        return Outcome(code, self.printed("stdout"), self.printed("stderr"))
