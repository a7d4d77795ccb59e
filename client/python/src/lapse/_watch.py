"""A stream of changes that outlives connections and primaries."""

import asyncio
import enum
import os
from collections import deque
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from time import monotonic
from typing import Self

from grpclib.exceptions import StreamTerminatedError

from lapse._background import block_on
from lapse._cluster import Cluster
from lapse._connection import AttemptError, Connection
from lapse._node import Backoff, Node
from lapse._options import Options
from lapse._pool import Pool
from lapse._session import Token, to_token, token_of
from lapse._values import Duration, Key, to_bytes, to_seconds
from lapse._wire import WATCH, Message
from lapse.errors import ClosedError, LapseError, UnavailableError

_RESPONSE_TIMEOUT_S = 5
_UNIX_EPOCH = datetime.fromtimestamp(0, UTC)
_LATEST_MS = 253_402_300_799_999  # The end of the year 9999, where datetime ends.


class EventKind(enum.Enum):
    """What happened to a key. The values are those of watch.proto."""

    UNKNOWN = 0  # To this version of the SDK.
    WRITTEN = 1
    DEADLINE_CHANGED = 2
    DELETED = 3
    EXPIRED = 4
    EVICTED = 5
    FLUSHED = 6  # Any key may be gone or swapped. The event has no key.

    @classmethod
    def _missing_(cls, value: object) -> "EventKind":
        return cls.UNKNOWN


@dataclass(frozen=True, slots=True)
class Event:
    kind: EventKind
    key: bytes
    key_truncated: bool  # The key is longer than the 64 KiB shown.
    position: Token
    deadline: datetime | None  # The one that passed, or that the change gave the key.
    logged_at: datetime


