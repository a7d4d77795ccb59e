"""GET and SET EX on keys drawn uniformly, with a check afterwards that the work was done.

The load is redis-benchmark, which notices errors but reads no value. It cannot speak to Memcached,
which gets as many connections, as deep a pipeline and the same choice of keys from `load`.
"""

import csv
import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from bench.loads import load
from bench.loads.load import CONNECTIONS, LONG_TTL_S, PIPELINE
from bench.servers import programs
from bench.servers.connection import Exchange
from bench.servers.contenders import FLOOR
from bench.servers.errors import BenchError, expect
from bench.servers.protocols import MEMCACHED_TEXT, RESP
from bench.servers.server import Server

ANY_KEY = "key:__rand_int__"  # redis-benchmark makes one of load.key()'s from it.


@dataclass(frozen=True)
class Shape:
    keys: int
    calls: int  # A multiple of the depth.
    depth: int = PIPELINE


def redis_benchmark(server: Server, shape: Shape, *command: str) -> float:
    """Returns the calls a second."""
    words = ["redis-benchmark", "-h", "127.0.0.1", "-p", str(server.port), "--csv"]
    words += ["-c", str(CONNECTIONS), "-P", str(shape.depth)]
    words += ["-r", str(shape.keys), "-n", str(shape.calls)]
    output = programs.output_of([*words, *command])
    return float(next(csv.DictReader(output.splitlines()))["rps"])


def sender(
    server: Server,
    shape: Shape,
    command: Sequence[str],
    for_memcached: Callable[[list[int]], Iterator[Exchange]],
) -> Callable[[], object]:
    if server.protocol is RESP:
        return lambda: redis_benchmark(server, shape, *command)
    indexes = random.choices(range(shape.keys), k=shape.calls)
    batches = list(load.pipelined(for_memcached(indexes), shape.depth))
    return lambda: load.fill(server, batches, CONNECTIONS)


def measure_gets(server: Server, shape: Shape) -> load.Cost:
    """Requires: it holds the keys with their first values."""
    send = sender(server, shape, ["GET", ANY_KEY], lambda each: load.reads(MEMCACHED_TEXT, each))
    if server.name == FLOOR:
        return load.cost_of(server, send)
    hits_before = server.counts().hits
    cost = load.cost_of(server, send)
    expect("the number of hits", server.counts().hits - hits_before, shape.calls)
    load.expect_values(server, load.sample(range(shape.keys)))
    return cost


def measure_sets(
    server: Server, shape: Shape, version: int, finish: Callable[[Server], None] = lambda _: None
) -> load.Cost:
    """Requires: it holds the keys, and none has had this version yet. `finish` is measured too."""
    value = load.value(0, version)
    send = sender(
        server,
        shape,
        ["SET", ANY_KEY, value.decode(), "EX", str(LONG_TTL_S)],
        lambda each: (MEMCACHED_TEXT.set(load.key(index), value, LONG_TTL_S) for index in each),
    )
    if server.name == FLOOR:
        return load.cost_of(server, send)
    before = server.counts()
    cost = load.cost_of(server, send, lambda: finish(server))
    sets = server.counts().sets - before.sets
    if sets < shape.calls:
        raise BenchError(f"it ran {sets} SETs of {shape.calls}")
    server.expect_keys(before.keys)
    expect_overwritten(server, shape, value)
    return cost


def expect_overwritten(server: Server, shape: Shape, value: bytes) -> None:
    """Checks in a sample that about as many keys have `value` as the draw should have reached."""
    indexes = load.sample(range(shape.keys))
    reached = [i for i in indexes if server.protocol.get(server.control, load.key(i)) == value]
    likely = len(indexes) * (1 - math.exp(-shape.calls / shape.keys))
    if len(reached) < 0.8 * likely:
        raise BenchError(f"{len(reached)} sampled keys have the new value, not about {likely:.0f}")
    load.expect_deadlines(server, reached)
