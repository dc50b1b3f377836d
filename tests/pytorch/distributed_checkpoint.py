"""Saves and loads a small Llama with the real torch.distributed.checkpoint, under FSDP2.

Usage: distributed_checkpoint.py SHAPE JOB...

SHAPE is layers,vocabulary,hidden,feed_forward,heads,kv_heads. A JOB is save|load,FOLDER,TENSOR,DATA.
The ranks of a job are forked, so that PyTorch is imported once. Each begins its part of the job by
trying to open "mark/JOB/RANK", which shows in a trace of its system calls.
"""

import contextlib
import os
import sys
import tempfile

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import (
    ColwiseParallel,
    RowwiseParallel,
    SequenceParallel,
    parallelize_module,
)
from torch.multiprocessing import start_processes

LAYERS, VOCABULARY, HIDDEN, FEED_FORWARD, HEADS, KV_HEADS = map(
    int, sys.argv[1].split(",")
)


def linear(inputs: int, outputs: int) -> nn.Module:
    return nn.Linear(inputs, outputs, bias=False)


def block() -> nn.Module:
    kv = HIDDEN // HEADS * KV_HEADS
    attention = {
        "wq": linear(HIDDEN, HIDDEN),
        "wk": linear(HIDDEN, kv),
        "wv": linear(HIDDEN, kv),
        "wo": linear(HIDDEN, HIDDEN),
    }
    feed_forward = {
        "w1": linear(HIDDEN, FEED_FORWARD),
        "w2": linear(FEED_FORWARD, HIDDEN),
        "w3": linear(HIDDEN, FEED_FORWARD),
    }
    module = nn.Module()
    module.attention = nn.ModuleDict(attention)
    module.feed_forward = nn.ModuleDict(feed_forward)
    module.attention_norm = nn.RMSNorm(HIDDEN)
    module.ffn_norm = nn.RMSNorm(HIDDEN)
    return module


def sharded_llama(tensor: int, data: int) -> nn.Module:
    model = nn.Module()
    model.tok_embeddings = nn.Embedding(VOCABULARY, HIDDEN)
    model.layers = nn.ModuleList(block() for _ in range(LAYERS))
    model.norm = nn.RMSNorm(HIDDEN)
    model.output = linear(HIDDEN, VOCABULARY)
    mesh = init_device_mesh("cpu", (data, tensor), mesh_dim_names=("data", "tensor"))
    if tensor > 1:
        plan = {
            "tok_embeddings": RowwiseParallel(),
            "layers.*.attention.w[qkv]": ColwiseParallel(),
            "layers.*.attention.wo": RowwiseParallel(),
            "layers.*.feed_forward.w[13]": ColwiseParallel(),
            "layers.*.feed_forward.w2": RowwiseParallel(),
            "layers.*.*_norm": SequenceParallel(),
            "norm": SequenceParallel(),
            "output": ColwiseParallel(),
        }
        parallelize_module(model, mesh["tensor"], plan)
    fully_shard(model, mesh=mesh["data"])
    return model


def play(rank: int, job: str, meeting: str) -> None:
    action, folder, tensor, data = job.split(",")
    ranks = int(tensor) * int(data)
    dist.init_process_group(
        "gloo", f"file://{meeting}/store", rank=rank, world_size=ranks
    )
    model = sharded_llama(int(tensor), int(data))
    weights, optimizer = get_state_dict(model, torch.optim.AdamW(model.parameters()))
    state = {"model": weights, "optimizer": optimizer}
    with contextlib.suppress(FileNotFoundError):
        os.open(f"mark/{job}/{rank}", os.O_RDONLY)
    if action == "save":
        dcp.save(state, checkpoint_id=folder)
    else:
        dcp.load(state, checkpoint_id=folder)
    dist.barrier()


def run(job: str) -> None:
    _, _, tensor, data = job.split(",")
    with tempfile.TemporaryDirectory() as meeting:
        ranks = int(tensor) * int(data)
        start_processes(play, (job, meeting), ranks, start_method="fork")


os.environ["GLOO_SOCKET_IFNAME"] = "lo"
torch.set_num_threads(1)
# An optimizer's first step imports much of PyTorch, which each rank would otherwise do again.
torch.optim.AdamW([nn.Parameter(torch.zeros(1))]).step()
for each in sys.argv[2:]:
    run(each)
