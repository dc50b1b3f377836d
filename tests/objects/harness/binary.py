"""Runs the binary in a folder of its own, with an environment built from nothing."""

import json
import os
import shlex
import signal
import subprocess
import tempfile
from dataclasses import dataclass

from .confidential import leaked_in
from .waiting import PATIENCE_SECONDS, wait_until


@dataclass(repr=False)
class Outcome:
    code: int
    stdout: str
    stderr: str

    def expect(self, code, *phrases):
        assert self.code == code, self.stderr
        for phrase in phrases:
            assert phrase.lower() in self.stderr.lower(), self.stderr
        return self


class Feedbench:
    def __init__(self, folder):
        self.folder = folder
        self.results = folder / "results"
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def run(self, words, *arguments, interrupt_when=None):
        """Splits `words` but not `arguments`. Fails if any secret shows in the output."""
        arguments = [*shlex.split(words), *map(str, arguments)]
        print("$ feedbench", shlex.join(arguments))
        with (
            tempfile.TemporaryFile("w+") as stdout,
            tempfile.TemporaryFile("w+") as stderr,
        ):
            process = subprocess.Popen(
                [os.environ["FEEDBENCH"], *arguments],
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
            )
            try:
                if interrupt_when:
                    wait_until(interrupt_when, process)
                    process.send_signal(signal.SIGINT)
                process.wait(PATIENCE_SECONDS)
            finally:
                process.kill()
                process.wait()
                stdout.seek(0)
                stderr.seek(0)
                outcome = Outcome(process.returncode, stdout.read(), stderr.read())
                print(outcome.stderr)
        self._assert_no_secret_shows(outcome)
        return outcome

    def record(self, words, *arguments):
        return json.loads(self.run(words, *arguments, "--json").expect(0).stdout)

    def _assert_no_secret_shows(self, outcome):
        texts = {"stdout": outcome.stdout, "stderr": outcome.stderr}
        for name in ["result.json", "report.html"]:
            texts |= {path: path.read_text() for path in self.folder.rglob(name)}
        for place, text in texts.items():
            assert not leaked_in(text), f"a secret shows in {place}"


def warning_codes(record):
    return {warning["code"] for warning in record["warnings"]}
