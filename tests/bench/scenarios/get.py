"""Server CPU for a GET that hits, over 1M keys: with no pipeline, at 16 and at 64."""

from bench import floor, load, uniform
from bench.figures import Figure, Lead
from bench.plan import Plan
from bench.protocols import RESP
from bench.server import blaming

SUITE = "speed"

# The depth of the pipeline, the calls that take about a second, and the lead to reach.
LOADS = ((1, 160_000, 1.05), (16, 1_600_000, 1.5), (64, 1_920_000, 2.3))


def run(plan: Plan) -> list[Figure]:
    keys = plan.scaled(1_000_000)
    figures = []
    with (
        # No TTL, which is the peers' best case: some look a deadline up in a second table.
        plan.standing_servers(load.filler(keys, ttl_s=None)) as servers,
        floor.answering(plan, next(load.reads(RESP, [0])).reply) as floors,
    ):
        for depth, calls, lead in LOADS:
            shape = uniform.Shape(keys, plan.scaled(calls), depth)
            title = f"CPU a GET, pipeline {depth}" if depth > 1 else "CPU a GET, no pipeline"
            cpu = Figure(title, "µs", Lead(lead), "hits on 1M keys drawn uniformly")
            for _, server in plan.turns(servers + floors, rounds=3):
                with blaming(server.name):
                    cpu.add(server.name, uniform.measure_gets(server, shape).cpu_us(shape.calls))
            figures.append(cpu)
    return figures
