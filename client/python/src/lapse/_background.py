"""The event loop on which every blocking client of a process does its work."""

import asyncio
import os
import sys
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

from lapse.errors import ClosedError

T = TypeVar("T")


class _Background:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self.thread: threading.Thread | None = None
        # Finalizing one of these would speak on the parent's connections.
        self._inherited: list[object] = []

    def loop(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop is None:
                loop = asyncio.new_event_loop()
                self.thread = threading.Thread(target=loop.run_forever, name="lapse", daemon=True)
                self.thread.start()
                self._loop = loop
            return self._loop

    def leave_to_parent(self) -> None:
        """A forked child starts its own loop, on which each client connects anew."""
        self._inherited.append(self._loop)
        self._lock, self._loop = threading.Lock(), None


_background = _Background()
os.register_at_fork(after_in_child=_background.leave_to_parent)


def block_on(work: Coroutine[Any, Any, T]) -> T:
    if sys.is_finalizing():  # The loop's thread no longer runs.
        work.close()
        raise ClosedError("the interpreter is exiting")
    if threading.current_thread() is _background.thread:  # It would wait for itself.
        work.close()
        raise RuntimeError("a finalizer or log handler called Client on the SDK's own thread")
    future = asyncio.run_coroutine_threadsafe(work, _background.loop())
    try:
        return future.result()
    finally:
        future.cancel()  # For KeyboardInterrupt.
