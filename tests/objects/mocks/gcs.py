"""Google Cloud Storage's XML API, for one bucket."""

import json
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import jwt
from harness.confidential import new_secret
from harness.keys import key_pem, rsa_key

from .bucket import Bucket
from .messages import Refusal, Response, require, xml_response
from .service import Service

EMAIL = "bench@project.example"
KEY_ID = "0123456789abcdef"
SCOPE = "https://www.googleapis.com/auth/cloud-platform"


def _elements(**values):
    return "".join(
        f"<{tag}>{escape(str(text))}</{tag}>" for tag, text in values.items()
    )


def _identifying_headers(blob):
    return {"ETag": f'"{blob.etag}"', "X-Goog-Generation": int(blob.modified * 1e6)}


class Gcs(Service):
    def __init__(self):
        super().__init__()
        self.bucket = Bucket("perf-results", 5 << 20, not_found="NoSuchKey")
        self.access_token = new_secret("ya29.")

    def write_key_file(self, folder, owner="service account"):
        account = {
            "type": "service_account",
            "project_id": "project",
            "private_key_id": KEY_ID,
            "private_key": key_pem(rsa_key(owner)),
            "client_email": EMAIL,
        }
        path = folder / "service-account.json"
        path.write_text(json.dumps(account))
        return path

    def handle(self, request):
        self._authenticate(request)
        bucket, _, key = request.path[1:].partition("/")
        require(bucket == self.bucket.name, 404, "NoSuchBucket")
        if request.method in ("PUT", "POST"):
            require("Content-Length" in request.headers, 411, "MissingContentLength")
        if not key:
            return self._list(request)
        if "uploads" in request.query or "uploadId" in request.query:
            return self._multipart(request, key)
        match request.method:
            case "PUT" if "x-goog-copy-source" in request.headers:
                return self._copy(request.headers["x-goog-copy-source"], key)
            case "PUT":
                if request.headers["x-goog-if-generation-match"] == "0":
                    require(key not in self.bucket.objects, 412, "PreconditionFailed")
                blob = self.bucket.put(key, request.body)
                return Response(200, headers=_identifying_headers(blob))
            case "GET" | "HEAD":
                blob = self.bucket.get(key)
                return blob.read(request, _identifying_headers(blob))
            case "DELETE":
                return self.bucket.delete(key)
        raise Refusal(405, "MethodNotAllowed")

    def _copy(self, source, key):
        bucket, _, source_key = unquote(source).lstrip("/").partition("/")
        require(bucket == self.bucket.name, 404, "NoSuchBucket")
        blob = self.bucket.put(key, self.bucket.get(source_key).content)
        result = _elements(LastModified=blob.timestamp(), ETag=f'"{blob.etag}"')
        return xml_response("CopyObjectResult", result)

    def _authenticate(self, request):
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        require(scheme == "Bearer", 401, "AuthenticationRequired", "no bearer token")
        if token == self.access_token:
            return
        try:
            claims = jwt.decode(
                token,
                rsa_key("service account").public_key(),
                ["RS256"],
                options={"require": ["exp", "iat"]},
                leeway=60,
            )
        except jwt.InvalidTokenError as error:
            raise Refusal(401, "AuthenticationRequired", str(error)) from error
        valid = (
            jwt.get_unverified_header(token).get("kid") == KEY_ID
            and claims.get("iss") == claims.get("sub") == EMAIL
            and claims.get("scope") == SCOPE
            and claims["exp"] - claims["iat"] <= 3600
        )
        require(valid, 401, "AuthenticationRequired", f"unfit claims: {claims}")

    def _list(self, request):
        query = request.query
        is_listing = request.method == "GET" and query.get("list-type") == "2"
        require(is_listing, 400, "InvalidArgument", "only list-type=2 is served")
        start = bytes.fromhex(query.get("continuation-token", "")).decode()
        keys, folders, following = self.bucket.page(
            query.get("prefix", ""),
            query.get("delimiter"),
            max(start, query.get("start-after", "") + "\0"),
            int(query.get("max-keys", 1000)),
        )
        text = _elements(
            Name=self.bucket.name,
            KeyCount=len(keys) + len(folders),
            IsTruncated="true" if following else "false",
        )
        if following:
            text += _elements(NextContinuationToken=following.encode().hex())
        for key in keys:
            blob = self.bucket.objects[key]
            entry = _elements(
                Key=key,
                LastModified=blob.timestamp(),
                ETag=f'"{blob.etag}"',
                Size=len(blob.content),
            )
            text += f"<Contents>{entry}</Contents>"
        for folder in folders:
            text += f"<CommonPrefixes>{_elements(Prefix=folder)}</CommonPrefixes>"
        return xml_response("ListBucketResult", text)

    def _multipart(self, request, key):
        upload_id = request.query.get("uploadId")
        named = _elements(Bucket=self.bucket.name, Key=key)
        match request.method:
            case "POST" if upload_id is None:
                text = named + _elements(UploadId=self.bucket.begin_upload(key))
                return xml_response("InitiateMultipartUploadResult", text)
            case "PUT":
                number = int(request.query.get("partNumber", 0))
                part = self.bucket.put_part(key, upload_id, number, request.body)
                return Response(200, headers={"ETag": f'"{part.etag}"'})
            case "POST":
                parts = [
                    (
                        int(part.findtext("{*}PartNumber")),
                        part.findtext("{*}ETag").strip('"'),
                    )
                    for part in ElementTree.fromstring(request.body)
                ]
                blob = self.bucket.complete_upload(key, upload_id, parts)
                text = named + _elements(ETag=f'"{blob.etag}"')
                headers = _identifying_headers(blob)
                return xml_response("CompleteMultipartUploadResult", text, 200, headers)
            case "DELETE":
                return self.bucket.abort_upload(key, upload_id)
        raise Refusal(405, "MethodNotAllowed")
