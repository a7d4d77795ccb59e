"""Server CPU for a SET EX that overwrites, at pipeline 16 over 1M keys."""

from bench import load
from bench.figures import Figure, Lead
from bench.load import LONG_TTL_S
from bench.plan import Plan
from bench.server import Server, blaming

SUITE = "core"


def run(plan: Plan) -> list[Figure]:
    count = plan.scaled(1_000_000)
    cpu = Figure("CPU a SET EX", "µs", Lead(1.5), "overwrites of 1M keys in random order")
    elapsed = Figure("Elapsed time a SET EX, which the load may limit", "µs")
    # Two versions alternate, so that each round can be seen to have replaced the values. Each has
    # its own order, or a round would walk through memory just as the last one allocated it.
    orders = {version: load.shuffled(count, seed=version) for version in (1, 2)}
    writes = {
        (p, version): list(load.pipelined(load.writes(p, order, LONG_TTL_S, version)))
        for p in plan.protocols()
        for version, order in orders.items()
    }
    fills = {p: list(load.bulk(load.writes(p, range(count), LONG_TTL_S))) for p in plan.protocols()}

    def prepare(server: Server) -> None:
        load.fill(server, fills[server.protocol])
        load.expect_expiring(server, count)

    with plan.standing_servers(prepare) as servers:
        for number, server in plan.turns(servers, rounds=5):
            version = 1 + number % 2
            with blaming(server.name):
                cost = load.measure(server, writes[server.protocol, version])
                load.expect_expiring(server, count, version)
            cpu.add(server.name, cost.cpu_s / count * 1e6)
            elapsed.add(server.name, cost.elapsed_s / count * 1e6)
    return [cpu, elapsed]
