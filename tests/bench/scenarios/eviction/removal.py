"""How long it takes to remove a set of 1M members in each way, and to flush 1M keys."""

import time
from typing import NamedTuple

from bench.loads import load
from bench.results.figures import AtMost, Figure
from bench.servers.contenders import Contender, is_peer
from bench.servers.errors import BenchError, expect
from bench.servers.plan import Plan
from bench.servers.protocols import RESP
from bench.servers.server import Server

TARGET = AtMost(5)
GIVE_UP_S = 10


class Way(NamedTuple):
    name: str
    command: str
    setup: tuple[str, ...] = ()
    cleanup: str = "DEL big small"
    # The removal has happened once `check` answers `proof`.
    check: str = "DBSIZE"
    proof: int = 0


WAYS = (
    Way("DEL", "DEL big"),
    Way("UNLINK", "UNLINK big"),
    Way("SET", "SET big x", check="STRLEN big", proof=1),
    Way("EXPIRE 0", "EXPIRE big 0"),
    Way("lazy expiry", "EXISTS big", setup=("PEXPIRE big 10",)),
    Way("RENAME", "RENAME small big", ("SADD small x",), check="SCARD big", proof=1),
    Way("SUNIONSTORE", "SUNIONSTORE big small", ("SADD small x",), check="SCARD big", proof=1),
    Way("eviction", "CONFIG SET maxmemory 1", cleanup="CONFIG SET maxmemory 0"),
)
FLUSH = Way("FLUSHALL ASYNC", "FLUSHALL ASYNC")


def flags(contender: Contender) -> list[str]:
    # The peers' best case. Lapse frees in the background whatever these say.
    kinds = ("eviction", "expire", "server-del", "user-del")
    lazy = [word for kind in kinds for word in (f"--lazyfree-lazy-{kind}", "yes")]
    common = [*lazy, "--maxmemory-policy", "allkeys-lru"]
    if is_peer(contender.name):
        return [*common, "--enable-debug-command", "local"]
    return [*common, "--active-expire-mode", "off"]


def run(plan: Plan) -> list[Figure]:
    count = plan.scaled(1_000_000)
    removing = f"Removing a set of {count:,}"
    by_way = {way: Figure(f"{removing} by {way.name}", "ms") for way in WAYS}
    method = f"the slowest of {', '.join(way.name for way in WAYS)}; peers free lazily"
    slowest = Figure(removing, "ms", TARGET, method)
    flush = Figure(f"{FLUSH.name} of {count:,} keys", "ms", TARGET, "until DBSIZE answers 0")
    members = list(load.members(b"big", count))
    keys = list(load.bulk(load.writes(RESP, range(count), None)))

    def step(server: Server) -> None:
        if is_peer(server.name):
            RESP.call(server.control, "DEBUG", "SET-ACTIVE-EXPIRE", 0)
        for way, figure in by_way.items():
            load.fill(server, members)
            expect("the size of the set", RESP.call(server.control, "SCARD", "big"), count)
            figure.add(server.name, time_ms(server, way))
        load.fill(server, keys)
        server.expect_keys(count)
        flush.add(server.name, time_ms(server, FLUSH))

    plan.resp_only().on_fresh_servers(3, step, flags)
    for name in flush.samples:
        medians = {figure: figure.median(name) for figure in by_way.values()}
        slowest.samples[name] = max(medians, key=medians.__getitem__).samples[name]
    return [*by_way.values(), slowest, flush]


def time_ms(server: Server, way: Way) -> float:
    """The command and the check together, so that a stall just after the reply counts too."""

    def call(command: str) -> bytes | int | None:
        return RESP.call(server.control, *command.split())

    for command in way.setup:
        call(command)
    server.meter.settle()  # It outlasts the TTL of the set that is to expire.
    if call("DBSIZE") == 0:
        raise BenchError(f"the keys were gone before {way.name}")
    started = time.perf_counter()
    call(way.command)
    while call(way.check) != way.proof:
        if time.perf_counter() > started + GIVE_UP_S:
            raise BenchError(f"{way.name} removed nothing in {GIVE_UP_S} s")
    elapsed_s = time.perf_counter() - started
    call(way.cleanup)
    server.meter.settle()
    return elapsed_s * 1000
