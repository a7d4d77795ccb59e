"""Elections and the in-sync set in ten minutes of full load with no fault."""

import itertools
import time
from contextlib import ExitStack

from bench.clusters import cluster, replicas
from bench.loads import load
from bench.results.figures import AtLeast, AtMost, Figure
from bench.servers.contenders import LAPSE_WITH_LOG
from bench.servers.plan import Plan
from bench.servers.protocols import RESP


def run(plan: Plan) -> list[Figure]:
    keys = plan.scaled(1_000_000)
    span_s = 1 if plan.quick else 600
    method = "SET EX over 1M keys from 50 connections at pipeline 16; three nodes on one core"
    elections = Figure("Elections under full load", "in 10 min", AtMost(0), method, LAPSE_WITH_LOG)
    method = "the same run, by every version of the list that etcd has stored"
    fewest = Figure("The fewest in sync meanwhile", "replicas", AtLeast(1), method, LAPSE_WITH_LOG)
    removals = Figure("Replicas taken off the list meanwhile", "in 10 min")
    cost = Figure("Elapsed time a SET meanwhile", "µs")
    for lapse in cluster.subjects(plan):
        batches = list(load.pipelined(load.writes(RESP, load.shuffled(keys), load.LONG_TTL_S)))
        with cluster.running(plan, lapse) as group, ExitStack() as stack:
            primary = group.settle()
            before = cluster.epoch(primary)
            connections = load.connect(stack, primary, load.CONNECTIONS)
            started = time.perf_counter()
            # Even a moment without the lease shows, as a refused write.
            for passes in itertools.count(1):
                load.drive(connections, batches)
                if (elapsed_s := time.perf_counter() - started) >= span_s:
                    cost.add(lapse.name, elapsed_s / (passes * keys) * 1e6)
                    break
            primary = group.settle()
            elections.add(lapse.name, cluster.epoch(primary) - before)
            counts = group.listed_replicas()
            fewest.add(lapse.name, min(counts))
            removals.add(lapse.name, sum(max(0, a - b) for a, b in itertools.pairwise(counts)))
            for node in group.nodes:
                if node is not primary:
                    replicas.expect_same(primary, node, range(keys))
    return [elections, fewest, removals, cost]
