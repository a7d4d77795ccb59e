"""Peak resident growth at a limit of 100 MiB, while the size of the values shifts."""

import functools
from contextlib import ExitStack

from bench.loads import load
from bench.loads.limit import Limit, confirm_writes
from bench.results.figures import AtMost, Figure
from bench.servers.contenders import is_peer
from bench.servers.errors import BenchError
from bench.servers.plan import Plan
from bench.servers.protocols import RESP
from bench.servers.server import Server

VALUE_SIZES = (100, 4096, 100, 700)
TURNOVERS = 2  # How many times the limit is written in each size.


def run(plan: Plan) -> list[Figure]:
    limit = Limit(plan)
    method = "the kernel's high-water mark, while values go 100 B, 4 KB, 100 B, 700 B at full speed"
    peak = Figure("Peak resident growth", f"times `maxmemory {limit.mib}mb`", AtMost(1.15), method)
    connections = 2 if plan.quick else load.CONNECTIONS
    phases = []
    indexes = range(0)
    for size in VALUE_SIZES:
        indexes = range(indexes.stop, indexes.stop + TURNOVERS * limit.most_keys(size))
        batches = {
            p: list(load.pipelined(load.writes(p, indexes, None, size=size)))
            for p in plan.protocols()
        }
        phases.append((size, indexes, batches))

    def step(server: Server) -> None:
        confirm = functools.partial(confirm_writes, may_refuse=is_peer(server.name))
        empty_bytes = server.meter.reset_peak()
        for size, indexes, batches in phases:
            with ExitStack() as stack:
                opened = load.connect(stack, server, connections)
                load.drive(opened, batches[server.protocol], confirm)
            newest = indexes[-20:]
            found = [server.protocol.get(server.control, load.key(index)) for index in newest]
            if not any(v == load.value(i, size=size) for i, v in zip(newest, found, strict=True)):
                raise BenchError(f"it holds none of the newest keys of {size} B")
            # Memcached keeps most of its memory for the size that came first.
            if server.protocol is RESP:
                limit.expect_full(server, VALUE_SIZES[0], size)
        peak.add(server.name, (server.meter.peak_resident_bytes() - empty_bytes) / limit.bytes)

    plan.on_fresh_servers(3, step, limit.flags)
    return [peak]
