"""Plays a trace on LMCache's back end for a local disk: real_lmcache.py TRACE FOLDER CHUNKS."""

import asyncio
import json
import sys
import threading

import torch
from lmcache.inprocess.v1.config import LMCacheEngineConfig
from lmcache.inprocess.v1.storage_backend.local_cpu_backend import LocalCPUBackend
from lmcache.inprocess.v1.storage_backend.local_disk_backend import LocalDiskBackend
from lmcache.utils import CacheEngineKey
from lmcache.v1.memory_allocators.tensor_memory_allocator import TensorMemoryAllocator
from lmcache.v1.memory_management import MemoryFormat

# Llama 3.1 8B's keys and values: 32 layers, 256 tokens, and 8 heads of 128.
SHAPE = torch.Size([2, 32, 256, 1024])
CHUNK_BYTES = 2 * SHAPE.numel()


def main(trace, folder, chunks):
    configuration = LMCacheEngineConfig.from_defaults(
        local_cpu=False,
        local_disk=folder,
        max_local_disk_size=int(chunks) * CHUNK_BYTES / 2**30,
    )
    allocator = TensorMemoryAllocator(torch.zeros(4 * CHUNK_BYTES, dtype=torch.uint8))
    memory = LocalCPUBackend(configuration, memory_allocator=allocator)
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    disk = LocalDiskBackend(configuration, loop, memory)
    written = threading.Semaphore(0)
    with open(trace) as lines:
        prompts = [json.loads(line)["hash_ids"] for line in lines]
    for hashes in prompts:
        prefixes = [
            hash(tuple(hashes[: end + 1])) % 2**64 for end in range(len(hashes))
        ]
        keys = [
            CacheEngineKey("llama3.1-8b", 1, 0, it, torch.bfloat16) for it in prefixes
        ]
        hits = disk.batched_contains(keys)
        for chunk in disk.batched_get_blocking(keys[:hits]):
            chunk.ref_count_down()
        for key in keys[hits:]:
            chunk = memory.allocate(SHAPE, torch.bfloat16, MemoryFormat.KV_2LTD)
            disk.submit_put_task(key, chunk, lambda _: written.release())
            assert written.acquire(timeout=60)
            chunk.ref_count_down()
    disk.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