class AsyncWatcher:
    """Iterates over changes, oldest first. `async with` begins the watch. For one task at a time.

    After UnavailableError it can be read again, and misses nothing.
    """

    def __init__(
        self, pool: Pool, options: Options, prefix: Key, after: Token | str | None
    ) -> None:
        self._pool = pool
        self._timeout_s = options.timeout_s
        self._request = WATCH.request(prefix=to_bytes(prefix), database=options.database)
        self._position = to_token(after)
        self._received = self._position  # What `_position` becomes once `_events` are taken.
        self._events: deque[Message] = deque()
        self._arrived = asyncio.Event()
        self._taken = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._failure: LapseError | None = None
        self._responses = 0
        self._closed = False

    @property
    def position(self) -> Token | None:
        """Where a later watch would go on: every change up to it has been returned."""
        return self._position

    async def next(self, timeout: Duration | None = None) -> Event | None:
        """Returns the next change, or None if there is none in time."""
        give_up_at = None if timeout is None else monotonic() + to_seconds(timeout, "timeout")
        while self._closed or not self._events:
            if not await self._wait(give_up_at):
                return None
        event = _event_of(self._events.popleft())
        self._position = event.position if self._events else self._received
        if not self._events:
            self._taken.set()
        return event

    async def close(self) -> None:
        self._closed = True
        self._arrived.set()
        if self._task is not None:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def __aenter__(self) -> Self:
        try:
            while self._responses == 0:
                await self._wait(None)
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        try:
            event = await self.next()
        except ClosedError:
            if not self._closed:
                raise
            raise StopAsyncIteration from None
        assert event is not None
        return event

    async def _wait(self, give_up_at: float | None) -> bool:
        """Waits for a response or a failure. False if the time ran out."""
        if self._closed:
            raise ClosedError("the watcher is closed")
        if (failure := self._failure) is not None:
            self._failure = None
            raise failure
        if self._task is None or self._task.done():
            cluster = self._pool.cluster()
            self._task = cluster.spawn(self._follow(cluster))
            self._task.add_done_callback(lambda _: self._arrived.set())
        self._arrived.clear()
        arrival = asyncio.ensure_future(self._arrived.wait())
        try:
            timeout_s = None if give_up_at is None else give_up_at - monotonic()
            await asyncio.wait([arrival], timeout=timeout_s)
        finally:
            arrival.cancel()
        return self._arrived.is_set()

    async def _follow(self, cluster: Cluster) -> None:
        try:
            while True:
                await self._watch_primary(cluster)
                await asyncio.sleep(Backoff().next_pause_s())
        except LapseError as failure:
            self._failure = failure

    async def _watch_primary(self, cluster: Cluster) -> None:
        """Returns when a watch that worked has ended. Raises if none begins in time."""
        deadline = monotonic() + self._timeout_s
        responses_before = self._responses
        backoff = Backoff()
        cause = ""
        while monotonic() < deadline:
            if (node := cluster.primary) is None:
                await cluster.wait_for_probe(deadline)
                cause = f"found no primary: {cluster.why_no_primary()}"
                continue
            failure = await self._watch_node(cluster, node, deadline)
            if failure is not None and failure.fatal is not None:
                raise failure.fatal
            cluster.refresh()
            if self._responses > responses_before:
                return
            cause = str(failure)
            await asyncio.sleep(min(backoff.next_pause_s(), deadline - monotonic()))
        raise UnavailableError(f"cannot watch within {self._timeout_s:g} s: {cause}")

    async def _watch_node(
        self, cluster: Cluster, node: Node, deadline: float
    ) -> AttemptError | None:
        # On a shared connection, what a slow reader leaves unread would hold up every other call.
        connection = Connection(node.address, cluster.credentials)
        task = connection.spawn(self._receive(cluster, node, connection, deadline))
        try:
            await asyncio.wait([task])
        finally:
            connection.disconnect()
        error = asyncio.CancelledError() if task.cancelled() else task.exception()
        return None if error is None else connection.explain(error, sent=False)

    async def _receive(
        self, cluster: Cluster, node: Node, connection: Connection, deadline: float
    ) -> None:
        if self._received is not None:
            self._request.after.CopyFrom(WATCH.request(after=self._received._asdict()).after)
        async with connection.stream(WATCH) as stream:
            async with asyncio.timeout(min(deadline - monotonic(), _RESPONSE_TIMEOUT_S)):
                await stream.send_message(self._request)
                response = await stream.recv_message()
            while response is not None:
                self._accept(response)
                # Reading no further leaves the backlog in the node's log rather than in memory.
                while self._events:
                    self._taken.clear()
                    await self._taken.wait()
                cluster.used = True
                if cluster.primary not in (None, node):
                    await stream.cancel()
                    return
                async with asyncio.timeout(_RESPONSE_TIMEOUT_S):
                    response = await stream.recv_message()
            raise StreamTerminatedError  # grpclib puts the node's status in its place.

    def _accept(self, response: Message) -> None:
        self._responses += 1
        self._events.extend(response.events)
        self._received = token_of(response.header.position)
        if not self._events:
            self._position = self._received
        self._arrived.set()


class Watcher:
    """Iterates over changes, oldest first. For one thread at a time, but any may close it.

    After UnavailableError it can be read again, and misses nothing.
    """

    def __init__(self, watcher: AsyncWatcher) -> None:
        self._watcher = block_on(watcher.__aenter__())
        self._pid = os.getpid()

    @property
    def position(self) -> Token | None:
        """Where a later watch would go on: every change up to it has been returned."""
        return self._watcher.position

    def next(self, timeout: Duration | None = None) -> Event | None:
        """Returns the next change, or None if there is none in time."""
        return block_on(self._own_watcher().next(timeout))

    def close(self) -> None:
        if self._pid == os.getpid():
            block_on(self._watcher.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        try:
            return block_on(self._own_watcher().__anext__())
        except StopAsyncIteration:
            raise StopIteration from None

    def _own_watcher(self) -> AsyncWatcher:
        if self._pid != os.getpid():
            raise ClosedError("the watcher belongs to the parent process; watch after its position")
        return self._watcher


def _event_of(event: Message) -> Event:
    return Event(
        kind=EventKind(event.kind),
        key=event.key,
        key_truncated=event.key_truncated,
        position=token_of(event.position),
        deadline=_time_of(event.deadline_unix_ms) if event.deadline_unix_ms else None,
        logged_at=_time_of(event.logged_at_unix_ms),
    )


def _time_of(unix_ms: int) -> datetime:
    return _UNIX_EPOCH + timedelta(milliseconds=min(max(unix_ms, 0), _LATEST_MS))
