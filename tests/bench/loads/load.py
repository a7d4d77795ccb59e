"""Makes requests and sends them, checking every byte of every reply."""

import functools
import itertools
import random
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from typing import NamedTuple

from bench.servers.connection import Connection, Exchange
from bench.servers.errors import BenchError
from bench.servers.protocols import RESP, Protocol
from bench.servers.server import Server

CONNECTIONS = 50
PIPELINE = 16
KEY_BYTES = 16
VALUE_BYTES = 32
LONG_TTL_S = 3600  # Outlasts any run.


def key(index: int) -> bytes:
    return b"key:%012d" % index


def value(index: int, version: int = 0, size: int = VALUE_BYTES) -> bytes:
    """Differs for each key and version, so that a wrong or stale reply shows."""
    return (b"v%d:%d:" % (version, index)).ljust(size, b"x")


def shuffled(count: int, seed: int = 0) -> list[int]:
    """Each index once, in an order that is the same in every run."""
    return random.Random(seed).sample(range(count), count)


def sample(indexes: Sequence[int]) -> list[int]:
    return random.sample(indexes, min(len(indexes), 1000))


def pipelined(exchanges: Iterable[Exchange], depth: int = PIPELINE) -> Iterator[Exchange]:
    remaining = iter(exchanges)
    while batch := list(itertools.islice(remaining, depth)):
        requests, replies = zip(*batch, strict=True)
        yield Exchange(b"".join(requests), b"".join(replies))


def writes(
    protocol: Protocol,
    indexes: Iterable[int],
    ttl_s: int | None,
    version: int = 0,
    size: int = VALUE_BYTES,
) -> Iterator[Exchange]:
    return (protocol.set(key(index), value(index, version, size), ttl_s) for index in indexes)


def reads(protocol: Protocol, indexes: Iterable[int], version: int = 0) -> Iterator[Exchange]:
    return (protocol.hit(key(index), value(index, version)) for index in indexes)


def members(name: bytes, count: int) -> Iterator[Exchange]:
    """Batches for `fill` that make a set of `count` members."""
    for first in range(0, count, 1000):
        added = [key(index) for index in range(first, min(first + 1000, count))]
        yield Exchange(RESP.encode("SADD", name, *added), b":%d\r\n" % len(added))


def drive(
    connections: Sequence[Connection],
    batches: Iterable[Exchange],
    confirm: Callable[[Connection, bytes], None] = Connection.confirm,
) -> None:
    """Keeps one batch in flight on each connection, until all are answered."""
    awaited = [b""] * len(connections)
    for turn, (request, reply) in zip(itertools.cycle(range(len(connections))), batches):
        connection = connections[turn]
        confirm(connection, awaited[turn])
        connection.send(request)
        awaited[turn] = reply
    for connection, reply in zip(connections, awaited, strict=True):
        confirm(connection, reply)


def bulk(exchanges: Iterable[Exchange]) -> Iterator[Exchange]:
    """Batches for `fill`: deep enough to be quick, yet too small to swell a server's buffers."""
    return pipelined(exchanges, 128)


def fill(server: Server, batches: Iterable[Exchange], connections: int = 4) -> None:
    """Sends a load on connections of its own."""
    with ExitStack() as stack:
        drive(connect(stack, server, connections), batches)


def filler(count: int, ttl_s: int | None) -> Callable[[Server], None]:
    """Gives an empty server the first `count` keys. The requests are made once for all servers."""

    @functools.cache
    def batches(protocol: Protocol) -> list[Exchange]:
        return list(bulk(writes(protocol, range(count), ttl_s)))

    def fill_empty(server: Server) -> None:
        fill(server, batches(server.protocol))
        server.expect_keys(count)

    return fill_empty


class Cost(NamedTuple):
    cpu_s: float
    elapsed_s: float

    def cpu_us(self, calls: int) -> float:
        return self.cpu_s / calls * 1e6


def cost_of(server: Server, *steps: Callable[[], object]) -> Cost:
    """What a load costs the server, with any work that it puts off until just after."""
    server.meter.settle()
    cpu_before_s, started = server.meter.cpu_s(), time.perf_counter()
    for step in steps:
        step()
    elapsed_s = time.perf_counter() - started
    server.meter.settle()
    return Cost(server.meter.cpu_s() - cpu_before_s, elapsed_s)


def measure(server: Server, batches: Sequence[Exchange], connections: int = CONNECTIONS) -> Cost:
    with ExitStack() as stack:
        connected = connect(stack, server, connections)
        return cost_of(server, lambda: drive(connected, batches))


def connect(stack: ExitStack, server: Server, count: int) -> list[Connection]:
    return [stack.enter_context(closing(Connection.open(server.port))) for _ in range(count)]


def expect_expiring(server: Server, count: int) -> None:
    """Checks that just the first `count` keys are held, and a sample's values and deadlines."""
    server.expect_keys(count)
    indexes = sample(range(count))
    expect_values(server, indexes)
    expect_deadlines(server, indexes)


def expect_values(server: Server, indexes: Iterable[int]) -> None:
    drive([server.control], pipelined(reads(server.protocol, indexes)))


def expect_deadlines(server: Server, indexes: Sequence[int]) -> None:
    for index in indexes[:50]:
        ttl_s = server.protocol.ttl_s(server.control, key(index))
        if not LONG_TTL_S / 2 < ttl_s <= 2 * LONG_TTL_S:
            raise BenchError(f"the TTL of {key(index)!r} is {ttl_s} s, which is not what was set")
