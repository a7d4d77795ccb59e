"""Single GETs through the C++ SDK: many at once against redis-benchmark, and one against unary."""

import csv

from bench import load, sdk_load
from bench.contenders import is_peer
from bench.errors import expect
from bench.figures import AtMost, Figure, Lead
from bench.plan import Plan
from bench.protocols import RESP
from bench.server import Server, blaming

SUITE = "sdk"


def run(plan: Plan) -> list[Figure]:
    keys, calls = plan.scaled(1_000_000), plan.scaled(2_000_000)
    method = "800 in flight: the SDK's callbacks on Lapse, redis-benchmark -P 16 on a peer"
    many = Figure("Elapsed time a GET", "µs", Lead(1.5), method)
    lone = Figure("A lone GET", "µs")
    unary = Figure("A unary GET", "µs")
    ratio = Figure("A lone GET", "times a unary one", AtMost(1), "in turns of 100 calls")
    fill = list(load.bulk(load.writes(RESP, range(keys), None)))

    with plan.resp_only().standing_servers(lambda server: load.fill(server, fill)) as servers:
        for _, server in plan.turns(servers, rounds=5):
            with blaming(server.name):
                hits_before = server.counts().hits
                if is_peer(server.name):
                    many.add(server.name, 1e6 / redis_benchmark_rate(server, keys, calls))
                else:
                    many.add(server.name, *sdk_load.figures(server, "many", keys, calls))
                expect("the number of hits", server.counts().hits - hits_before, calls)
                if not is_peer(server.name):
                    lone_us, unary_us = sdk_load.figures(server, "lone", keys, calls // 400)
                    lone.add(server.name, lone_us)
                    unary.add(server.name, unary_us)
                    ratio.add(server.name, lone_us / unary_us)
    return [many, lone, unary, ratio]


def redis_benchmark_rate(server: Server, keys: int, calls: int) -> float:
    words = ["redis-benchmark", "-p", str(server.port), "-t", "get", "-P", "16", "--csv"]
    output = sdk_load.output_of([*words, "-r", str(keys), "-n", str(calls)])
    return float(next(csv.DictReader(output.splitlines()))["rps"])
