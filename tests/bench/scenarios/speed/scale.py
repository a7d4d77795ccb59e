"""How Lapse's memory, restart and full sync grow from 1M to 10M keys."""

from collections.abc import Callable

from bench.clusters import replicas
from bench.loads import load
from bench.loads.snapshots import compact
from bench.results.figures import AtMost, Figure
from bench.servers.contenders import LAPSE_WITH_LOG, uncompacted_flags
from bench.servers.plan import Plan
from bench.servers.protocols import RESP
from bench.servers.server import Server, blaming, start

GROWTH = 10


def run(plan: Plan) -> list[Figure]:
    few = plan.scaled(1_000_000)
    figures = []
    for contender in plan.only(LAPSE_WITH_LOG).contenders:
        # Or the two would restart from different mixes of snapshot and log.
        flags = uncompacted_flags(contender)
        with (
            start(contender, plan.server_core, flags) as small,
            start(contender, plan.server_core, flags) as large,
            blaming(contender.name),
        ):
            keys = {small: few, large: GROWTH * few}
            add_keys(small, range(few))
            figures += memory(large, few)
            figures += growth(plan, "Restart from the log", keys, restart_ms)
            for server in keys:
                compact(server)
            figures += growth(plan, "Restart from a snapshot", keys, restart_ms)
            figures += growth(plan, "Full sync", keys, lambda *of: replicas.full_sync_ms(plan, *of))
    return figures


def add_keys(server: Server, indexes: range) -> None:
    load.fill(server, load.bulk(load.writes(RESP, indexes, load.LONG_TTL_S)))
    server.meter.settle()
    server.expect_keys(indexes.stop)


def memory(server: Server, step: int) -> list[Figure]:
    """Fills the server."""
    empty_bytes = server.meter.resident_bytes()
    figures = []
    for keys in range(step, GROWTH * step + 1, step):
        add_keys(server, range(keys - step, keys))
        figures.append(Figure(f"Memory a key at {keys:,} keys", "B"))
        figures[-1].add(server.name, (server.meter.resident_bytes() - empty_bytes) / keys)
    sizes = [figure.median(server.name) for figure in figures]
    method = "resident growth at each million, with a TTL; the tables' fill varies"
    title = "Memory a key up to 10M keys, at worst"
    worst = Figure(title, "times that at 1M", AtMost(1.1), method, LAPSE_WITH_LOG)
    worst.add(server.name, max(sizes[1:]) / sizes[0])
    return [*figures, worst]


def restart_ms(server: Server, keys: int) -> float:
    server.meter.settle()
    took_ms = server.restart_ms()
    load.expect_expiring(server, keys)
    return took_ms


def growth(
    plan: Plan, what: str, keys: dict[Server, int], time_ms: Callable[[Server, int], float]
) -> list[Figure]:
    """`keys` has the small server first."""
    times = {server: Figure(f"{what}, {count:,} keys", "ms") for server, count in keys.items()}
    for _, server in plan.turns(list(keys), rounds=3):
        times[server].add(LAPSE_WITH_LOG, time_ms(server, keys[server]))
    title, method = f"{what}, 10M keys", "two nodes in turns"
    ratio = Figure(title, "times that of 1M", AtMost(GROWTH), method, LAPSE_WITH_LOG)
    small, large = (figure.samples[LAPSE_WITH_LOG] for figure in times.values())
    for small_ms, large_ms in zip(small, large, strict=True):
        ratio.add(LAPSE_WITH_LOG, large_ms / small_ms)
    return [*times.values(), ratio]
