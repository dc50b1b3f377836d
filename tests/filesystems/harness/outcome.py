"""How a command ended, and the record that it printed."""

from support import outcome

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


class Outcome(outcome.Outcome):
    def record(self):
        """No test here flatters the storage, so no record may say that it was."""
        return Record(super().record()).assert_honest()
