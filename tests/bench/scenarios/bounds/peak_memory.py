"""Peak resident growth at a limit of 100 MiB, for each type, as sizes shift from 50 B to 4 MB."""

import functools
from collections.abc import Iterator
from contextlib import ExitStack

from bench.loads import load
from bench.loads.limit import Limit, confirm_writes
from bench.results.figures import AtMost, Figure
from bench.servers.connection import Exchange
from bench.servers.contenders import LAPSE_WITH_LOG, is_peer
from bench.servers.plan import Plan
from bench.servers.protocols import RESP
from bench.servers.server import Server

# The largest values come last, since the copies of those in flight weigh on so small a limit.
STAGES = {
    "up to 1 MB": (200, 9000, 1500, 70_000, 50, 1_000_000, 17_000, 600, 300_000, 5000),
    "then 4 MB": (4_000_000,),
}
COMMANDS = ("SET", "HSET", "SADD", "ZADD", "RPUSH")
# A collection gets about this much, in turns with others, so its members lie far apart.
KEY_BYTES = 200_000
KEYS_AT_ONCE = 20


def run(plan: Plan) -> list[Figure]:
    return [figure for command in COMMANDS for figure in measure(plan, command)]


def measure(plan: Plan, command: str) -> list[Figure]:
    limit = Limit(plan)
    method = "the kernel's high-water mark; each size is written until it fills the limit"
    unit = f"times `maxmemory {limit.mib}mb`"
    stages = [
        (
            Figure(
                f"Peak resident growth, {command}, {name}",
                unit,
                AtMost(1.3),
                method,
                LAPSE_WITH_LOG,
            ),
            [
                list(batches(command, size, limit.bytes))
                for size in sizes[: 2 if plan.quick else None]
                if size < limit.bytes / 10
            ],
        )
        for name, sizes in STAGES.items()
    ]

    def step(server: Server) -> None:
        confirm = functools.partial(confirm_writes, may_refuse=is_peer(server.name))
        empty_bytes = server.meter.reset_peak()
        with ExitStack() as stack:
            connections = load.connect(stack, server, 2)
            for peak, phases in stages:
                for phase in phases:
                    load.drive(connections, phase, confirm)
                grown_bytes = server.meter.peak_resident_bytes() - empty_bytes
                peak.add(server.name, grown_bytes / limit.bytes)
        limit.expect_used(server)

    plan.resp_only().on_fresh_servers(1, step, limit.flags)
    return [peak for peak, _ in stages]


def batches(command: str, size: int, total_bytes: int) -> Iterator[Exchange]:
    per_key = 1 if command == "SET" else max(1, KEY_BYTES // size)

    def write(index: int) -> Exchange:
        key = b"%d:%d:%d" % (size, index // (per_key * KEYS_AT_ONCE), index % KEYS_AT_ONCE)
        middle = [index] if command in ("HSET", "ZADD") else []
        return Exchange(RESP.encode(command, key, *middle, load.value(index, size=size)), b"\n")

    writes = map(write, range(total_bytes // size))
    return load.pipelined(writes, max(1, min(128, 100_000 // size)))
