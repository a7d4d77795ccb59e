"""The calls on hashes, lists, sets and sorted sets. Each is the Redis command of its name."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

from lapse._operation import Op, OpSource, as_is, operation
from lapse._values import Key, Value, items_of


class Collections(OpSource):
    @operation
    def hset(self, key: Key, fields: Mapping[Any, Value]) -> Op[int]:
        """Writes fields, and returns how many are new."""
        return self._write(int, "hset", key, *chain.from_iterable(items_of(fields, "fields")))

    @operation
    def hget(self, key: Key, field: Value) -> Op[bytes | None]:
        return self._read(as_is, "hget", key, field)

    @operation
    def hmget(self, key: Key, *fields: Value) -> Op[list[bytes | None]]:
        return self._read(list, "hmget", key, *fields)

    @operation
    def hgetall(self, key: Key) -> Op[dict[bytes, bytes]]:
        return self._read(dict, "hgetall", key)

    @operation
    def hdel(self, key: Key, *fields: Value) -> Op[int]:
        return self._write(int, "hdel", key, *fields)

    @operation
    def hincrby(self, key: Key, field: Value, delta: int = 1) -> Op[int]:
        return self._write(int, "hincrby", key, field, delta)

    @operation
    def hlen(self, key: Key) -> Op[int]:
        return self._read(int, "hlen", key)

    @operation
    def lpush(self, key: Key, *items: Value) -> Op[int]:
        """Adds each item at the front, and returns the length."""
        return self._write(int, "lpush", key, *items)

    @operation
    def rpush(self, key: Key, *items: Value) -> Op[int]:
        return self._write(int, "rpush", key, *items)

    @operation
    def lpop(self, key: Key) -> Op[bytes | None]:
        return self._write(as_is, "lpop", key)

    @operation
    def rpop(self, key: Key) -> Op[bytes | None]:
        return self._write(as_is, "rpop", key)

    @operation
    def lrange(self, key: Key, first: int = 0, last: int = -1) -> Op[list[bytes]]:
        """Returns a run of items, `last` included. A negative index counts from the end."""
        return self._read(list, "lrange", key, first, last)

    @operation
    def ltrim(self, key: Key, first: int, last: int) -> Op[None]:
        return self._write(lambda _: None, "ltrim", key, first, last)

    @operation
    def llen(self, key: Key) -> Op[int]:
        return self._read(int, "llen", key)

    @operation
    def sadd(self, key: Key, *members: Value) -> Op[int]:
        """Adds members, and returns how many are new."""
        return self._write(int, "sadd", key, *members)

    @operation
    def srem(self, key: Key, *members: Value) -> Op[int]:
        return self._write(int, "srem", key, *members)

    @operation
    def sismember(self, key: Key, member: Value) -> Op[bool]:
        return self._read(bool, "sismember", key, member)

    @operation
    def smembers(self, key: Key) -> Op[set[bytes]]:
        return self._read(set, "smembers", key)

    @operation
    def scard(self, key: Key) -> Op[int]:
        return self._read(int, "scard", key)

    @operation
    def zadd(self, key: Key, scores: Mapping[Any, float]) -> Op[int]:
        """Writes members' scores, and returns how many members are new."""
        pairs = ((score, member) for member, score in items_of(scores, "scores"))
        return self._write(int, "zadd", key, *chain.from_iterable(pairs))

    @operation
    def zincrby(self, key: Key, delta: float, member: Value) -> Op[float]:
        return self._write(float, "zincrby", key, delta, member)

    @operation
    def zrem(self, key: Key, *members: Value) -> Op[int]:
        return self._write(int, "zrem", key, *members)

    @operation
    def zscore(self, key: Key, member: Value) -> Op[float | None]:
        return self._read(_optional_score, "zscore", key, member)

    @operation
    def zrank(self, key: Key, member: Value, *, reverse: bool = False) -> Op[int | None]:
        return self._read(as_is, "zrevrank" if reverse else "zrank", key, member)

    @operation
    def zrange(
        self, key: Key, first: int = 0, last: int = -1, *, reverse: bool = False
    ) -> Op[list[tuple[bytes, float]]]:
        """Returns members with their scores, by rank, `last` included."""
        name = "zrevrange" if reverse else "zrange"
        return self._read(_scored, name, key, first, last, "withscores")

    @operation
    def zrangebyscore(self, key: Key, low: float, high: float) -> Op[list[tuple[bytes, float]]]:
        """Returns members with their scores, both bounds included."""
        return self._read(_scored, "zrangebyscore", key, low, high, "withscores")

    @operation
    def zcard(self, key: Key) -> Op[int]:
        return self._read(int, "zcard", key)


def _optional_score(reply: bytes | None) -> float | None:
    return None if reply is None else float(reply)


def _scored(reply: list[bytes]) -> list[tuple[bytes, float]]:
    return list(zip(reply[::2], map(float, reply[1::2]), strict=True))
