"""How a command ended, and views of its record."""

import json
from dataclasses import dataclass

FAILED, REFUSED, INTERRUPTED = 1, 2, 130
KIB, MIB = 1 << 10, 1 << 20


@dataclass(repr=False)
class Outcome:
    code: int
    stdout: str
    stderr: str

    def expect(self, code, *phrases):
        """The phrases must be in feedbench's own errors."""
        assert self.code == code, self.stderr
        lines = self.stderr.splitlines()
        errors = "\n".join(line for line in lines if line.startswith("error: "))
        for phrase in phrases:
            assert str(phrase) in errors, self.stderr
        return self

    def record(self):
        return json.loads(self.expect(0).stdout)

    def text(self):
        return self.expect(0).stdout.strip()


def warnings(record):
    return {warning["code"] for warning in record["warnings"]}


def of_devices(record, field):
    return [device[field] for device in record["devices"]]


def settings(record, *names):
    """Of each point of a sweep."""
    points = record["points"]
    return [tuple(point["settings"][name] for name in names) for point in points]
