"""Waiting for a condition, which is what a test does instead of sleeping."""

import time
from collections.abc import Callable
from typing import TypeVar

PATIENCE_S = 60

T = TypeVar("T")


def wait_until(condition: Callable[[], T | None], what: str = "the condition held") -> T:
    """Returns the first result that is true."""
    give_up_at = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        if time.monotonic() > give_up_at:
            raise TimeoutError(f"waited in vain until {what}")
        time.sleep(0.01)
    return result
