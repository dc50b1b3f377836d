"""Programs that run in the background, each with a log."""

import os
import subprocess

import requests
from support.waiting import wait_until


class Server:
    def __init__(self, command, log, env=None):
        self.log = log
        env = {"PATH": os.environ["PATH"], "HOME": str(log.parent), **(env or {})}
        with log.open("w") as output:
            self.process = subprocess.Popen(
                command, cwd=log.parent, env=env, stdout=output, stderr=output
            )

    def wait_until(self, is_ready):
        def answers():
            assert self.process.poll() is None, self.log.read_text()
            try:
                return is_ready()
            except (requests.ConnectionError, FileNotFoundError):
                return False

        wait_until(answers, self.process.args[0])

    def kill(self):
        self.process.kill()
        self.process.wait()
