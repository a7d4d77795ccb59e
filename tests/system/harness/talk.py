"""A RESP connection that shows replies and pushes just as they come."""

import select
import socket
from contextlib import ExitStack
from typing import Any

from harness.raw import encode
from harness.waiting import PATIENCE_S


def _to_bytes(word: object) -> bytes:
    return word if isinstance(word, bytes) else str(word).encode()


class Talk:
    """A reply is an int, a list, None for RESP3's nil, or text: a string, or a line such as "+OK".

    A map, set or push is a list that begins with its mark, as in [">", "message", ...].
    """

    def __init__(self, stack: ExitStack, where: int | str) -> None:
        """`where` is a port or the path of a Unix socket."""
        family = socket.AF_INET if isinstance(where, int) else socket.AF_UNIX
        self.socket = stack.enter_context(socket.socket(family))
        self.socket.settimeout(PATIENCE_S)
        self.socket.connect(("127.0.0.1", where) if isinstance(where, int) else where)
        self._replies = stack.enter_context(self.socket.makefile("rb"))

    def __call__(self, *words: object) -> Any:
        self.send(words)
        return self.read()

    def send(self, *requests: Any) -> None:
        """Each is a sequence of words, or a string of them."""
        lists = (words.split() if isinstance(words, str) else words for words in requests)
        self.socket.sendall(b"".join(encode(*map(_to_bytes, words)) for words in lists))

    def read(self) -> Any:
        line = self._replies.readline().decode("latin-1")
        if not line:
            raise EOFError("the node closed the connection")
        mark, rest = line[0], line[1:-2]
        if mark == "_" or (mark in "$*" and rest == "-1"):
            return None if mark == "_" else line[:-2]
        if mark == ":":
            return int(rest)
        if mark in "$=":
            return self._replies.read(int(rest) + 2)[:-2].decode("latin-1")
        if mark in "*~>%":
            items = [self.read() for _ in range(int(rest) * (2 if mark == "%" else 1))]
            return items if mark == "*" else [mark, *items]
        return line[:-2]

    def stays_silent(self, span_s: float = 0.3) -> bool:
        """Requires: all that came earlier has been read."""
        return not select.select([self.socket], [], [], span_s)[0]

    def rest(self) -> bytes:
        """All that comes until the node closes the connection."""
        return self._replies.read()

    def close(self) -> None:
        self._replies.close()
        self.socket.close()
