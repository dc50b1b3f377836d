"""OCI Object Storage, for one bucket."""

import json
import re

from .bucket import Bucket
from .messages import Refusal, Response, json_response, require
from .oci_identity import OciIdentity, OciService


class OciStorage(OciService):
    namespace = "acmens"

    def __init__(self):
        super().__init__()
        self.bucket = Bucket("perf", 10 << 20, not_found="ObjectNotFound")
        self.identity = OciIdentity()

    def handle(self, request):
        self.identity.authenticate(request)
        pattern = "/n/([^/]+)/b/([^/]+)/(o|u|actions)(?:/(.+))?"
        route = re.fullmatch(pattern, request.path)
        require(route, 404, "NotFound")
        namespace, bucket, kind, key = route.groups()
        known = (namespace, bucket) == (self.namespace, self.bucket.name)
        require(known, 404, "BucketNotFound")
        if request.method == "PUT":
            require("Content-Length" in request.headers, 411, "MissingContentLength")
        if request.method == "POST":
            is_json = request.headers.get_content_type() == "application/json"
            require(is_json, 415, "UnsupportedMediaType")
        if kind == "u":
            return self._multipart(request, key)
        if kind == "actions":
            require((request.method, key) == ("POST", "renameObject"), 404, "NotFound")
            return self._rename(json.loads(request.body))
        match request.method:
            case "GET" if key is None:
                return self._list(request.query)
            case "PUT" if key:
                if request.headers["If-None-Match"] == "*":
                    require(key not in self.bucket.objects, 412, "IfNoneMatchFailed")
                return Response(
                    200, headers={"ETag": self.bucket.put(key, request.body).etag}
                )
            case "GET" | "HEAD":
                blob = self.bucket.get(key)
                return blob.read(request, {"ETag": blob.etag})
            case "DELETE":
                return self.bucket.delete(key)
        raise Refusal(405, "MethodNotAllowed")

    def _rename(self, details):
        blob = self.bucket.get(details["sourceName"])
        self.bucket.delete(details["sourceName"])
        self.bucket.objects[details["newName"]] = blob
        return Response(200, headers={"ETag": blob.etag})

    def _list(self, query):
        limit = int(query.get("limit", 1000))
        require(1 <= limit <= 1000, 400, "InvalidParameter", "limit out of range")
        require(
            query.get("delimiter", "/") == "/", 400, "InvalidParameter", "delimiter"
        )
        start = max(query.get("start", ""), query.get("startAfter", "") + "\0")
        keys, folders, following = self.bucket.page(
            query.get("prefix", ""), query.get("delimiter"), start, limit
        )
        wanted = {"name", *query.get("fields", "").split(",")}

        def summary(key):
            blob = self.bucket.objects[key]
            fields = {"name": key, "size": len(blob.content), "etag": blob.etag}
            fields["timeCreated"] = fields["timeModified"] = blob.timestamp()
            return {name: value for name, value in fields.items() if name in wanted}

        page = {"objects": [summary(key) for key in keys]}
        optional = {"prefixes": folders, "nextStartWith": following}
        return json_response(page | {name: it for name, it in optional.items() if it})

    def _multipart(self, request, key):
        upload_id = request.query.get("uploadId")
        match request.method:
            case "POST" if key is None:
                key = json.loads(request.body)["object"]
                upload = {"namespace": self.namespace, "bucket": self.bucket.name}
                upload |= {"object": key, "uploadId": self.bucket.begin_upload(key)}
                return json_response(upload)
            case "PUT":
                number = int(request.query.get("uploadPartNum", 0))
                part = self.bucket.put_part(key, upload_id, number, request.body)
                return Response(200, headers={"ETag": part.etag})
            case "POST":
                listed = json.loads(request.body)["partsToCommit"]
                parts = sorted((part["partNum"], part["etag"]) for part in listed)
                blob = self.bucket.complete_upload(key, upload_id, parts)
                return Response(200, headers={"ETag": blob.etag})
            case "DELETE":
                return self.bucket.abort_upload(key, upload_id)
        raise Refusal(405, "MethodNotAllowed")
