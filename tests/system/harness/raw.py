"""Bytes on a socket, for what no Redis client would send."""

import socket

from harness.waiting import PATIENCE_S


def connect(port: int) -> socket.socket:
    return socket.create_connection(("127.0.0.1", port), PATIENCE_S)


def encode(*words: bytes) -> bytes:
    """One request in RESP."""
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(w), w) for w in words)


def last_words(connection: socket.socket, request: bytes) -> bytes:
    """Sends `request`, and returns all that comes until the node closes the connection."""
    with connection, connection.makefile("rb") as replies:
        connection.sendall(request)
        return replies.read()
