"""An in-memory Redis (fakeredis) on a unix socket, for a machine with no redis-server."""

import socket
import sys
from types import SimpleNamespace
from typing import Any

from fakeredis import TcpFakeServer


class _Server(TcpFakeServer):
    address_family = socket.AF_UNIX

    def __init__(self, path: Any) -> None:
        super().__init__(path)
        self.daemon_threads = True
        # Subclass fakeredis's request handler at run time, since that class cannot be imported by a
        # public name.
        bases: Any = (_WholeReplies, self.RequestHandlerClass)
        self.RequestHandlerClass = type("Handler", bases, {})

    def get_request(self) -> tuple[socket.socket, Any]:
        connection, _ = super().get_request()
        # fakeredis needs a distinct address for each client.
        return connection, ("unix", next(self.client_ids))


class _WholeReplies:
    """Sends replies in blocking mode, because fakeredis truncates a reply that is larger than the
    socket's buffer.
    """

    def setup(self: Any) -> None:
        def write(reply: bytes) -> None:
            self.connection.setblocking(True)
            self.connection.sendall(reply)
            self.connection.setblocking(False)

        super().setup()  # type: ignore[misc]
        self.writer.writer = SimpleNamespace(write=write, flush=lambda: None)


if __name__ == "__main__":
    _Server(sys.argv[1]).serve_forever()
