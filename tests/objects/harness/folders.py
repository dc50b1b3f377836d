"""Result folders, and comparing their files with what a location holds."""

import hashlib
import random

from .commands import NULL_RUN

MIB = 1 << 20


def make_result(feedbench, name="run-1", results_dir="results"):
    naming = ["--results-dir", results_dir, "--result-folder-name", name]
    feedbench.run(NULL_RUN, *naming).expect(0)
    return feedbench.folder / results_dir / name


def add_file(folder, name, content):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content)


def add_large_file(folder):
    """Two whole parts of 16 MiB, and an odd rest."""
    add_file(folder, "large.bin", random.Random(1).randbytes(40 * MIB + 13))


def read_tree(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def digests(files):
    """Keeps megabytes out of a failed comparison's message."""
    return {
        name: (len(content), hashlib.sha256(content).hexdigest())
        for name, content in files.items()
    }


def assert_published(location, *folders):
    """The location holds these folders byte for byte, and nothing else."""
    expected = {}
    for folder in folders:
        expected |= location.expected_objects(folder)
    assert digests(location.objects()) == digests(expected)
