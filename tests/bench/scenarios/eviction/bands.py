"""How near allkeys-lru comes to exact LRU, with 5 samples and with 10."""

import time
from collections.abc import Iterable, Sequence

from bench.loads import load
from bench.results.figures import AtMost, Figure
from bench.servers.connection import Exchange
from bench.servers.errors import BenchError
from bench.servers.plan import Plan
from bench.servers.protocols import RESP
from bench.servers.server import Server, blaming

TARGETS = {5: AtMost(18), 10: AtMost(10)}


def run(plan: Plan) -> list[Figure]:
    count = 5_000 if plan.quick else 20_000
    reading_s = 0.05 if plan.quick else 10  # The peers' clock ticks once a second.
    method = f"{count:,} keys read over {reading_s} s, then half as many new ones"
    figures = []
    for samples, target in TARGETS.items():
        figure = Figure(f"Evictions outside the older half, {samples} samples", "%", target, method)
        figures.append(figure)
        for number in range(plan.round_count(3)):
            # Not the order of writing, so that a policy that ignores reads fails.
            order = load.shuffled(count, seed=number)
            with plan.resp_only().standing_servers(
                lambda server: send(server, load.writes(RESP, range(count), None))
            ) as servers:
                read_slowly(servers, order, reading_s)
                for server in servers:
                    with blaming(server.name):
                        figure.add(server.name, 100 * share_misjudged(server, order, samples))
    return figures


def send(server: Server, exchanges: Iterable[Exchange]) -> None:
    # On no new connection, since a peer evicts keys to make room for its buffers.
    load.drive([server.control], load.pipelined(exchanges))


def read_slowly(servers: Sequence[Server], order: Sequence[int], reading_s: float) -> None:
    batches = list(load.pipelined(load.reads(RESP, order), 100))
    for batch in batches:
        for server in servers:
            with blaming(server.name):
                server.control.perform(batch)
        time.sleep(reading_s / len(batches))


def share_misjudged(server: Server, order: Sequence[int], samples: int) -> float:
    """Of the keys evicted, those that exact LRU would have kept."""
    half = len(order) // 2
    added = range(len(order), len(order) + half)
    used_bytes = RESP.statistic(server.control, "used_memory", "memory")
    RESP.configure(server.control, "maxmemory-policy", "allkeys-lru")
    RESP.configure(server.control, "maxmemory-samples", samples)
    RESP.configure(server.control, "maxmemory", used_bytes)
    send(server, load.writes(RESP, added, None))
    RESP.configure(server.control, "maxmemory", 0)

    evicted = server.counts().evicted
    older, newer = missing(server, order[:half]), missing(server, [*order[half:], *added])
    if older + newer != evicted or evicted < half / 2:
        raise BenchError(f"{half} new keys evicted {evicted}, and {older + newer} are missing")
    return newer / evicted


def missing(server: Server, indexes: Sequence[int]) -> int:
    server.control.send(RESP.encode("EXISTS", *map(load.key, indexes)))
    return len(indexes) - RESP.read_integer(server.control)
