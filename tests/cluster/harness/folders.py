"""What lies on disk."""

import hashlib


def sizes(root, pattern):
    return {str(p.relative_to(root)): p.stat().st_size for p in root.glob(pattern)}


def digests(folder):
    return {p.name: hashlib.sha256(p.read_bytes()).digest() for p in folder.iterdir()}
