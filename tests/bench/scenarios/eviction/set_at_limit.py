"""Server CPU for a SET that has to evict, at pipeline 16 under allkeys-lru."""

from bench.loads import load
from bench.loads.limit import Limit
from bench.results.figures import Figure, Lead
from bench.servers.errors import BenchError
from bench.servers.plan import Plan
from bench.servers.server import Server, blaming

ROUNDS = 5


def run(plan: Plan) -> list[Figure]:
    plan = plan.resp_only()  # At its limit, Memcached refuses some writes instead of evicting.
    limit = Limit(plan)
    filled = limit.most_keys(load.VALUE_BYTES)
    count = plan.scaled(500_000)
    method = f"new keys, `allkeys-lru`, each server full at {limit.mib} MiB"
    cpu = Figure("CPU a SET at the limit", "µs", Lead(1.5), method)
    fills = {p: list(load.bulk(load.writes(p, range(filled), None))) for p in plan.protocols()}
    firsts = [filled + number * count for number in range(plan.round_count(ROUNDS))]
    writes = {
        (p, number): list(load.pipelined(load.writes(p, range(first, first + count), None)))
        for p in plan.protocols()
        for number, first in enumerate(firsts)
    }

    def prepare(server: Server) -> None:
        load.fill(server, fills[server.protocol])
        limit.expect_full(server, load.VALUE_BYTES)

    with plan.standing_servers(prepare, limit.flags) as servers:
        for number, server in plan.turns(servers, ROUNDS):
            with blaming(server.name):
                before = server.counts()
                cost = load.measure(server, writes[server.protocol, number])
                after = server.counts()
                evicted = after.evicted - before.evicted
                if evicted < count / 2 or after.keys + evicted != before.keys + count:
                    raise BenchError(f"{count} new keys took it from {before} to {after}")
            cpu.add(server.name, cost.cpu_us(count))
    return [cpu]
