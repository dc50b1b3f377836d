"""How a command ended, and views of the output folder."""

import json
from dataclasses import dataclass
from pathlib import Path

from support import outcome

MIB = 1 << 20


@dataclass(repr=False)
class Outcome(outcome.Outcome):
    output: Path

    def json(self, name):
        return json.loads((self.output / name).read_text())

    def steps(self):
        return {step["name"]: step for step in self.json("task.state")["steps"]}

    def outcomes(self):
        return {name: step["outcome"] for name, step in self.steps().items()}

    def printed(self, step):
        commands = self.steps()[step]["commands"]
        return "".join((self.output / one["output"]).read_text() for one in commands)

    def results(self, step):
        return [
            self.json(f"{one}/result.json") for one in self.steps()[step]["results"]
        ]

    def report(self):
        return (self.output / "report.html").read_text()

    def places_of(self, text):
        """The files of the output that have it, and the terminal if that showed it."""
        files = contents(self.output) | {
            "the terminal": (self.stdout + self.stderr).encode()
        }
        return [name for name, data in files.items() if text.encode() in data]


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}
