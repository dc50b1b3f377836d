"""One accelerator's PyTorch DataLoader. feedbench starts it, and keeps the time.

Requests come as lines on standard input, and each gets one line of JSON in reply.
"""

from __future__ import annotations

import json
import mmap
import os
import sys
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

# Set apart first, so that nothing that a library prints is taken for a reply.
REPLIES = os.fdopen(os.dup(1), "w", buffering=1)
os.dup2(2, 1)

import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info


@dataclass
class Setup:
    workers: int
    prefetch_batches: int
    batch_size: int
    samples_per_file: int
    # What a sample takes in a batch's tensor.
    sample_bytes: int
    transfer_bytes: int
    alignment: int
    direct: bool


@dataclass
class Work:
    """What making a batch took, or why it could not be made."""

    read_bytes: int = 0
    files: int = 0
    cpu_nanos: int = 0
    error: str | None = None


class SampleFile:
    def __init__(self, entry: bytes, setup: Setup) -> None:
        expected, path = entry.split(b" ", 1)
        self.setup = setup
        self.fd = os.open(path, os.O_RDONLY | (os.O_DIRECT if setup.direct else 0))
        self.size = os.fstat(self.fd).st_size
        if int(expected) not in (0, self.size):
            raise OSError(
                f"it has {self.size:,} bytes, not the {int(expected):,} expected"
            )

    def read(self, samples: range, buffer: memoryview, out: memoryview) -> int:
        """Reads these samples, keeps what fits into `out`, and returns the bytes read."""
        start, end = (
            self.size * sample // self.setup.samples_per_file
            for sample in (samples.start, samples.stop)
        )
        at = first = start - start % self.setup.alignment
        while at < end:
            left = end - at + -end % self.setup.alignment
            got = os.preadv(self.fd, [buffer[:left]], at)
            if got == 0:
                raise OSError(f"it ended early, at byte {at:,}")
            since, until = max(at, start), min(at + got, end, start + len(out))
            if since < until:
                out[since - start : until - start] = buffer[since - at : until - at]
            at += got
        return at - first

    def close(self) -> None:
        if not self.setup.direct:
            os.posix_fadvise(self.fd, 0, 0, os.POSIX_FADV_DONTNEED)
        os.close(self.fd)


class Batches(IterableDataset):
    """Each worker makes whole batches, of its own stretch of the files."""

    def __init__(self, setup: Setup, entries: list[bytes], steps: int) -> None:
        self.setup, self.steps = setup, steps
        self.entries: list[bytes] = []
        # The further files of a sample, by its entry's place.
        self.companions: dict[int, list[bytes]] = {}
        for entry in entries:
            if entry.startswith(b"+"):
                self.companions.setdefault(len(self.entries) - 1, []).append(entry)
            else:
                self.entries.append(entry)

    def own_steps(self) -> range:
        worker = get_worker_info()
        assert worker is not None
        each, rest = divmod(self.steps, self.setup.workers)
        first = worker.id * each + min(worker.id, rest)
        return range(first, first + each + (worker.id < rest))

    def __iter__(self) -> Iterator[tuple[torch.Tensor, Work]]:
        setup, steps, cpu_before = self.setup, self.own_steps(), 0
        # A mapping is aligned for direct I/O.
        buffer = memoryview(mmap.mmap(-1, setup.transfer_bytes, mmap.MAP_PRIVATE))
        file = None
        for step in steps:
            batch, work = bytearray(setup.batch_size * setup.sample_bytes), Work()
            made = 0
            while made < setup.batch_size and not work.error:
                index, first = divmod(
                    step * setup.batch_size + made, setup.samples_per_file
                )
                count = min(setup.samples_per_file - first, setup.batch_size - made)
                out = memoryview(batch)[made * setup.sample_bytes :][
                    : count * setup.sample_bytes
                ]
                made += count
                is_whole = first + count == setup.samples_per_file
                entry = self.entries[index]
                try:
                    file = file or SampleFile(entry, setup)
                    work.read_bytes += file.read(
                        range(first, first + count), buffer, out
                    )
                    if is_whole or (step, made) == (steps[-1], setup.batch_size):
                        file.close()
                        file = None
                    for entry in self.companions.get(index, ()):
                        companion = SampleFile(entry, setup)
                        work.read_bytes += companion.read(range(1), buffer, out)
                        work.files += 1
                        companion.close()
                except OSError as error:
                    name = entry.split(b" ", 1)[1].decode(errors="replace")
                    work.error = f"cannot read {name}: {error.strerror or error}"
                work.files += is_whole
            cpu = time.process_time_ns()
            work.cpu_nanos, cpu_before = cpu - cpu_before, cpu
            yield torch.frombuffer(batch, dtype=torch.uint8), work


def load(setup: Setup, entries: list[bytes], steps: int) -> Iterator[Work]:
    """Starts the workers when the first batch is asked for, as a training loop does."""
    loader = DataLoader(
        Batches(setup, entries, steps),
        batch_size=None,
        num_workers=setup.workers,
        prefetch_factor=setup.prefetch_batches,
        multiprocessing_context="fork",
    )
    cpu_before = time.process_time_ns()
    for _batch, work in loader:
        cpu = time.process_time_ns()
        work.cpu_nanos, cpu_before = work.cpu_nanos + cpu - cpu_before, cpu
        yield work


def reply(**fields: object) -> None:
    print(json.dumps(fields), file=REPLIES)


def serve(requests: BinaryIO) -> None:
    reply(version=str(torch.__version__), is_ready=True)
    setup = Setup(**json.loads(requests.readline()))
    # Its workers are ended, and waited for, when it is replaced or goes out of scope.
    epoch: Iterator[Work] = iter(())
    while (line := requests.readline()) not in (b"", b"end\n"):
        if line == b"next\n":
            reply(**vars(next(epoch)))
        else:
            steps, list_bytes = map(int, line.split())
            epoch = load(setup, requests.read(list_bytes).split(b"\0"), steps)
            reply(is_ready=True)


if __name__ == "__main__":
    # More workers than cores is the user's choice.
    warnings.simplefilter("ignore", UserWarning)
    # A worker closes sys.stdin, which must not be the one that is being read.
    serve(os.fdopen(os.dup(sys.stdin.fileno()), "rb"))
    # Unloading PyTorch would take a second.
    os._exit(0)
