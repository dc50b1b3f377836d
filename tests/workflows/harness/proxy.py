"""Stands between ssh and the test's sshd, to cut the connection or let it fall silent."""

import contextlib
import select
import socket
import threading

from .sshd import LOOPBACK


class Proxy:
    def __init__(self, sshd, cleanup):
        self._listener = socket.create_server((LOOPBACK, 0))
        self.port = self._listener.getsockname()[1]
        self._behind = (sshd.address, sshd.port)
        self._peers, self._is_frozen = {}, False
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()
        cleanup.callback(self.cut)
        sshd.trust(self.port)

    def _serve(self):
        while not self._is_frozen:
            for end in select.select([self._listener, *self._peers], [], [], 0.02)[0]:
                if end is self._listener:
                    near, far = end.accept()[0], socket.create_connection(self._behind)
                    self._peers |= {near: far, far: near}
                elif end in self._peers:
                    self._pass_on(end)

    def _pass_on(self, end):
        with contextlib.suppress(ConnectionError):
            if data := end.recv(1 << 16):
                return self._peers[end].sendall(data)
        self._peers.pop(self._peers.pop(end)).close()

    def freeze(self):
        """Neither side is told."""
        self._is_frozen = True
        self._thread.join()

    def cut(self):
        self.freeze()
        for end in [self._listener, *self._peers]:
            end.close()
