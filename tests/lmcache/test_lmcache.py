"""`--layout lmcache` beside LMCache's own back end for a local disk, by their system calls."""

import json
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

PROMPTS = [[1, 2], [1, 2, 3], [4], [5, 6], [4], [5, 6], [1, 7]]
CAPACITY = 4
CHUNK_BYTES = 32 << 20
NAME = r"llama3\.1-8b@1@0@[0-9a-f]{1,16}@bfloat16\.pt"


def calls_on_chunks(folder, label, command):
    strace = [
        "strace",
        "--seccomp-bpf",
        "-ff",
        "-y",
        "-s0",
        "-e",
        "trace=%file,%desc",
        "-o",
    ]
    subprocess.run([*strace, label, *command], cwd=folder, check=True)
    text = "".join(path.read_text() for path in folder.glob(f"{label}.*"))
    lines = [line for line in text.splitlines() if ".pt" in line and "@" in line]
    assert all(re.search(rf'[/"]{NAME}[">]', line) for line in lines)
    patterns = {
        "create": r"open(at)?\(.*O_WRONLY\|O_CREAT\|O_TRUNC",
        "write": r"p?write(64)?\(",
        "whole write": rf"p?write(64)?\(.* = {CHUNK_BYTES}$",
        "whole read": rf"p?read(64)?\(.* = {CHUNK_BYTES}$",
        "direct": r".*O_DIRECT",
        "sync": r"f(data)?sync\(",
        "rename": r"rename",
        "delete": r"unlink",
    }
    return Counter(
        kind for line in lines for kind, it in patterns.items() if re.match(it, line)
    )


def test_the_same_requests_give_the_same_names_sizes_and_calls(tmp_path):
    lines = (
        {
            "timestamp": 0,
            "input_length": 256 * len(it),
            "output_length": 1,
            "hash_ids": it,
        }
        for it in PROMPTS
    )
    (tmp_path / "trace").write_text("\n".join(map(json.dumps, lines)))
    script = Path(__file__).with_name("real_lmcache.py")
    real = calls_on_chunks(
        tmp_path, "real", [sys.executable, script, "trace", "cache", str(CAPACITY)]
    )
    assert real["whole read"] > 0 and real["delete"] > 0
    arguments = (
        "kvcache run --data-dir data --layout lmcache --trace trace --block-tokens 256 "
        f"--storage-capacity {CAPACITY * CHUNK_BYTES} --engine threads"
    )
    ours = calls_on_chunks(
        tmp_path, "ours", [os.environ["FEEDBENCH"], *arguments.split()]
    )
    # feedbench also removes the chunks that are left at the end.
    assert ours == real + Counter(delete=len(list((tmp_path / "cache").iterdir())))
