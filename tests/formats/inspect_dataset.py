"""Opens a dataset with other people's readers, and prints what they found."""

import json
import lzma
import struct
import sys
import zipfile
import zlib
from collections import Counter
from pathlib import Path

import h5py
import numpy as np
from PIL import Image
from pyarrow import parquet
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


def read_npy(path, found):
    x = np.load(path)
    assert (x.dtype, x.ndim) == (np.uint8, 3)
    found.update(samples=x.shape[2], sample_bytes=x.size)


def read_hdf5(path, found):
    with h5py.File(path) as file:
        records, labels = file["records_0"][:], file["labels"][:]
    assert (records.dtype, records.ndim, labels.dtype) == (np.uint8, 3, np.int64)
    assert (
        labels.tolist() == [0] * len(records) and records.tobytes() in path.read_bytes()
    )
    found.update(samples=len(records), sample_bytes=records.size)


def read_parquet(path, found):
    file, data, at = parquet.ParquetFile(path), path.read_bytes(), 4
    for group in range(file.num_row_groups):
        rows = file.read_row_group(group)["sample"].to_pylist()
        # The reference reads each group's bytes from its dictionary on.
        column = file.metadata.row_group(group).column(0)
        assert column.dictionary_page_offset == at
        at += column.total_compressed_size
        assert data[:at].endswith(b"".join(rows))
        found.update(row_groups=1, samples=len(rows), sample_bytes=sum(map(len, rows)))


def read_image(path, found):
    with Image.open(path) as image:
        assert (image.format.lower(), image.mode) == (path.suffix[1:], "L")
        pixels = np.asarray(image)
    # A decoder fills in with one grey what it cannot read.
    assert pixels.size < 64 or pixels[-8:, -8:].std() > 20
    found.update(samples=1, sample_bytes=pixels.size)


def check_png(path):
    """Pillow stops at the last pixel, and so would miss a wrong checksum."""
    rest, stream = path.read_bytes()[8:], b""
    while rest:
        end = 8 + int.from_bytes(rest[:4], "big")
        assert zlib.crc32(rest[4:end]).to_bytes(4, "big") == rest[end : end + 4]
        stream += rest[8:end] if rest[4:8] == b"IDAT" else b""
        rest = rest[end + 4 :]
    zlib.decompress(stream)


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
    readers = {
        ".npz": read_npz,
        ".tfrecord": read_tfrecord,
        ".npy": read_npy,
        ".hdf5": read_hdf5,
        ".parquet": read_parquet,
    }
    for path in train.iterdir():
        if path.suffix == ".png":
            check_png(path)
        if path.suffix in readers:
            readers[path.suffix](path, found)
        elif path.read_bytes().startswith((b"\x89PNG", b"\xff\xd8\xff\xe0")):
            read_image(path, found)
    read_raw(train.glob("*.jpeg"), found)
    print(json.dumps(found))


main()
