"""What a test works with: three hosts that share /mnt/shared, and a shell on node1."""

import json
import shlex

from support.waiting import wait_until

from .commands import Command
from .hosts import ALL, NAMES, Host
from .launchers import make_mirror

SHARED = "/mnt/shared"


def mpirun(words, hosts=ALL, bind_to="none"):
    """Both launchers take these options. Each host's own shell expands the words."""
    count = len(hosts.split(","))
    script = shlex.quote(f"exec {words}")
    return f"mpirun --bind-to {bind_to} -np {count} -host {hosts} sh -c {script}"


def only_on(name, words):
    """Part of a command for `mpirun` that the other hosts leave out."""
    return f"$([ $(hostname) != {name} ] || echo {words})"


class Cluster:
    def __init__(self, folder, flavour, cleanup):
        self.flavour = flavour
        self.folder = folder
        self.shared = self.make_folder("mnt/shared")
        self.work = self.make_folder("work")
        self.hosts = {}
        for name in NAMES:
            self.hosts[name] = Host(name, self.shared.parent)
            cleanup.callback(self.hosts[name].close)
        self.mirror = self.make_folder("mirror")
        home = self.make_folder("home")
        self.env = make_mirror(self.mirror, flavour, self.hosts.values(), home)

    def make_folder(self, name):
        (self.folder / name).mkdir(parents=True)
        return self.folder / name

    def give_own_disk(self, name):
        """Returns the folder that this host now sees in place of the shared one."""
        disk = self.make_folder(f"disks/{name}")
        self.hosts[name].mount(disk, SHARED)
        return disk

    def start(self, script, host="node1"):
        return Command(self.hosts[host], script, self.work, self.env)

    def run(self, script):
        return self.start(script).wait()

    def alone(self, words):
        """The record of feedbench on node1, with no launcher."""
        return self.run(f"feedbench {words} --json --results-dir ../alone").record()

    def launch(self, words, hosts=ALL, under=""):
        return self.run(mpirun(f"{under} feedbench {words}", hosts))

    def record(self, words, hosts=ALL, under=""):
        return self.launch(f"{words} --json", hosts, under).record()

    def start_long(self, script):
        """Returns once an epoch has ended, so every host is at work."""
        command = self.start(script)

        def under_way():
            assert command.process.poll() is None, command.printed("stderr")
            return any(record.get("phases") for record in self.saved_records())

        wait_until(under_way, "the first epoch")
        return command

    def result_folders(self):
        return sorted(self.work.glob("results/*"))

    def saved_records(self):
        paths = sorted(self.work.glob("results/*/result.json"))
        return [json.loads(path.read_text()) for path in paths]

    def saved_record(self):
        (record,) = self.saved_records()
        return record

    def assert_no_feedbench_is_left(self):
        for name, host in self.hosts.items():
            wait_until(
                lambda host=host: not host.processes("feedbench"),
                f"feedbench to end on {name}",
            )
