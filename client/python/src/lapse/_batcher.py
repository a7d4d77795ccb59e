"""Gathers concurrent calls into batches on one Pipeline stream."""

import asyncio
import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from time import monotonic
from typing import Any, NamedTuple

from grpclib.client import Stream
from grpclib.exceptions import StreamTerminatedError

from lapse._connection import AttemptError, Connection
from lapse._operation import Op
from lapse._session import Session, Token, token_of
from lapse._wire import PIPELINE, ROLE_PRIMARY, Message

_BATCH_OPERATIONS = 256
_BATCH_BYTES = 1 << 20
# Enough to keep both ends busy. What waits behind them is known not to have run.
_BATCHES_IN_FLIGHT = 4


class Header(NamedTuple):
    from_primary: bool
    position: Token


def header_of(response: Message) -> Header:
    return Header(response.header.role == ROLE_PRIMARY, token_of(response.header.position))


@dataclass(slots=True, eq=False)
class Call:
    """Operations that stay together and in order."""

    # The whole batch's, since an object for each call would keep the garbage collector busy.
    # It is done early if the caller is cancelled or out of time.
    answer: asyncio.Future[tuple[list[Message], Header]]
    ops: Sequence[Op[Any]]
    size: int
    bound: Message
    writer: Session | None
    deadline: float
    start: int = 0  # Where this call's results begin.


class Batcher:
    """Each call gets its results, or an AttemptError by its deadline."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._queue: deque[Call] = deque()
        self._in_flight: deque[list[Call]] = deque()
        self._task: asyncio.Task[None] | None = None
        self._may_send = asyncio.Event()
        # One timer serves all calls, since one each would cost as much as the rest of a call.
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = math.inf

    def submit(self, call: Call) -> None:
        self._queue.append(call)
        if call.deadline < self._timer_at:
            self._set_timer(call.deadline)
        if self._task is None:
            self._task = self._connection.spawn(self._run())
            self._task.add_done_callback(self._fail_all)
        self._may_send.set()

    @property
    def busy(self) -> bool:
        return any(not call.answer.done() for call in chain(self._queue, self._sent()))

    def fail_retryable(self, cause: str) -> None:
        """Fails the calls that are safe to try on another node."""
        for call in chain(self._queue, (call for call in self._sent() if call.writer is None)):
            _fail(call, AttemptError(cause))
        self._queue.clear()

    def _sent(self) -> Iterator[Call]:
        return chain.from_iterable(self._in_flight)

    async def _run(self) -> None:
        async with self._connection.stream(PIPELINE) as stream:
            # An empty batch goes first, so that a failure to connect leaves no write in doubt.
            await stream.send_message(PIPELINE.request())
            await stream.recv_message()
            sender = self._connection.spawn(self._send(stream))
            try:
                while (response := await stream.recv_message()) is not None:
                    self._deliver(response)
                    del response
            finally:
                sender.cancel()
            raise StreamTerminatedError  # grpclib puts the node's status in its place.

    async def _send(self, stream: Stream[Message, Message]) -> None:
        """It wakes after the callers that were ready with it have all queued their calls."""
        while True:
            await self._may_send.wait()
            self._may_send.clear()
            while self._queue and len(self._in_flight) < _BATCHES_IN_FLIGHT:
                if calls := self._take_batch():
                    self._in_flight.append(calls)
                    await stream.send_message(_request_of(calls))
                    del calls  # Or they, and their values, live until the next batch.

    def _take_batch(self) -> list[Call]:
        calls: list[Call] = []
        queue = self._queue
        count = size = 0
        while queue and count < _BATCH_OPERATIONS:
            call = queue[0]
            if not call.answer.done():
                size += call.size
                if size > _BATCH_BYTES and calls:
                    break
                count += len(call.ops)
                calls.append(call)
            queue.popleft()
        return calls

    def _deliver(self, response: Message) -> None:
        header = header_of(response)
        results = list(response.results)
        answer = (results, header)
        start = 0
        observer = None
        for call in self._in_flight.popleft():
            end = start + len(call.ops)
            # A write counts even if its caller has gone.
            writer = call.writer
            if writer is not None and writer is not observer and any_succeeded(results[start:end]):
                writer.observe(header.position)
                observer = writer
            if not call.answer.done():
                call.start = start
                call.answer.set_result(answer)
            start = end
        if self._queue:
            self._may_send.set()

    def _fail_all(self, task: asyncio.Task[None]) -> None:
        error = (None if task.cancelled() else task.exception()) or StreamTerminatedError()
        for call in self._sent():
            failure = self._connection.explain(error, sent=True)
            failure.sent = True  # The status may be that of a later batch.
            _fail(call, failure)
        for call in self._queue:
            _fail(call, self._connection.explain(error, sent=False))
        self._in_flight.clear()
        self._queue.clear()
        self._task = None
        self._set_timer(math.inf)

    def _set_timer(self, at: float) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer_at = at
        if at < math.inf:
            self._timer = asyncio.get_running_loop().call_later(at - monotonic(), self._expire)

    def _expire(self) -> None:
        now = monotonic()
        earliest = math.inf
        for calls, sent in ((self._sent(), True), (iter(self._queue), False)):
            for call in calls:
                if call.deadline > now:
                    earliest = min(earliest, call.deadline)
                elif not call.answer.done():
                    _fail(call, self._connection.explain(TimeoutError(), sent=sent))
        self._queue = deque(call for call in self._queue if not call.answer.done())
        # Each pass visits every call, so many that fall due one by one must share passes.
        self._set_timer(max(earliest, now + 0.01))


def any_succeeded(results: Sequence[Message]) -> bool:
    return any(not result.HasField("error") for result in results)


def _fail(call: Call, error: AttemptError) -> None:
    if not call.answer.done():
        call.answer.set_exception(error)
        call.answer.exception()  # Its caller may be cancelled before it looks.


def _request_of(calls: Sequence[Call]) -> Message:
    request = PIPELINE.request()
    operations = request.operations
    shared_bound = calls[0].bound
    request.bound.CopyFrom(shared_bound)
    for call in calls:
        for op in call.ops:
            op.add_to(operations)
        if call.bound is not shared_bound:
            for copy in operations[-len(call.ops) :]:
                getattr(copy, copy.WhichOneof("request")).bound.CopyFrom(call.bound)
    return request
