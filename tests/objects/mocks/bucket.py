"""Objects, listings and multipart uploads: what the mocks of GCS and OCI have in common."""

import email.utils
import hashlib
import re
import time
import uuid
from dataclasses import dataclass, field

from .messages import Response, require

# Both services may return less than was asked for. Short pages expose a client that stops early.
LONGEST_PAGE = 40


class Blob:
    def __init__(self, content):
        self.content = content
        self.etag = hashlib.md5(content).hexdigest()
        self.modified = time.time()

    def timestamp(self):
        return time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(self.modified))

    def read(self, request, headers):
        size = len(self.content)
        modified = email.utils.formatdate(self.modified, usegmt=True)
        headers = {"Last-Modified": modified, "Accept-Ranges": "bytes", **headers}
        headers["Content-Type"] = "application/octet-stream"
        if "Range" not in request.headers:
            return Response(200, self.content, headers)
        bounds = re.fullmatch(
            r"bytes=(\d+)-(\d*)|bytes=-(\d+)", request.headers["Range"]
        )
        require(bounds, 400, "InvalidArgument", "malformed Range")
        first = max(size - int(bounds[3]), 0) if bounds[3] else int(bounds[1])
        last = min(int(bounds[2] or size), size - 1)
        require(first <= last, 416, "InvalidRange")
        headers["Content-Range"] = f"bytes {first}-{last}/{size}"
        return Response(206, self.content[first : last + 1], headers)


@dataclass
class Upload:
    key: str
    parts: dict = field(default_factory=dict, repr=False)


class Bucket:
    def __init__(self, name, least_part_bytes, not_found):
        self.name, self.least_part_bytes, self.not_found = (
            name,
            least_part_bytes,
            not_found,
        )
        self.objects, self.uploads = {}, {}

    def put(self, key, content):
        self.objects[key] = Blob(content)
        return self.objects[key]

    def get(self, key):
        require(key in self.objects, 404, self.not_found)
        return self.objects[key]

    def delete(self, key):
        self.get(key)
        del self.objects[key]
        return Response(204)

    def page(self, prefix, delimiter, start, limit):
        """Keys, common prefixes, and where the next page starts."""
        is_folder = {}
        for key in self.objects:
            if key.startswith(prefix) and key >= start:
                end = key.find(delimiter, len(prefix)) if delimiter else -1
                is_folder[key if end < 0 else key[: end + 1]] = end >= 0
        names, limit = sorted(is_folder), min(limit, LONGEST_PAGE)
        keys = [name for name in names[:limit] if not is_folder[name]]
        folders = [name for name in names[:limit] if is_folder[name]]
        return keys, folders, names[limit] if len(names) > limit else None

    def begin_upload(self, key):
        upload_id = str(uuid.uuid4())
        self.uploads[upload_id] = Upload(key)
        return upload_id

    def put_part(self, key, upload_id, number, content):
        require(
            1 <= number <= 10_000, 400, "InvalidArgument", "part number out of range"
        )
        part = self._upload(key, upload_id).parts[number] = Blob(content)
        return part

    def complete_upload(self, key, upload_id, numbers_and_etags):
        held = self._upload(key, upload_id).parts
        numbers = [number for number, _ in numbers_and_etags]
        require(numbers and numbers == sorted(set(numbers)), 400, "InvalidPartOrder")
        for number, etag in numbers_and_etags:
            require(number in held and held[number].etag == etag, 400, "InvalidPart")
        parts = [held[number].content for number in numbers]
        large_enough = all(len(part) >= self.least_part_bytes for part in parts[:-1])
        require(large_enough, 400, "EntityTooSmall")
        del self.uploads[upload_id]
        return self.put(key, b"".join(parts))

    def abort_upload(self, key, upload_id):
        self._upload(key, upload_id)
        del self.uploads[upload_id]
        return Response(204)

    def _upload(self, key, upload_id):
        upload = self.uploads.get(upload_id)
        require(upload and upload.key == key, 404, "NoSuchUpload")
        return upload
