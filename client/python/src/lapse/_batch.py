"""Explicit batches."""

from typing import Any, Generic, TypeVar

from lapse._commands import Commands
from lapse._operation import Op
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


class BatchBase(Commands):
    def __init__(self, pool: Pool, options: Options) -> None:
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
        try:
            await Request([slot._op for slot in slots], self._options, results).run(self._pool)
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
