"""The batches that an application makes, blocking and for asyncio."""

from collections.abc import Mapping, Sequence
from typing import Any, Generic, Self, TypeVar

from lapse._background import block_on
from lapse._commands import Commands
from lapse._operation import Kind, Op
from lapse._options import Options
from lapse._pool import Pool
from lapse._request import Request
from lapse._wire import Message
from lapse.errors import LapseError

T = TypeVar("T")


class Slot(Generic[T]):
    """The place of one operation's result in a batch."""

    def __init__(self, op: Op[T]) -> None:
        self._op = op
        self._result: Message | None = None
        self._failure: LapseError | None = None

    def result(self) -> T:
        """Returns the operation's result, or raises its error."""
        if self._result is None:
            raise self._failure or RuntimeError("the batch has not run to its end")
        return self._op.outcome(self._result)


class Atomic(Op[list[Message]]):
    """Operations that travel, run and are retried as one. Its value is their Results."""

    __slots__ = ("_parts",)

    def __init__(self, parts: Sequence[Op[Any]]) -> None:
        self.kind = max(part.kind for part in parts)
        self.size = sum(part.size for part in parts) + 12
        self._parts = parts

    def classify(self, kinds: Mapping[bytes, Kind]) -> None:
        for part in self._parts:
            part.classify(kinds)
        self.kind = max(part.kind for part in self._parts)

    def add_to(self, operations: Message) -> None:
        parts = operations.add().atomic.operations
        for part in self._parts:
            part.add_to(parts)

    def value_of(self, result: Message) -> list[Message]:
        return list(result.atomic.results)


class BatchBase(Commands):
    def __init__(self, pool: Pool, options: Options, atomic: bool = False) -> None:
        self._atomic = atomic
        self._pool = pool
        self._options = options
        self._slots: list[Slot[Any]] = []

    def _submit(self, op: Op[T]) -> Slot[T]:
        self._slots.append(Slot(op))
        return self._slots[-1]

    async def _run(self, raise_on_error: bool) -> None:
        slots, self._slots = self._slots, []
        if not slots:
            return
        results: list[Message] = []
        ops = [slot._op for slot in slots]
        try:
            if self._atomic:
                results = await Request([Atomic(ops)], self._options).run(self._pool)
            else:
                await Request(ops, self._options, results).run(self._pool)
        except LapseError as failure:
            for slot in slots:
                slot._failure = failure
            raise
        finally:
            for slot, result in zip(slots, results, strict=False):
                slot._result = result
        for slot, result in zip(slots, results, strict=True):
            if raise_on_error and result.HasField("error"):
                slot.result()


class Batch(BatchBase):
    """Operations that run in order, in one round trip, when `with` ends or on `run`."""

    def run(self, *, raise_on_error: bool = True) -> None:
        """One operation's error stops no other. The first is raised once all have run."""
        block_on(self._run(raise_on_error))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is None:
            self.run()


class AsyncBatch(BatchBase):
    """Operations that run in order, in one round trip, when `async with` ends or on `run`."""

    async def run(self, *, raise_on_error: bool = True) -> None:
        """One operation's error stops no other. The first is raised once all have run."""
        await self._run(raise_on_error)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, error_type: object, *_: object) -> None:
        if error_type is None:
            await self.run()
