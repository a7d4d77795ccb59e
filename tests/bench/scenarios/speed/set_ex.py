"""Server CPU for a SET EX that overwrites, at pipeline 16 over 1M keys."""

from bench.loads import floor, load, uniform
from bench.results.figures import Figure, Lead
from bench.servers.plan import Plan
from bench.servers.protocols import RESP
from bench.servers.server import blaming


def run(plan: Plan) -> list[Figure]:
    shape = uniform.Shape(plan.scaled(1_000_000), plan.scaled(1_280_000))
    cpu = Figure("CPU a SET EX, pipeline 16", "µs", Lead(2), "overwrites 1M keys drawn uniformly")
    with (
        plan.standing_servers(load.filler(shape.keys, load.LONG_TTL_S)) as servers,
        floor.answering(plan, RESP.OK) as floors,
    ):
        for number, server in plan.turns(servers + floors, rounds=3):
            with blaming(server.name):
                cost = uniform.measure_sets(server, shape, version=number + 1)
            cpu.add(server.name, cost.cpu_us(shape.calls))
    return [cpu]
