"""What a test works with: someone's shell on a client, and a new folder on the filesystem."""

import itertools
import shlex

from support.waiting import wait_until

from .workloads import INPUTS

USER_ID = 1000
NOBODY_ID = 65534
_numbers = itertools.count()


class Account:
    """`role` is root, user, or squashed for root under root squash.

    An ordinary user works under root squash where the filesystem has it.
    """

    def __init__(self, storage, role):
        self.storage = storage
        self.role = role
        is_squashed = role != "root" and "squashed" in storage.mounts
        name = f"test{next(_numbers)}"
        self.data = storage.mounts["squashed" if is_squashed else "first"] / name
        self.work = storage.scratch / name
        self._as_user = (
            f"setpriv --reuid {USER_ID} --regid {USER_ID} --clear-groups"
            if role == "user"
            else ""
        )
        script = f"mkdir {self.work} {self.data}; cd {self.work}"
        for file, text in INPUTS.items():
            script += f"; printf %s {shlex.quote(text)} >{file}"
        self._start(script, "a").wait().expect(0)

    def _start(self, script, host):
        return self.storage.start(f"{self._as_user} sh -ec {shlex.quote(script)}", host)

    def start(self, script, host="a"):
        print(f"{self.role}@{host}$ {script}")
        return self._start(f"cd {self.work}; {script}", host)

    def output(self, script, host="a"):
        return self.start(script, host).wait().expect(0).stdout

    def _command(self, words):
        return "exec feedbench " + words.replace("DIR", str(self.data))

    def run(self, words, host="a"):
        """Runs feedbench. DIR in `words` stands for the test's folder."""
        return self.start(self._command(words), host).wait()

    def record(self, words, host="a"):
        return self.run(f"{words} --json", host).record()

    def start_until(self, words, path):
        """Starts feedbench, and returns once `path` exists. `kill` ends it."""
        job = self.start(f"echo $$ >pid; {self._command(words)}")

        def has_appeared():
            assert not job.has_ended(), job.wait().stderr
            return self.output(
                f"sleep 1; find {self.data} -path {path} 2>/dev/null || true"
            )

        wait_until(has_appeared, path)
        return job

    def kill(self, job):
        assert not job.has_ended(), job.wait().stderr
        self.output("kill -KILL $(cat pid)")
        job.wait()

    def sizes(self, pattern, host="a"):
        """Returns the sizes of the files with such a name, the smallest first."""
        found = self.output(
            f"find {self.data} -type f -name '{pattern}' -printf '%s\\n'", host
        )
        return sorted(map(int, found.split()))

    def assert_empty(self):
        assert self.output(f"find {self.data} -mindepth 1") == ""

    def clean(self, host="a"):
        """Runs `feedbench clean`, which must leave nothing."""
        self.record("clean DIR", host)
        assert self.output(f"find {self.data} -mindepth 1", host) == ""
