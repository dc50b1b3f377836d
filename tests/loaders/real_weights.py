"""Opens, fetches and writes models with the safetensors, huggingface_hub and gguf packages.

usage: real_weights.py COMMAND FOLDER [ARGUMENT...]; it prints what it found as JSON.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import snapshot_download
from safetensors import safe_open

Type = gguf.GGMLQuantizationType


def tensor_sizes(path, framework):
    with safe_open(path, framework) as file:
        names = file.keys()
        return {name: file.get_tensor(name).nbytes for name in names}


def open_model(folder):
    """Takes every tensor into PyTorch, and holds the index against the shards."""
    index = json.loads((folder / "model.safetensors.index.json").read_text())
    places = {}
    total = 0
    for path in folder.glob("*.safetensors"):
        sizes = tensor_sizes(path, "pt")
        places |= dict.fromkeys(sizes, path.name)
        total += sum(sizes.values())
    assert index == {"metadata": {"total_size": total}, "weight_map": places}
    return {"tensors": len(places), "bytes": total}


def open_generated(folder):
    return {model.name: open_model(model) for model in folder.iterdir()}


def download(cache, model):
    wanted = ["config.json", "model.safetensors"]
    snapshot = snapshot_download(model, cache_dir=cache, allow_patterns=wanted)
    path = Path(snapshot) / "model.safetensors"
    assert path.is_symlink()
    sizes = tensor_sizes(path, "np")
    return {
        "tensors": len(sizes),
        "model_bytes": sum(sizes.values()),
        "read_bytes": path.stat().st_size,
    }


def add_tensor(writer, name, kind, rows):
    """Each row is one block."""
    data = np.ones((rows, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
    writer.add_tensor(name, data, raw_dtype=kind)
    return data.nbytes


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_each_type(folder):
    sizes = {}
    # Q8_1 exists only in memory, and this package and ggml give it different sizes.
    for kind in set(Type) - {Type.Q8_1}:
        name = f"{kind.name}.gguf"
        writer = gguf.GGUFWriter(folder / name, "llama")
        # With this much padding, the room that a tensor takes does not tell its size.
        writer.add_custom_alignment(4096)
        sizes[name] = add_tensor(writer, "a", kind, 3)
        finish(writer)
    return sizes


def write_model(folder, **splitting):
    folder.mkdir()
    writer = gguf.GGUFWriter(folder / "model.gguf", "llama", **splitting)
    # The vocabulary makes the header longer than one of feedbench's reads of it.
    writer.add_token_list([f"token{number}" for number in range(70_000)])
    writer.add_token_scores([0.5] * 100)
    writer.add_array("nested", [[1, 2], [3]])
    writer.add_bool("flag", True)
    kinds = [Type.Q4_K, Type.Q6_K, Type.Q8_0, Type.F32, Type.BF16, Type.MXFP4]
    sizes = [add_tensor(writer, kind.name, kind, 9001) for kind in kinds]
    finish(writer)
    file_bytes = sum(path.stat().st_size for path in folder.iterdir())
    return {"model_bytes": sum(sizes), "read_bytes": file_bytes}


def write_gguf(folder):
    return {
        "whole": write_model(folder / "whole"),
        "split": write_model(
            folder / "split", split_max_tensors=2, small_first_shard=True
        ),
    }


COMMANDS = [open_generated, download, write_each_type, write_gguf]

if __name__ == "__main__":
    command = {it.__name__: it for it in COMMANDS}[sys.argv[1]]
    print(json.dumps(command(Path(sys.argv[2]), *sys.argv[3:])))
