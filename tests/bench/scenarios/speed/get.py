"""Server CPU for a GET that hits, over 1M keys: with no pipeline, at 16 and at 64."""

from collections.abc import Sequence
from functools import partial

from bench.loads import floor, generator, load, uniform
from bench.results.figures import Figure, Lead
from bench.servers.errors import expect
from bench.servers.plan import Plan
from bench.servers.protocols import RESP
from bench.servers.server import Server, blaming

METHOD = "hits on 1M keys drawn uniformly"
# The calls take about a second.
LONE_CALLS, LONE_LEAD = 160_000, Lead(1.05)
PIPELINES = ((16, 1_600_000, Lead(1.5)), (64, 1_920_000, Lead(2.3)))


def run(plan: Plan) -> list[Figure]:
    keys = plan.scaled(1_000_000)
    with (
        # No TTL, which is the peers' best case: some look a deadline up in a second table.
        plan.standing_servers(load.filler(keys, ttl_s=None)) as servers,
        floor.answering(plan, next(load.reads(RESP, [0])).reply) as floors,
    ):
        # With no pipeline the client's rhythm decides how often a server wakes, which is most of
        # the cost. So a server is compared only with those that the same client drives.
        lone = uniform.Shape(keys, plan.scaled(LONE_CALLS), depth=1)
        speak_resp = [server for server in servers + floors if server.protocol is RESP]
        figures = [measure(plan, speak_resp, lone, "no pipeline", LONE_LEAD)]
        for depth, calls, lead in PIPELINES:
            shape = uniform.Shape(keys, plan.scaled(calls), depth)
            figures.append(measure(plan, servers + floors, shape, f"pipeline {depth}", lead))
        return [*figures, measure_under_lapse_bench(plan, servers, lone)]


def measure(
    plan: Plan, servers: Sequence[Server], shape: uniform.Shape, title: str, lead: Lead
) -> Figure:
    cpu = Figure(f"CPU a GET, {title}", "µs", lead, METHOD)
    for _, server in plan.turns(servers, rounds=3):
        with blaming(server.name):
            cpu.add(server.name, uniform.measure_gets(server, shape).cpu_us(shape.calls))
    return cpu


def measure_under_lapse_bench(
    plan: Plan, servers: Sequence[Server], shape: uniform.Shape
) -> Figure:
    """Overwrites the keys with the values that `lapse bench` expects."""
    cpu = Figure("CPU a GET, no pipeline, from `lapse bench`", "µs", LONE_LEAD, METHOD)
    for server in servers:
        with blaming(server.name):
            generator.write_each(server, shape.keys, depth=128)
    reads = {"keys": shape.keys, "requests": shape.calls, "depth": shape.depth, "writes": 0}
    for number, server in plan.turns(servers, rounds=3):
        with blaming(server.name):
            hits_before = server.counts().hits
            send = partial(generator.run, generator.url_of(server), seed=number, **reads)
            cpu.add(server.name, load.cost_of(server, send).cpu_us(shape.calls))
            expect("the number of hits", server.counts().hits - hits_before, shape.calls)
    return cpu
