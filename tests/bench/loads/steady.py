"""Loads and questions that never wait for their answers, so that one loop can keep several up."""

import itertools
import time
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from bench.loads import load
from bench.servers.connection import Connection, Exchange
from bench.servers.protocols import RESP

WRITES_A_SECOND = 50_000
WRITES_A_BATCH = 50
PAUSE_S = 0.0001  # In each turn of such a loop, since a replica may share its core.

T = TypeVar("T")


def overwrites(count: int) -> list[Exchange]:
    """Batches for `Writer` that change the first `count` keys, in random order."""
    writes = load.writes(RESP, load.shuffled(count), None, version=1)
    return list(load.pipelined(writes, WRITES_A_BATCH))


class Writer:
    """Sends its batches round and round, on a schedule that the server cannot slow."""

    def __init__(
        self,
        connection: Connection,
        batches: Sequence[Exchange],
        interval_s: float = WRITES_A_BATCH / WRITES_A_SECOND,
    ) -> None:
        self._connection = connection
        self._batches = itertools.cycle(batches)
        self._interval_s = interval_s
        self._next_at = time.perf_counter()
        self._awaited = b""

    def keep_up(self) -> None:
        """Sends one batch at most, so that a pause of the load does not end in a burst."""
        if self._awaited and self._connection.is_readable():
            self._awaited = self._connection.confirm_some(self._awaited)
        if time.perf_counter() >= self._next_at:
            request, reply = next(self._batches)
            self._connection.send(request)
            self._awaited += reply
            self._next_at += self._interval_s

    def finish(self) -> None:
        self._connection.confirm(self._awaited)


class Question(Generic[T]):
    """Asks the same thing again and again, one at a time."""

    def __init__(
        self,
        connection: Connection,
        request: bytes,
        read: Callable[[Connection], T],
        interval_s: float = 0,
    ) -> None:
        self._connection = connection
        self._request = request
        self._read = read
        self._interval_s = interval_s
        self._next_at = 0.0
        self._asked = False

    def answer(self) -> T | None:
        """None unless a new answer has arrived."""
        if self._asked:
            return self.finish() if self._connection.is_readable() else None
        if time.perf_counter() >= self._next_at:
            self._connection.send(self._request)
            self._asked = True
            self._next_at = time.perf_counter() + self._interval_s
        return None

    def finish(self) -> T | None:
        asked, self._asked = self._asked, False
        return self._read(self._connection) if asked else None
