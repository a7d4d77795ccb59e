"""The common cases on strings."""

from collections.abc import Iterator

from bench.loads import load
from bench.loads.cases import Case, DataSet
from bench.loads.load import LONG_TTL_S, key, value
from bench.servers.connection import Exchange
from bench.servers.plan import Plan
from bench.servers.protocols import RESP, Protocol

MGET_KEYS = 10


def sized_values(kilobytes: int, keys: int, calls: int, depth: int) -> DataSet:
    def get(protocol: Protocol, index: int) -> Exchange:
        return protocol.hit(key(index), value(index, size=kilobytes * 1000))

    def put(protocol: Protocol, index: int) -> Exchange:
        return protocol.set(key(index), value(index, size=kilobytes * 1000), None)

    cases = [
        Case(f"a SET of {kilobytes} KB", put, calls, depth),
        Case(f"a GET of {kilobytes} KB", get, calls, depth),
    ]
    return DataSet(f"{keys:,} keys", keys, keys, lambda p: (put(p, i) for i in range(keys)), cases)


def small_values(plan: Plan) -> DataSet:
    keys, many = plan.scaled(1_000_000), plan.scaled(5000)

    def get(protocol: Protocol, index: int) -> Exchange:
        return protocol.hit(key(index), value(index))

    def get_several(protocol: Protocol, first: int) -> Exchange:
        indexes = [(first + step * 7919) % keys for step in range(MGET_KEYS)]
        return protocol.hits([(key(index), value(index)) for index in indexes])

    def transaction(_: Protocol, index: int) -> Exchange:
        write, read = RESP.set(key(index), value(index), LONG_TTL_S), get(RESP, index)
        request = RESP.encode("MULTI") + write.request + read.request + RESP.encode("EXEC")
        queued = RESP.OK + b"+QUEUED\r\n" * 2
        return Exchange(request, queued + b"*2\r\n" + write.reply + read.reply)

    def fill(protocol: Protocol) -> Iterator[Exchange]:
        return load.bulk(load.writes(protocol, range(keys), None))

    cases = [
        Case(f"an MGET of {MGET_KEYS} keys", get_several, plan.scaled(40_000), depth=1),
        Case(f"a GET among {many:,} connections", get, plan.scaled(100_000), 1, many),
        Case("a MULTI with SET EX and GET", transaction, plan.scaled(100_000), 4, resp_only=True),
    ]
    return DataSet(f"{keys:,} keys", keys, keys, fill, cases)
