"""Loads a model with a real loader, and prints the time and CPU of the load alone as JSON.

usage: weights_peer.py safetensors|runai|fastsafetensors FOLDER RANKS WARM_BYTES
"""

import json
import mmap
import multiprocessing
import sys
import time
from collections.abc import Iterator
from multiprocessing.queues import SimpleQueue
from multiprocessing.synchronize import Barrier
from pathlib import Path

import torch
from fastsafetensors import SafeTensorsFileLoader
from runai_model_streamer import SafetensorsStreamer
from safetensors import safe_open

# The axis along which vLLM divides each of Llama's modules among the ranks.
AXES = {"o_proj": 1, "down_proj": 1} | dict.fromkeys(
    ["q_proj", "k_proj", "v_proj", "gate_proj", "up_proj", "embed_tokens", "lm_head"], 0
)
# It stands for the GPU's memory, which exists before the load, and holds any one tensor.
DESTINATION_BYTES = 128 << 20
# Python has no name for this advice.
MADV_POPULATE_WRITE = 23


def mapped(files: list[str]) -> Iterator[tuple[str, torch.Tensor]]:
    for path in files:
        with safe_open(path, "pt") as file:
            names = file.keys()
            for name in names:
                yield name, file.get_tensor(name)


def slice_of(name: str, tensor: torch.Tensor, rank: int, ranks: int) -> torch.Tensor:
    axis = AXES.get(name.split(".")[-2])
    if axis is None:
        return tensor
    start, end = (tensor.shape[axis] * edge // ranks for edge in (rank, rank + 1))
    return tensor.narrow(axis, start, end - start)


def stream(files: list[str]) -> int:
    with SafetensorsStreamer() as streamer:
        streamer.stream_files(files)
        return sum(tensor.nbytes for _, tensor in streamer.get_tensors())


def read_fast(files: list[str]) -> int:
    loader = SafeTensorsFileLoader(None, "cpu", nogds=True)
    loader.add_filenames({0: files})
    buffers = loader.copy_files_to_device()
    return sum(buffers.get_tensor(name).nbytes for name in loader.get_keys())


def run_rank(rank: int, ready: Barrier, results: SimpleQueue) -> None:
    loader, folder, ranks = sys.argv[1:4]
    files = sorted(map(str, Path(folder).glob("*.safetensors")))
    destination = torch.ones(DESTINATION_BYTES // 2, dtype=torch.bfloat16)
    ready.wait()
    began = time.monotonic()
    cpu_before = time.process_time()
    if loader == "safetensors":
        loaded = 0
        for name, tensor in mapped(files):
            own = slice_of(name, tensor, rank, int(ranks))
            destination[: own.numel()].view(own.shape).copy_(own)
            loaded += own.nbytes
    else:
        loaded = {"runai": stream, "fastsafetensors": read_fast}[loader](files)
    results.put((began, time.monotonic(), time.process_time() - cpu_before, loaded))


def warm_memory(size: int) -> None:
    """As in rig.rs. The imports take so long that a host takes back what was warmed before them."""
    with mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_HUGEPAGE)
        memory.madvise(MADV_POPULATE_WRITE)


def main() -> None:
    torch.set_num_threads(1)
    warm_memory(int(sys.argv[4]))
    count = int(sys.argv[3])
    context = multiprocessing.get_context("fork")
    ready = context.Barrier(count)
    results = context.SimpleQueue()
    ranks = [
        context.Process(target=run_rank, args=(rank, ready, results))
        for rank in range(count)
    ]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join()
    if any(rank.exitcode for rank in ranks):
        sys.exit("a rank failed")
    began, ended, cpu, loaded = zip(*(results.get() for _ in ranks))
    seconds = max(ended) - min(began)
    print(json.dumps({"seconds": seconds, "cpu": sum(cpu), "bytes": sum(loaded)}))


if __name__ == "__main__":
    main()
