"""How a command ended, and what it printed."""

import json
from dataclasses import dataclass

FAILED, REFUSED, INTERRUPTED = 1, 2, 130


@dataclass(repr=False)
class Outcome:
    code: int
    stdout: str
    stderr: str

    def expect(self, code, *phrases):
        assert self.code == code, f"exit code {self.code}, not {code}: {self.stderr}"
        return self._expect_phrases(phrases)

    def expect_failure(self, *phrases):
        """Accepts any exit code but 0, for a command whose launcher chooses the code."""
        assert self.code != 0, self.stderr
        return self._expect_phrases(phrases)

    def text(self):
        return self.expect(0).stdout.strip()

    def record(self):
        """Fails if anything but one record was printed."""
        return json.loads(self.expect(0).stdout)

    def says(self, phrase):
        """Decides where and how `expect` looks for a phrase."""
        return phrase in self.stderr

    def _expect_phrases(self, phrases):
        for phrase in phrases:
            assert self.says(str(phrase)), f"{phrase!r} is not in: {self.stderr}"
        return self


class StrictOutcome(Outcome):
    """Looks only in feedbench's errors, since progress and launchers name hosts and devices too."""

    def errors(self):
        lines = self.stderr.splitlines()
        return "\n".join(line for line in lines if line.startswith("error: "))

    def says(self, phrase):
        return phrase in self.errors()
