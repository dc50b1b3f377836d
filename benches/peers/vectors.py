"""The peers of the vector benchmarks. Prints one line of JSON, last."""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np

THREADS = len(os.sched_getaffinity(0))


def read_fbin(path: Path) -> np.ndarray:
    dimension = int(np.fromfile(path, "<u4", 2)[1])
    return np.fromfile(path, "<f4", offset=8).reshape(-1, dimension)


def product(folder: Path) -> dict[str, float]:
    """Only the multiplication is timed: no reading, and no ranking."""
    queries = read_fbin(folder / "queries.fbin")
    vectors = read_fbin(folder / "vectors.fbin")
    out = np.ones((len(queries), len(vectors)), "f4")
    began = time.perf_counter()
    np.matmul(queries, vectors.T, out=out)
    return {"seconds": time.perf_counter() - began}


def search(folder: Path, list_size: int, beam_width: int) -> dict[str, float]:
    import diskannpy

    queries = read_fbin(folder / "queries.fbin")
    index = diskannpy.StaticDiskIndex(
        str(folder),
        num_threads=THREADS,
        num_nodes_to_cache=0,
        cache_mechanism=0,
        distance_metric="l2",
        vector_dtype=np.float32,
        dimensions=queries.shape[1],
        index_prefix="index",
    )
    began = time.perf_counter()
    found = index.batch_search(queries, 10, list_size, THREADS, beam_width).identifiers
    seconds = time.perf_counter() - began
    truth = np.fromfile(folder / "truth.bin", "<u4", 100 * len(queries), offset=8)
    pairs = zip(found, truth.reshape(-1, 100), strict=True)
    shared = sum(len(set(ids) & set(nearest[:10])) for ids, nearest in pairs)
    return {"rate": len(queries) / seconds, "recall": 10 * shared / len(queries)}


if __name__ == "__main__":
    command, folder, *numbers = sys.argv[1:]
    peer = search if command == "search" else product
    print("\n" + json.dumps(peer(Path(folder), *map(int, numbers))))
