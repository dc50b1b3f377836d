"""Tells whether this process may change its network and mounts."""

import os


def is_isolated():
    """`isolated` in scripts/lib.sh notes the namespaces that it leaves."""
    outside = os.environ.get("OUTER_NAMESPACES", "").split()
    inside = [os.readlink(f"/proc/self/ns/{kind}") for kind in ["net", "mnt"]]
    return len(outside) == 2 and not set(inside) & set(outside)
