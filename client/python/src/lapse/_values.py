"""Turns an application's keys, values and times into the protocol's."""

import math
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any, TypeAlias

from lapse._wire import Message

Key: TypeAlias = str | bytes
Value: TypeAlias = str | bytes | bytearray | memoryview | int | float
Duration: TypeAlias = float | timedelta

_MAX_SECONDS = 315_576_000_000  # Protobuf's limit.


def to_bytes(value: Value) -> bytes:
    if type(value) is bytes:
        return value
    if isinstance(value, str):
        return value.encode()
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if isinstance(value, float):
        return repr(float(value)).encode()
    if isinstance(value, int) and not isinstance(value, bool):
        return b"%d" % value
    raise TypeError(f"a key or value must be str, bytes or a number, not {type(value).__name__}")


def items_of(mapping: Mapping[Any, Value], name: str) -> Iterable[tuple[Any, Value]]:
    if not isinstance(mapping, Mapping):
        raise TypeError(f"{name} must be a mapping, not {type(mapping).__name__}")
    return mapping.items()


def to_seconds(duration: Duration, name: str) -> float:
    if isinstance(duration, timedelta):
        duration = duration.total_seconds()
    elif isinstance(duration, bool) or not isinstance(duration, int | float):
        raise TypeError(f"{name} must be seconds or a timedelta, not {type(duration).__name__}")
    if not abs(duration) <= _MAX_SECONDS:
        raise ValueError(f"{name} must be a number of seconds within 10,000 years")
    return duration


def to_positive_seconds(duration: Duration, name: str) -> float:
    seconds = to_seconds(duration, name)
    if seconds <= 0:
        raise ValueError(f"{name} must be positive, not {seconds:g} s")
    return seconds


def write_time(field: Message, seconds: float) -> None:
    """Fills a Duration or a Timestamp. A positive time stays positive, and a negative one is 0."""
    microseconds = max(round(seconds * 1e6), 1) if seconds > 0 else 0
    field.seconds = microseconds // 1_000_000
    field.nanos = microseconds % 1_000_000 * 1000


def write_deadline(field: Message, deadline: datetime) -> None:
    if not isinstance(deadline, datetime):
        raise TypeError(f"deadline must be a datetime, not {type(deadline).__name__}")
    write_time(field, deadline.timestamp())


def read_ttl(response: Message) -> float | None:
    if not response.found:
        return None
    if not response.HasField("ttl"):
        return math.inf
    return float(response.ttl.seconds + response.ttl.nanos / 1e9)
