"""Waiting for a condition, which is what a test does instead of sleeping."""

import time
from collections.abc import Callable
from typing import TypeVar

PATIENCE_S = 60

T = TypeVar("T")


def wait_until(condition: Callable[[], T | None], what: str = "the condition held") -> T:
    """Returns the first result that is true."""
    began = time.monotonic()
    while not (result := condition()):
        waited_s = time.monotonic() - began
        if waited_s > PATIENCE_S:
            raise TimeoutError(f"waited in vain until {what}")
        # A short wait ends promptly, and a long one leaves the CPU to the other tests.
        time.sleep(min(0.002 + waited_s / 10, 0.05))
    return result
