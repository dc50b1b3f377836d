"""Writes workflows and configurations, and runs the binary in a folder that is also its home."""

import os
import shlex
from pathlib import Path

import tomli_w
import yaml
from support.program import Program
from support.waiting import PATIENCE_SECONDS

from .outcome import Outcome

PROJECT = Path(__file__).parents[3]
FAIL_FAST = {"cijoe": {"workflow": {"fail_fast": True}}}


def run(name, *lines, **keys):
    return {"name": name, "run": "\n".join(lines), **keys}


def uses(name, what, /, **options):
    return {"name": name, "uses": what, "with": options}


class Running(Program):
    def __init__(self, words, feedbench):
        print("$ feedbench workflow", words)
        self._output = feedbench.output
        super().__init__(
            [*feedbench.wrapper, feedbench.binary, "workflow", *shlex.split(words)],
            feedbench.cleanup,
            cwd=feedbench.folder,
            env=feedbench.env,
            start_new_session=True,
        )

    def until_told(self, phrase):
        return self.until(lambda: phrase in self.printed("stderr"), phrase)

    def end(self, signal):
        """To its whole group, as a terminal sends Ctrl-C."""
        os.killpg(self.process.pid, signal)
        return self.wait()

    def wait(self, patience=PATIENCE_SECONDS):
        return Outcome(*self.ending(patience), self._output)


class Feedbench:
    def __init__(self, binary, folder, cleanup):
        self.binary, self.folder, self.cleanup = binary, folder, cleanup
        self.output = folder / "cijoe-output"
        self.wrapper = []
        # Every workflow gets these before its own.
        self.configs = []
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "TMPDIR": "/run",
            "FEEDBENCH_CPU_SYSFS": str(folder / "cpu"),
            "FEEDBENCH_STATE_DIR": str(folder / "state"),
        }

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    def arguments(self, workflow, *configs):
        """`workflow` is a list of steps, a file's text or bytes, or a name."""
        if isinstance(workflow, list):
            workflow = yaml.safe_dump(
                {"doc": "A test.", "steps": workflow}, sort_keys=False
            )
        if isinstance(workflow, bytes) or "\n" in workflow:
            workflow = self.write("flow.yaml", workflow).name
        words = []
        for number, config in enumerate([*self.configs, *configs], 1):
            text = tomli_w.dumps(config) if isinstance(config, dict) else config
            words += ["-c", self.write(f"config{number}.toml", text).name]
        return shlex.join([*words, workflow])

    def command(self, words):
        return Running(words, self).wait()

    def start(self, workflow, *configs, more=""):
        return Running(f"run {self.arguments(workflow, *configs)} {more}", self)

    def run(self, workflow, *configs, more=""):
        return self.start(workflow, *configs, more=more).wait()

    def lint(self, workflow, *configs):
        return self.command(f"lint {self.arguments(workflow, *configs)}")
