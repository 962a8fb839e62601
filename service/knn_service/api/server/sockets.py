"""The sockets on which several workers listen."""

import socket
import sys
from typing import Any


class OwnSocket:
    """Arrives in each worker as a socket of its own, and Linux deals the connections out among those.

    With one shared socket, the first worker to wake takes a whole burst of connections, and keeps them.
    """

    def __init__(self, bound: socket.socket) -> None:
        self._place = bound.family, bound.getsockname()
        self.claim = _claim(*bound.getsockname()[:2])
        bound.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return _bind, self._place


def for_workers(bound: socket.socket) -> Any:
    """`bound` has shown that no other server has the port."""
    return OwnSocket(bound) if sys.platform == "linux" else bound


def _claim(host: str, port: int) -> socket.socket:
    """Workers share their port with any others that ask to, so a name that only one process can hold stands for it."""
    claim = socket.socket(socket.AF_UNIX)
    try:
        claim.bind(f"\0knn-service {host} {port}")
    except OSError:
        sys.exit(f"knn-service: another server is starting on port {port}; choose another --port.")
    return claim


def _bind(family: socket.AddressFamily, address: Any) -> socket.socket:
    own = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    own.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    own.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    own.bind(address)
    return own
