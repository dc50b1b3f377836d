"""Writes and loads shards and tokens with webdataset, NumPy and PyTorch's DataLoader.

usage: real_loaders.py COMMAND FOLDER [ARGUMENT...]; it prints what it found as JSON.
"""

import json
import re
import struct
import sys
from pathlib import Path

import numpy as np
import webdataset
from torch.utils.data import DataLoader, Dataset

HEADER = struct.Struct("<9sQBQQ")
MARK = b"MMIDIDX\0\0"
TYPES = {1: np.uint8, 4: np.int32, 5: np.int64, 8: np.uint16}


def write_shards(folder):
    random = np.random.default_rng(1)
    pattern = str(folder / "clips-%04d.tar")
    with webdataset.ShardWriter(pattern, maxcount=30, verbose=0) as shards:
        for number in range(200):
            clip = random.bytes(random.integers(20_000, 200_000))
            shards.write({"__key__": f"a.b/{number}", "mp4": clip, "json": {}})
    return {"bytes": sum(path.stat().st_size for path in folder.glob("*.tar"))}


def load_shards(folder):
    shards = sorted(map(str, folder.rglob("*.tar")))
    dataset = webdataset.WebDataset(shards, shardshuffle=len(shards))
    keys = []
    sizes = set()
    for sample in DataLoader(dataset, batch_size=None, num_workers=2):
        keys.append(sample["__key__"])
        sizes.add(len(sample.get("bin", b"")))
    return {"samples": len(keys), "keys": len(set(keys)), "sizes": sorted(sizes)}


def write_tokens(folder):
    """Two indexed files of uneven documents, and a bare one."""
    random = np.random.default_rng(1)
    tokens = []
    for name, documents in [("web", 900), ("code", 250), ("bare", 100)]:
        lengths = random.integers(1, 600, documents).astype("<i4")
        tokens.append(int(lengths.sum()))
        random.integers(0, 50_000, tokens[-1], np.uint16).tofile(folder / f"{name}.bin")
        if name != "bare":
            offsets = 2 * (np.cumsum(lengths) - lengths)
            arrays = [lengths, offsets.astype("<i8"), np.arange(documents + 1)]
            index = HEADER.pack(MARK, 1, 8, documents, documents + 1)
            index += b"".join(array.tobytes() for array in arrays)
            (folder / f"{name}.idx").write_bytes(index)
    return {"tokens": tokens}


def read_index(path):
    """Returns the tokens' type, and each sequence's length and offset."""
    index = np.fromfile(path, np.uint8)
    mark, version, code, sequences, documents = HEADER.unpack_from(index)
    assert (mark, version) == (MARK, 1)
    lengths, offsets, starts = np.split(
        index[HEADER.size :], [4 * sequences, 12 * sequences]
    )
    assert np.array_equal(starts.view("<i8"), np.arange(documents))
    assert documents == sequences + 1
    return TYPES[code], lengths.view("<i4"), offsets.view("<i8")


def open_tokens(folder):
    documents = 0
    tokens = 0
    for path in folder.rglob("*.bin"):
        kind, lengths, offsets = read_index(path.with_suffix(".idx"))
        data = np.memmap(path, mode="r")
        places = zip(lengths, offsets)
        sequences = [np.frombuffer(data, kind, *place) for place in places]
        assert np.concatenate(sequences).tobytes() == path.read_bytes()
        documents += len(sequences)
        tokens += sum(map(len, sequences))
    return {"documents": documents, "tokens": tokens}


class MappedSamples(Dataset):
    """Each sample is some ranges of a mapping, which are joined as 64-bit tokens."""

    def __init__(self, path, samples):
        self.data = np.memmap(path, mode="r")
        self.samples = samples

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        parts = [
            np.frombuffer(self.data, np.int32, size // 4, offset)
            for size, offset in self.samples[index]
        ]
        return np.concatenate(parts, dtype=np.int64)


def load_tokens(folder, trace, samples, reads_each):
    """Loads the first samples of those that strace saw being read."""
    calls = re.findall(r"\.bin>, .*, (\d+), (\d+)\) += ", Path(trace).read_text())
    ranges = np.array(calls, np.int64)[: int(samples) * int(reads_each)]
    [path] = folder.rglob("*.bin")
    dataset = MappedSamples(path, ranges.reshape(int(samples), int(reads_each), 2))
    batches = DataLoader(dataset, batch_size=2, num_workers=2)
    return {"tokens": sum(batch.numel() for batch in batches)}


def load_documents(folder, samples, sequence_tokens):
    """Shuffles the index's documents, and cuts samples out of them at random, as Megatron does."""
    [path] = folder.rglob("*.bin")
    _, lengths, offsets = read_index(path.with_suffix(".idx"))
    random = np.random.default_rng(1)
    order = random.permutation(len(lengths))
    ends = np.cumsum(lengths[order])
    sequence_tokens = int(sequence_tokens)
    chosen = []
    for slot in random.choice(ends[-1] // sequence_tokens, int(samples), replace=False):
        start = slot * sequence_tokens
        end = start + sequence_tokens + 1
        ranges = []
        while start < end:
            nth = np.searchsorted(ends, start, "right")
            skipped = lengths[order[nth]] - (ends[nth] - start)
            taken = min(end, ends[nth]) - start
            ranges.append((4 * taken, offsets[order[nth]] + 4 * skipped))
            start += taken
        chosen.append(ranges)
    batches = DataLoader(MappedSamples(path, chosen), batch_size=2, num_workers=2)
    tokens = sum(batch.numel() for batch in batches)
    return {"tokens": tokens, "index_bytes": path.with_suffix(".idx").stat().st_size}


COMMANDS = [
    write_shards,
    load_shards,
    write_tokens,
    open_tokens,
    load_tokens,
    load_documents,
]

if __name__ == "__main__":
    command = {it.__name__: it for it in COMMANDS}[sys.argv[1]]
    print(json.dumps(command(Path(sys.argv[2]), *sys.argv[3:])))
