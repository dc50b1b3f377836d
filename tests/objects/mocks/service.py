"""A threaded HTTP/1.1 server on loopback that logs requests and applies fault rules."""

import contextlib
import http.server
import math
import socketserver
import threading
import traceback
from xml.sax.saxutils import escape

from .faults import Rule
from .messages import Refusal, Request, xml_response


class Service:
    """Subclasses define `handle(request)`, which returns a response or raises a refusal."""

    def __init__(self):
        self.log, self.rules, self.crashes = [], [], []
        self.lock = threading.RLock()

    def inject(self, fault, method=None, fragment="", times=math.inf):
        """Applies `fault` to the first requests whose decoded target has `fragment`."""
        rule = Rule(fault, method, fragment, times)
        self.rules.append(rule)
        return rule

    def requests(self, method=None, fragment=""):
        return [request for request in self.log if request.matches(method, fragment)]

    def worded(self, refusal):
        text = (
            f"<Code>{refusal.code}</Code><Message>{escape(refusal.message)}</Message>"
        )
        return xml_response("Error", text, refusal.status, refusal.headers)

    def respond(self, request):
        try:
            with self.lock:
                return self.handle(request)
        except Refusal as refusal:
            print(f"{request}: {refusal.status} {refusal.message}")
            return self.worded(refusal)

    def admit(self, request):
        """Logs the request, and returns the fault that it is to meet, if any."""
        with self.lock:
            self.log.append(request)
            for rule in self.rules:
                if rule.fired < rule.times and request.matches(
                    rule.method, rule.fragment
                ):
                    rule.fired += 1
                    return rule.fault
        return None

    @contextlib.contextmanager
    def serving(self, tls=None):
        with _Listener(("127.0.0.1", 0), _Exchange) as listener:
            listener.service = self
            if tls:
                listener.socket = tls.server_context().wrap_socket(
                    listener.socket, server_side=True, do_handshake_on_connect=False
                )
            self.host = f"127.0.0.1:{listener.server_address[1]}"
            self.url = f"{'https' if tls else 'http'}://{self.host}"
            threading.Thread(target=listener.serve_forever, args=[0.02]).start()
            try:
                yield self
            finally:
                listener.shutdown()
        assert not self.crashes, self.crashes[0]


class _Listener(socketserver.ThreadingTCPServer):
    daemon_threads = True
    # A dropped connection would count as a retry that no test injected.
    request_queue_size = 4096


class _Exchange(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        try:
            super().handle()
        except (OSError, EOFError):
            pass  # The client hung up, as it may.
        except Exception:
            self.server.service.crashes.append(traceback.format_exc())
            raise

    def serve(self):
        service = self.server.service
        self.message = Request(self.command, self.path, self.headers, self.read_body())
        if fault := service.admit(self.message):
            fault(service, self)
        elif "Transfer-Encoding" in self.headers:
            self.close_connection = True
            self.send(service.worded(Refusal(411, "MissingContentLength")))
        else:
            self.send(service.respond(self.message))
        self.message.body = None  # The log would otherwise hold every upload.

    do_GET = do_HEAD = do_PUT = do_POST = do_PATCH = do_DELETE = do_CONNECT = serve

    def read_body(self):
        size = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(size)
        if len(body) < size:
            raise EOFError
        return body

    def send(self, response, only=None):
        body = b"" if self.command == "HEAD" else response.body[:only]
        self.message.status, self.message.answer_size = response.status, len(body)
        self.send_response_only(response.status)
        defaults = {"Date": self.date_time_string()}
        if response.status != 204:
            defaults["Content-Length"] = len(response.body)
        for name, value in (defaults | response.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
