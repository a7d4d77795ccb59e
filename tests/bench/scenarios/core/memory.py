"""Resident bytes a key with a TTL, at every 50,000 keys from 1M to 2.2M."""

import itertools

from bench.loads import load
from bench.loads.load import LONG_TTL_S
from bench.results.figures import AtMost, Figure
from bench.servers.plan import Plan
from bench.servers.server import Server

# More than a doubling, so that it holds the worst size of any table that grows by doubling.
SIZES = range(1_000_000, 2_200_001, 50_000)
# Two of these lie just past a power of two.
SHOWN = (1_000_000, 1_050_000, 1_500_000, 2_100_000)


def run(plan: Plan) -> list[Figure]:
    sizes = [plan.scaled(size) for size in SIZES]
    empty = Figure("Resident memory when empty", "MiB")
    shown = {n: Figure(f"Memory a key at {n:,} keys", "B") for n in map(plan.scaled, SHOWN)}
    method = f"resident growth, at the worst of {len(sizes)} sizes from 1M to 2.2M keys"
    worst = Figure("Memory a key with a TTL", "B", AtMost(82), method)
    steps = {
        (p, size): list(load.bulk(load.writes(p, range(previous, size), LONG_TTL_S)))
        for p in plan.protocols()
        for previous, size in itertools.pairwise([0, *sizes])
    }

    def grow(server: Server) -> None:
        empty_bytes = server.meter.resident_bytes()
        bytes_per_key = {}
        for size in sizes:
            load.fill(server, steps[server.protocol, size])
            server.meter.settle()
            bytes_per_key[size] = (server.meter.resident_bytes() - empty_bytes) / size
            server.expect_keys(size)
        load.expect_expiring(server, sizes[-1])
        empty.add(server.name, empty_bytes / 2**20)
        for size, figure in shown.items():
            figure.add(server.name, bytes_per_key[size])
        worst.add(server.name, max(bytes_per_key.values()))

    plan.on_fresh_servers(3, grow)
    return [empty, *shown.values(), worst]
