"""Elections in ten minutes of full load with no fault."""

import itertools
import time
from contextlib import ExitStack

from bench import cluster, load, replicas
from bench.contenders import LAPSE_WITH_LOG
from bench.figures import AtMost, Figure
from bench.plan import Plan
from bench.protocols import RESP

SUITE = "elections"


def run(plan: Plan) -> list[Figure]:
    keys = plan.scaled(1_000_000)
    span_s = 1 if plan.quick else 600
    method = "SET EX over 1M keys from 50 connections at pipeline 16; three nodes on one core"
    elections = Figure("Elections under full load", "in 10 min", AtMost(0), method, LAPSE_WITH_LOG)
    cost = Figure("Elapsed time a SET meanwhile", "µs")
    for lapse in cluster.subjects(plan):
        batches = list(load.pipelined(load.writes(RESP, load.shuffled(keys), load.LONG_TTL_S)))
        with cluster.running(plan, lapse) as nodes, ExitStack() as stack:
            primary = cluster.settle(nodes)
            before = cluster.epoch(primary)
            connections = load.connect(stack, primary, load.CONNECTIONS)
            started = time.perf_counter()
            # Even a moment without the lease shows, as a refused write.
            for passes in itertools.count(1):
                load.drive(connections, batches)
                if (elapsed_s := time.perf_counter() - started) >= span_s:
                    cost.add(lapse.name, elapsed_s / (passes * keys) * 1e6)
                    break
            primary = cluster.settle(nodes)
            elections.add(lapse.name, cluster.epoch(primary) - before)
            for node in nodes:
                if node is not primary:
                    replicas.expect_same(primary, node, range(keys))
    return [elections, cost]
