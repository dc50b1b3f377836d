"""How a command ended, and the record that it printed."""

import json
from dataclasses import dataclass

# Each of these says that the figures did not come from the storage.
ACCUSATIONS = {"page_cache", "memory_filesystem", "holes"}


class Record(dict):
    def metric(self, name):
        return self["metrics"][name]

    def metrics(self, *names):
        return tuple(self.metric(name) for name in names)

    def warnings(self):
        return {warning["code"]: warning["message"] for warning in self["warnings"]}

    def assert_honest(self):
        assert self["status"] == "completed", self["error"]
        assert not ACCUSATIONS & set(self.warnings()), (
            self.warnings(),
            self["evidence"],
        )
        return self


@dataclass(repr=False)
class Outcome:
    code: int
    stdout: str
    stderr: str

    def expect(self, code, *phrases):
        assert self.code == code, self.stderr
        for phrase in phrases:
            assert phrase in self.stderr
        return self

    def record(self):
        """No test here flatters the storage, so no record may say that it was."""
        return Record(json.loads(self.expect(0).stdout)).assert_honest()
