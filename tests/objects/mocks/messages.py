"""Requests and responses, whole and in memory."""

import json
import time
import urllib.parse
from dataclasses import dataclass, field


class Request:
    def __init__(self, method, target, headers, body):
        self.method, self.target, self.headers = method, target, headers
        self.body, self.size = body, len(body)
        self.arrived = time.monotonic()
        path, _, query = target.partition("?")
        self.path = urllib.parse.unquote(path)
        self.query = dict(urllib.parse.parse_qsl(query, keep_blank_values=True))
        self.status = self.answer_size = self.given_up = None

    def __repr__(self):
        return f"{self.method} {urllib.parse.unquote(self.target)}"

    def matches(self, method, fragment):
        return method in (None, self.method) and fragment in repr(self)


@dataclass
class Response:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)


class Refusal(Exception):
    """Ends the handling of a request; each service words it in its own format."""

    def __init__(self, status, code, message="", headers=None):
        self.status, self.code, self.message = status, code, message or code
        self.headers = headers or {}


def require(condition, status, code, message=""):
    if not condition:
        raise Refusal(status, code, message)


def json_response(document, status=200, headers=None):
    headers = {"Content-Type": "application/json", **(headers or {})}
    return Response(status, json.dumps(document).encode(), headers)


def xml_response(root, content, status=200, headers=None):
    text = f'<?xml version="1.0" encoding="UTF-8"?><{root}>{content}</{root}>'
    headers = {"Content-Type": "application/xml", **(headers or {})}
    return Response(status, text.encode(), headers)
