"""Runs the binary in a folder of its own, with an environment built from nothing."""

import contextlib
import os
import shlex
import signal

from support.outcome import Outcome
from support.program import Program

from .confidential import leaked_in


class CaselessOutcome(Outcome):
    def says(self, phrase):
        return phrase.lower() in self.stderr.lower()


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
        with contextlib.ExitStack() as cleanup:
            command = [os.environ["FEEDBENCH"], *arguments]
            program = Program(command, cleanup, cwd=self.folder, env=self.env)
            if interrupt_when:
                program.until(interrupt_when, "the moment to interrupt")
                program.process.send_signal(signal.SIGINT)
            outcome = CaselessOutcome(*program.ending())
        self._assert_no_secret_shows(outcome)
        return outcome

    def record(self, words, *arguments):
        return self.run(words, *arguments, "--json").record()

    def _assert_no_secret_shows(self, outcome):
        texts = {"stdout": outcome.stdout, "stderr": outcome.stderr}
        for name in ["result.json", "report.html"]:
            texts |= {path: path.read_text() for path in self.folder.rglob(name)}
        for place, text in texts.items():
            assert not leaked_in(text), f"a secret shows in {place}"


def warning_codes(record):
    return {warning["code"] for warning in record["warnings"]}
