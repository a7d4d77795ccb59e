"""The calls on strings and keys, written once for both clients and their batches."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from itertools import chain
from operator import attrgetter
from typing import Any, Literal, TypeAlias, get_args

from lapse._collections import Collections
from lapse._operation import Get, Kind, Op, Reply, as_is, operation
from lapse._values import (
    Duration,
    Key,
    Value,
    items_of,
    read_ttl,
    to_bytes,
    to_positive_seconds,
    to_seconds,
    write_deadline,
    write_time,
)
from lapse._wire import Message, Operation

ExpireCondition: TypeAlias = Literal["no_deadline", "has_deadline", "later", "earlier"]

_EXPIRE_CONDITIONS = get_args(ExpireCondition)
_SET_APPLIED = attrgetter("set.applied")


class Commands(Collections):
    @operation
    def get(self, key: Key) -> Op[bytes | None]:
        """Returns the value, or None if the key is missing."""
        return Get(to_bytes(key), self._options.database)

    @operation
    def set(
        self,
        key: Key,
        value: Value,
        ttl: Duration | None = None,
        *,
        deadline: datetime | None = None,
        keep_ttl: bool = False,
        if_absent: bool = False,
        if_present: bool = False,
        if_equal: Value | None = None,
    ) -> Op[bool]:
        """Writes a value. Returns False if a condition was given and not met."""
        if (ttl is not None) + (deadline is not None) + keep_ttl > 1:
            raise ValueError("give only one of ttl, deadline and keep_ttl")
        if if_absent + if_present + (if_equal is not None) > 1:
            raise ValueError("give only one of if_absent, if_present and if_equal")
        message = Operation()
        request = self._with_key(message.set, key)
        request.value = to_bytes(value)
        if ttl is not None:
            write_time(request.ttl, to_positive_seconds(ttl, "ttl"))
        elif deadline is not None:
            write_deadline(request.deadline, deadline)
        elif keep_ttl:
            request.keep_ttl = True
        if if_absent:
            request.if_absent = True
        elif if_present:
            request.if_present = True
        elif if_equal is not None:
            request.if_equal = to_bytes(if_equal)
        return Op(Kind.WRITE, message, _SET_APPLIED)

    @operation
    def mget(self, keys: Iterable[Key]) -> Op[list[bytes | None]]:
        """Returns each key's value, all as of one moment."""
        if isinstance(keys, str | bytes):
            raise TypeError("mget takes a list of keys, not one key")
        names = list(keys)
        return self._read(list, "mget", *names) if names else self._read(lambda _: [], "ping")

    @operation
    def mset(self, values: Mapping[Any, Value]) -> Op[None]:
        """Writes all the keys at once, without deadlines."""
        return self._write(lambda _: None, "mset", *chain.from_iterable(items_of(values, "values")))

    @operation
    def increment(self, key: Key, delta: int = 1) -> Op[int]:
        """Adds to an integer, and returns the sum. A missing key counts as 0."""
        return self._write(int, "incrby", key, delta)

    @operation
    def delete(self, key: Key, *more: Key) -> Op[int]:
        """Removes keys, and returns how many there were."""
        return self._write(int, "del", key, *more)

    @operation
    def delete_if_equal(self, key: Key, value: Value) -> Op[bool]:
        """Removes the key if it holds exactly this."""
        return self._write(bool, "delifeq", key, value)

    @operation
    def exists(self, key: Key) -> Op[bool]:
        return self._read(bool, "exists", key)

    @operation
    def expire(
        self,
        key: Key,
        when: Duration | datetime,
        *,
        only_if: ExpireCondition | None = None,
    ) -> Op[bool]:
        """Gives the key a deadline. Returns False if it is missing, or `only_if` is not met."""
        message = Operation()
        request = self._with_key(message.expire, key)
        if isinstance(when, datetime):
            write_deadline(request.deadline, when)
        else:
            write_time(request.ttl, to_seconds(when, "when"))
        if only_if is not None:
            if only_if not in _EXPIRE_CONDITIONS:
                raise ValueError(f"only_if must be one of {', '.join(_EXPIRE_CONDITIONS)}")
            request.condition = f"EXPIRE_CONDITION_IF_{only_if.upper()}"
        return Op(Kind.WRITE, message, attrgetter("expire.applied"))

    @operation
    def persist(self, key: Key) -> Op[bool]:
        """Takes the key's deadline away. Returns False if it had none."""
        return self._write(bool, "persist", key)

    @operation
    def ttl(self, key: Key) -> Op[float | None]:
        """Returns the seconds left: infinity if there is no deadline, None if there is no key."""
        message = Operation()
        self._with_key(message.ttl, key)
        return Op(Kind.READ, message, lambda result: read_ttl(result.ttl))

    @operation
    def command(self, name: str, *arguments: Value) -> Op[Reply]:
        """Runs any command. One that is about a node rather than keys goes to the primary."""
        return self._command(Kind.UNKNOWN, as_is, name, *arguments)

    def _scan_page(
        self, cursor: bytes, pattern: Key | None, count: int
    ) -> Op[tuple[bytes, list[bytes]]]:
        match = () if pattern is None else ("match", pattern)
        return self._read(as_is, "scan", cursor, "count", count, *match)

    def _with_key(self, request: Message, key: Key) -> Message:
        request.key = to_bytes(key)
        if database := self._options.database:
            request.database = database
        return request
