"""Stands before a real server, so that its requests can be watched and disturbed."""

import contextlib
import http.client

from .messages import Response
from .service import Service

_HOP_BY_HOP = {"connection", "keep-alive", "transfer-encoding", "expect"}


class Proxy(Service):
    def __init__(self, upstream_port):
        super().__init__()
        self.upstream_port = upstream_port

    def respond(self, request):
        upstream = http.client.HTTPConnection("127.0.0.1", self.upstream_port)
        with contextlib.closing(upstream):
            # The client signed its Host header and its target, so both pass unchanged.
            upstream.putrequest(
                request.method,
                request.target,
                skip_host=True,
                skip_accept_encoding=True,
            )
            for name, value in _end_to_end(request.headers):
                upstream.putheader(name, value)
            upstream.endheaders(request.body)
            answer = upstream.getresponse()
            headers = {
                name.title(): value for name, value in _end_to_end(answer.headers)
            }
            return Response(answer.status, answer.read(), headers)


def _end_to_end(headers):
    return [pair for pair in headers.items() if pair[0].lower() not in _HOP_BY_HOP]
