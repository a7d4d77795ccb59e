"""Single GETs through the C++ SDK: many at once against redis-benchmark, and one against unary."""

from bench.loads import load, sdk_load, uniform
from bench.results.figures import AtMost, Figure, Lead
from bench.servers.contenders import is_peer
from bench.servers.errors import expect
from bench.servers.plan import Plan
from bench.servers.server import blaming


def run(plan: Plan) -> list[Figure]:
    keys, calls = plan.scaled(1_000_000), plan.scaled(2_000_000)
    method = "800 in flight: the SDK's callbacks on Lapse, redis-benchmark -P 16 on a peer"
    many = Figure("Elapsed time a GET", "µs", Lead(1.5), method)
    lone = Figure("A lone GET", "µs")
    unary = Figure("A unary GET", "µs")
    ratio = Figure("A lone GET", "times a unary one", AtMost(1), "in turns of 100 calls")
    shape = uniform.Shape(keys, calls)

    with plan.resp_only().standing_servers(load.filler(keys, ttl_s=None)) as servers:
        for _, server in plan.turns(servers, rounds=5):
            with blaming(server.name):
                hits_before = server.counts().hits
                if is_peer(server.name):
                    rate = uniform.redis_benchmark(server, shape, "GET", uniform.ANY_KEY)
                    many.add(server.name, 1e6 / rate)
                else:
                    many.add(server.name, *sdk_load.figures(server, "many", keys, calls))
                expect("the number of hits", server.counts().hits - hits_before, calls)
                if not is_peer(server.name):
                    lone_us, unary_us = sdk_load.figures(server, "lone", keys, calls // 400)
                    lone.add(server.name, lone_us)
                    unary.add(server.name, unary_us)
                    ratio.add(server.name, lone_us / unary_us)
    return [many, lone, unary, ratio]
