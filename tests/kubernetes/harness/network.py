"""One bridge for the pods, with no way out."""

import itertools
import os
import subprocess

# The bridge's own, where the pods find MinIO.
BRIDGE_ADDRESS = "192.0.2.1"
_numbers = itertools.count(2)


def ip(words):
    subprocess.run(["ip", *words.split()], check=True)


def is_isolated():
    """The scripts note the namespaces that they leave."""
    outside = os.environ.get("OUTER_NAMESPACES", "").split()
    inside = [os.readlink(f"/proc/self/ns/{kind}") for kind in ["net", "mnt"]]
    return len(outside) == 2 and not set(inside) & set(outside)


def make_network():
    """Changes this process's network, so that must be its own."""
    ip("link set lo up")
    # Without an address of its own, a bridge changes it as ports come and go.
    ip("link add switch address 02:00:00:00:00:01 up type bridge")
    ip(f"address add {BRIDGE_ADDRESS}/24 dev switch")


def plug_in(pid):
    """Gives the network of that process an eth0, and returns an address for it."""
    number = next(_numbers)
    ip(f"link add pod{number} type veth peer name eth0 netns {pid}")
    ip(f"link set pod{number} master switch up")
    return f"192.0.2.{number}"
