"""Writes the same vectors as people save them, and checks what datagen made of them."""

import sys
from pathlib import Path

import numpy as np

# Whole numbers, so that every type holds them exactly.
VECTORS = np.random.default_rng(1).integers(-900, 900, (400, 12)).astype("<f4")
BYTES = np.random.default_rng(2).integers(0, 256, (400, 12), dtype="u1")


def fvecs(vectors):
    counts = np.full((len(vectors), 1), vectors.shape[1], "<i4")
    return np.hstack([counts, vectors.view("<i4")]).tobytes()


def changed(row, value):
    vectors = VECTORS.copy()
    vectors[row] = value
    return vectors


def write():
    for kind in ["f2", "f4", "f8", "i4"]:
        np.save(f"{kind}.npy", VECTORS.astype(kind))
    np.save("big-endian.npy", VECTORS.astype(">f4"))
    np.save("columns.npy", np.asfortranarray(VECTORS))
    with open("version2.NPY", "wb") as file:
        np.lib.format.write_array(file, VECTORS, version=(2, 0))
    fbin = np.array(VECTORS.shape, "<i4").tobytes() + VECTORS.tobytes()
    Path("plain.fbin").write_bytes(fbin)
    Path("plain.fvecs").write_bytes(fvecs(VECTORS))

    for kind, name in [("u1", "u8bin"), ("i1", "i8bin")]:
        np.save(f"{kind}.npy", BYTES.view(kind))
        Path(f"plain.{name}").write_bytes(fbin[:8] + BYTES.tobytes())
    Path("plain.bvecs").write_bytes(b"".join(fbin[4:8] + v.tobytes() for v in BYTES))

    np.save("nan.npy", changed(300, np.nan))
    np.save("zero.npy", changed(7, 0))
    np.save("flat.npy", VECTORS.ravel())
    np.save("narrow.npy", VECTORS[:, :11])
    Path("cut.fbin").write_bytes(fbin[:-4])
    Path("cut.fvecs").write_bytes(fvecs(VECTORS)[:-4])
    Path("cut.npy").write_bytes(Path("f4.npy").read_bytes()[:-4])
    Path("mixed.fvecs").write_bytes(fvecs(VECTORS) + fvecs(np.ones((5, 25), "<f4")))


def check(folder, metric, kind=None):
    vectors = (BYTES.view(kind) if kind else VECTORS).astype("f8")
    if metric == "cosine":
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    base, queries = vectors[:360], vectors[360:]
    for name, expected in [("vectors", base), ("queries", queries)]:
        found = np.fromfile(f"{folder}/{name}.fbin", "<f4", offset=8)
        np.testing.assert_allclose(found, expected.ravel(), rtol=1e-6)
    distances = ((queries[:, None] - base[None]) ** 2).sum(axis=2)
    truth = np.fromfile(f"{folder}/truth.bin", "<i4", 40 * 100, offset=8)
    nearest = distances.argsort(axis=1, kind="stable")
    np.testing.assert_array_equal(truth.reshape(40, 100)[:, :10], nearest[:, :10])


if len(sys.argv) > 1:
    check(*sys.argv[1:])
else:
    write()
