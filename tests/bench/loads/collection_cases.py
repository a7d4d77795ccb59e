"""The common cases on hashes, sets, lists and sorted sets."""

from collections.abc import Callable, Iterator

from bench.loads import load
from bench.loads.cases import Case, DataSet
from bench.loads.load import PIPELINE, value
from bench.servers.connection import Exchange
from bench.servers.protocols import RESP, Protocol

RANGE_ITEMS = 10
LIST_ITEM = value(0)
ONE = b":1\r\n"


class Collections:
    """`count` of each type, with `size` members. An index names a collection and a member of it."""

    def __init__(self, count: int, size: int) -> None:
        self._count = count
        self._size = size

    def data_set(self, calls: int) -> DataSet:
        def case(title: str, call: Callable[[int], Exchange], commands: int = 1) -> Case:
            title = f"{title} of {self._size:,}"
            return Case(title, lambda _, i: call(i), calls, PIPELINE // commands, resp_only=True)

        cases = [
            case("an HDEL and HSET, in a hash", self._put_back("HDEL", self._hset), 2),
            case("an HGET, in a hash", self._hget),
            case("an SREM and SADD, in a set", self._put_back("SREM", self._sadd), 2),
            case("an SISMEMBER, in a set", self._sismember),
            case("an RPUSH and LPOP, in a list", self._rpush_and_lpop, 2),
            case(f"an LRANGE of {RANGE_ITEMS}, in a list", self._lrange),
            case("a ZREM and ZADD, in a sorted set", self._put_back("ZREM", self._zadd), 2),
            case(f"a ZRANGE of {RANGE_ITEMS}, in a sorted set", self._zrange),
        ]
        count = self._count
        return DataSet(f"{count:,} of each type", 4 * count, count * self._size, self._fill, cases)

    def _fill(self, _: Protocol) -> Iterator[Exchange]:
        indexes = range(self._count * self._size)
        for add in (self._hset, self._sadd, self._zadd):
            yield from load.bulk(map(add, indexes))
        for index in indexes[:: self._size]:
            request = RESP.encode("RPUSH", self._key(b"l", index), *[LIST_ITEM] * self._size)
            yield Exchange(request, b":%d\r\n" % self._size)

    def _key(self, initial: bytes, index: int) -> bytes:
        return b"%b:%d" % (initial, index // self._size)

    def _member(self, index: int) -> bytes:
        return b"member:%d" % (index % self._size)

    def _put_back(self, remove: str, add: Callable[[int], Exchange]) -> Callable[[int], Exchange]:
        initial = remove[0].lower().encode()

        def call(index: int) -> Exchange:
            removal = RESP.encode(remove, self._key(initial, index), self._member(index))
            return Exchange(removal + add(index).request, ONE * 2)

        return call

    def _hset(self, index: int) -> Exchange:
        request = RESP.encode("HSET", self._key(b"h", index), self._member(index), value(index))
        return Exchange(request, ONE)

    def _hget(self, index: int) -> Exchange:
        request = RESP.encode("HGET", self._key(b"h", index), self._member(index))
        return Exchange(request, RESP.bulk(value(index)))

    def _sadd(self, index: int) -> Exchange:
        return Exchange(RESP.encode("SADD", self._key(b"s", index), self._member(index)), ONE)

    def _sismember(self, index: int) -> Exchange:
        return Exchange(RESP.encode("SISMEMBER", self._key(b"s", index), self._member(index)), ONE)

    def _rpush_and_lpop(self, index: int) -> Exchange:
        key = self._key(b"l", index)
        request = RESP.encode("RPUSH", key, LIST_ITEM) + RESP.encode("LPOP", key)
        return Exchange(request, b":%d\r\n" % (self._size + 1) + RESP.bulk(LIST_ITEM))

    def _lrange(self, index: int) -> Exchange:
        request = RESP.encode("LRANGE", self._key(b"l", index), 0, RANGE_ITEMS - 1)
        return Exchange(request, RESP.encode(*[LIST_ITEM] * RANGE_ITEMS))

    def _zadd(self, index: int) -> Exchange:
        score = index % self._size
        return Exchange(
            RESP.encode("ZADD", self._key(b"z", index), score, self._member(index)), ONE
        )

    def _zrange(self, index: int) -> Exchange:
        first = index % (self._size - RANGE_ITEMS)
        ranks = range(first, first + RANGE_ITEMS)
        request = RESP.encode("ZRANGE", self._key(b"z", index), first, ranks[-1])
        return Exchange(request, RESP.encode(*map(self._member, ranks)))
