"""Pipelines steps, and keeps all that a client library would hide of their replies."""

import selectors
import socket
from typing import Any, NamedTuple

from differential.grammar import Step
from harness import raw
from harness.waiting import PATIENCE_S

# A PING follows each step, so replies are cut apart unparsed, and most are never parsed.
AFTER_STEP, AFTER_ALL = b"~~ end of a step ~~", b"~~ end of all steps ~~"
AGGREGATES = "*~%>"


class Reply(NamedTuple):
    kind: str  # RESP's first byte.
    value: Any  # A list of replies, a map's too, or bytes, or None for a length of -1.

    def __str__(self) -> str:
        if self.value is None:
            return "nil" if self.kind == "$" else "nil array"
        if self.kind in AGGREGATES:
            return f"{self.kind.strip('*')}[{', '.join(map(str, self.value))}]"
        return self.kind + repr(self.value)[2:-1]


def parse(data: bytes) -> list[Reply]:
    position = 0

    def read() -> Reply:
        nonlocal position
        end = data.index(b"\r\n", position)
        kind, line = chr(data[position]), data[position + 1 : end]
        position = end + 2
        if kind in "$*" and line == b"-1":
            return Reply(kind, None)
        if kind in "$=":
            position += int(line) + 2
            return Reply(kind, data[end + 2 : position - 2])
        if kind in AGGREGATES:
            return Reply(kind, [read() for _ in range(int(line) * (2 if kind == "%" else 1))])
        return Reply(kind, line)

    replies = []
    while position < len(data):
        replies.append(read())
    return replies


def bulk(text: bytes) -> bytes:
    return b"$%d\r\n%s\r\n" % (len(text), text)


def exchange(steps: list[Step], *connections: socket.socket) -> list[list[bytes]]:
    """For each connection, the bytes that answer each step."""
    ping = raw.encode(b"PING", AFTER_STEP)
    sent = b"".join(b"".join([raw.encode(*request) for request in step]) + ping for step in steps)
    unsent = dict.fromkeys(connections, memoryview(sent + raw.encode(b"PING", AFTER_ALL)))
    received = {connection: bytearray() for connection in connections}
    with selectors.DefaultSelector() as selector:
        for connection in connections:
            selector.register(connection, selectors.EVENT_READ | selectors.EVENT_WRITE, connection)
        while selector.get_map():
            ready = selector.select(PATIENCE_S)
            if not ready:
                done = [data.count(bulk(AFTER_STEP)) for data in received.values()]
                raise TimeoutError(f"the servers answered {done} steps of {len(steps)}")
            for key, events in ready:
                connection = key.data
                if events & selectors.EVENT_WRITE:
                    unsent[connection] = unsent[connection][connection.send(unsent[connection]) :]
                    if not unsent[connection]:
                        selector.modify(connection, selectors.EVENT_READ, connection)
                if events & selectors.EVENT_READ:
                    if not (data := connection.recv(1 << 18)):
                        raise ConnectionError(f"closed after {received[connection][-200:]!r}")
                    received[connection] += data
                    if received[connection].endswith(bulk(AFTER_ALL)):
                        selector.unregister(connection)
    return [bytes(data).split(bulk(AFTER_STEP))[:-1] for data in received.values()]


def ask(connection: socket.socket, step: Step) -> list[Reply]:
    return parse(exchange([step], connection)[0][0])
