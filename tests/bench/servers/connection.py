"""A connection to a server on loopback, on which no wait is unbounded."""

import select
import socket
import struct
from typing import NamedTuple, Self

from bench.servers.errors import BenchError

TIMEOUT_S = 30


class Exchange(NamedTuple):
    """One or more requests, and the only bytes that may answer them."""

    request: bytes
    reply: bytes


class Connection:
    def __init__(self, sock: socket.socket) -> None:
        # Python's own timeouts would add a poll to each call, and slow the load.
        timeout = struct.pack("ll", TIMEOUT_S, 0)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, timeout)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, timeout)
        self._socket = sock

    @classmethod
    def open(cls, port: int) -> Self:
        sock = socket.create_connection(("127.0.0.1", port))
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return cls(sock)

    def close(self) -> None:
        self._socket.close()

    def send(self, request: bytes) -> None:
        self._socket.sendall(request)

    def confirm(self, reply: bytes) -> None:
        """Reads `reply`, and fails as soon as anything else arrives."""
        while reply:
            reply = self.confirm_some(reply)

    def confirm_some(self, reply: bytes) -> bytes:
        """Reads as much of `reply` as has arrived, one byte at least, and returns the rest."""
        data = self._receive(len(reply))
        if not reply.startswith(data):
            first_wrong = next(i for i, byte in enumerate(data) if byte != reply[i])
            at = max(0, first_wrong - 16)
            raise BenchError(f"it answered {data[at:][:100]!r}, not {reply[at:][:100]!r}")
        return reply[len(data) :]

    def is_readable(self) -> bool:
        return bool(select.select([self._socket], [], [], 0)[0])

    def perform(self, exchange: Exchange) -> None:
        self.send(exchange.request)
        self.confirm(exchange.reply)

    def read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            data += self._receive(size - len(data))
        return data

    def read_lines(self, count: int) -> list[bytes]:
        """Requires: no more than these are on their way."""
        data = b""
        while data.count(b"\n") < count:
            data += self._receive(65536)
        return data.splitlines(keepends=True)

    def read_line(self) -> bytes:
        """The next line without its CRLF. Nothing beyond it is consumed."""
        line = b""
        while not line.endswith(b"\n"):
            waiting = self._receive(256, socket.MSG_PEEK)
            line += self._receive(waiting.find(b"\n") + 1 or len(waiting))
        return line.removesuffix(b"\r\n")

    def _receive(self, max_size: int, flags: int = 0) -> bytes:
        try:
            data = self._socket.recv(max_size, flags)
        except BlockingIOError:
            raise BenchError(f"it did not answer in {TIMEOUT_S} s") from None
        if not data:
            raise ConnectionResetError("it closed the connection")
        return data
