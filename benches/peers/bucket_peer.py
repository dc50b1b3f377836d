"""s3dlio's turn. Prints the seconds and the CPU-seconds of the transfers alone.

usage: bucket_peer.py read PREFIX IN_FLIGHT | write PREFIX IN_FLIGHT OBJECTS BYTES
"""

import sys
import time

import s3dlio


def main(action: str, prefix: str, in_flight: str, *shape: str) -> None:
    uris = s3dlio.list(prefix, recursive=True) if action == "read" else []
    began, cpu_before = time.monotonic(), time.process_time()
    if action == "read":
        # It holds all that it reads, so a long list goes in stretches.
        for start in range(0, len(uris), 4096):
            s3dlio.get_many(uris[start : start + 4096], int(in_flight))
    else:
        objects, size = map(int, shape)
        s3dlio.put(
            prefix,
            objects,
            max_in_flight=int(in_flight),
            size=size,
            object_type="random",
        )
    print(time.monotonic() - began, time.process_time() - cpu_before)


if __name__ == "__main__":
    main(*sys.argv[1:])
