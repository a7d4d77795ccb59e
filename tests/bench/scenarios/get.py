"""Server CPU for a GET that hits, at pipeline 16 over 1M keys."""

from bench import load
from bench.errors import expect
from bench.figures import Figure, Lead
from bench.plan import Plan
from bench.server import Server, blaming

SUITE = "core"


def run(plan: Plan) -> list[Figure]:
    count = plan.scaled(1_000_000)
    cpu = Figure("CPU a GET", "µs", Lead(1.2), "hits on 1M keys in random order")
    elapsed = Figure("Elapsed time a GET, which the load may limit", "µs")
    order = load.shuffled(count)
    # No TTL, which is the peers' best case: some look a deadline up in a second table.
    fills = {p: list(load.bulk(load.writes(p, range(count), None))) for p in plan.protocols()}
    reads = {p: list(load.pipelined(load.reads(p, order))) for p in plan.protocols()}

    def prepare(server: Server) -> None:
        load.fill(server, fills[server.protocol])
        server.expect_keys(count)

    with plan.standing_servers(prepare) as servers:
        for _, server in plan.turns(servers, rounds=5):
            with blaming(server.name):
                hits_before = server.counts().hits
                cost = load.measure(server, reads[server.protocol])
                expect("the number of hits", server.counts().hits - hits_before, count)
            cpu.add(server.name, cost.cpu_s / count * 1e6)
            elapsed.add(server.name, cost.elapsed_s / count * 1e6)
    return [cpu, elapsed]
