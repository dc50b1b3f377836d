"""Ways for a service to misbehave. Each takes the service and one exchange with a client."""

import socket
import struct
import time
from dataclasses import dataclass

from .messages import Refusal


@dataclass
class Rule:
    fault: object
    method: str
    fragment: str
    times: float
    fired: int = 0


def refuse(status, code, message="", headers=None):
    def fault(service, exchange):
        exchange.send(service.worded(Refusal(status, code, message, headers)))

    return fault


too_many_requests = refuse(429, "TooManyRequests")
slow_down = refuse(503, "SlowDown", "Please reduce your request rate.")
internal_error = refuse(500, "InternalError")
access_denied = refuse(403, "AccessDenied")


def reset(service, exchange):
    linger_for_no_time = struct.pack("ii", 1, 0)
    connection = exchange.connection
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger_for_no_time)
    exchange.close_connection = True
    exchange.rfile.close()
    connection.close()


def stall(service, exchange):
    """Says nothing until the client hangs up."""
    exchange.close_connection = True
    try:
        exchange.rfile.read()
    finally:
        exchange.message.given_up = time.monotonic()


def short_body(service, exchange):
    response = service.respond(exchange.message)
    exchange.send(response, only=len(response.body) // 2)
    exchange.close_connection = True


def stall_in_body(service, exchange):
    short_body(service, exchange)
    stall(service, exchange)


def lost_answer(service, exchange):
    """The request takes effect, but the client cannot know."""
    service.respond(exchange.message)
    reset(service, exchange)


def flipped_byte(service, exchange):
    response = service.respond(exchange.message)
    body = bytearray(response.body)
    body[len(body) // 2] ^= 0xFF
    response.body = bytes(body)
    exchange.send(response)


def wrong_size(service, exchange):
    """For HEAD: an object that exists is said to be a byte shorter."""
    response = service.respond(exchange.message)
    if response.status == 200:
        response.headers["Content-Length"] = int(response.headers["Content-Length"]) - 1
    exchange.send(response)


THROTTLES = [too_many_requests, slow_down]
TRANSIENT = {
    "429": too_many_requests,
    "503": slow_down,
    "500": internal_error,
    "reset": reset,
    "stall": stall,
}
