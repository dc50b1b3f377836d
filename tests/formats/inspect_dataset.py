"""Opens a dataset with numpy, the tfrecord package and lzma, and prints what they found."""

import json
import lzma
import struct
import sys
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
from tfrecord import example_pb2
from tfrecord.writer import TFRecordWriter


def read_npz(path, found):
    assert zipfile.ZipFile(path).testzip() is None
    with np.load(path) as arrays:
        x, y = arrays["x"], arrays["y"]
    assert (x.dtype, x.ndim, y.dtype) == (np.uint8, 3, np.int64)
    assert y.tolist() == [0] * x.shape[2]
    found.update(samples=x.shape[2], sample_bytes=x.size)


def read_tfrecord(path, found):
    index = []
    with path.open("rb") as file:
        while length := file.read(8):
            start = file.tell() - 8
            assert file.read(4) == TFRecordWriter.masked_crc(length)
            record = file.read(struct.unpack("<Q", length)[0])
            assert file.read(4) == TFRecordWriter.masked_crc(record)
            features = example_pb2.Example.FromString(record).features.feature
            [image] = features["image"].bytes_list.value
            assert list(features["size"].int64_list.value) == [len(image)]
            found.update(samples=1, sample_bytes=len(image))
            index.append(f"{start} {file.tell() - start}\n")
    stored = path.parent.parent / "index" / "train" / f"{path.name}.idx"
    assert stored.read_text() == "".join(index)


def read_raw(paths, found):
    files = [path.read_bytes() for path in paths]
    blocks = {
        data[at : at + 4096] for data in files for at in range(0, len(data), 4096)
    }
    compressed = lzma.compress(b"".join(files))
    found.update(distinct_blocks=len(blocks), compressed_bytes=len(compressed))


def main():
    train = Path(sys.argv[1]) / "train"
    found = Counter(bytes=sum(path.stat().st_size for path in train.iterdir()))
    for path in train.glob("*.npz"):
        read_npz(path, found)
    for path in train.glob("*.tfrecord"):
        read_tfrecord(path, found)
    read_raw(train.glob("*.jpeg"), found)
    print(json.dumps(found))


main()
