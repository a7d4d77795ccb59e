"""Synchronous replication, beside peers whose clients send WAIT after each pipeline."""

from contextlib import ExitStack

from bench.clusters import cluster, replicas
from bench.loads import load
from bench.results.figures import Figure, Lead
from bench.servers.connection import Exchange
from bench.servers.contenders import LAPSE_WITH_LOG, uncompacted_flags
from bench.servers.errors import expect
from bench.servers.plan import Plan
from bench.servers.protocols import RESP
from bench.servers.server import blaming

REPLICAS = cluster.NODES - 1


def run(plan: Plan) -> list[Figure]:
    keys = plan.scaled(400_000)
    title = "a SET that two replicas have received"
    method = (
        "50 connections at pipeline 16, with `failover-max-loss-ms 0` or a `WAIT 2 0` after each"
        " pipeline; three nodes on one core, each with `everysec` and no compaction"
    )
    elapsed = Figure(f"Elapsed time {title}", "µs", Lead(2), method, LAPSE_WITH_LOG)
    cpu = Figure(f"CPU {title}, of all three nodes", "µs")
    plain = list(load.pipelined(load.writes(RESP, load.shuffled(keys), None)))
    wait = Exchange(RESP.encode("WAIT", REPLICAS, 0), b":%d\r\n" % REPLICAS)
    waiting = [Exchange(b.request + wait.request, b.reply + wait.reply) for b in plain]
    with ExitStack() as stack:
        sides, groups = [], []
        for contender in plan.durable_only().contenders:
            flags = uncompacted_flags(contender)
            if contender.name == LAPSE_WITH_LOG:
                flags += ["--failover-max-loss-ms", "0"]
                groups.append(group := stack.enter_context(cluster.running(plan, contender, flags)))
                sides.append((group.nodes, group.settle(), plain))
            else:
                nodes = stack.enter_context(cluster.without_etcd(plan, contender, flags))
                sides.append((nodes, nodes[0], waiting))
            with blaming(contender.name):
                cluster.cost_of(*sides[-1])  # The rounds only overwrite.
        for _, (nodes, primary, batches) in plan.turns(sides, rounds=5):
            with blaming(primary.name):
                cost = cluster.cost_of(nodes, primary, batches)
                for node in set(nodes) - {primary}:
                    replicas.expect_same(primary, node, range(keys))
            elapsed.add(primary.name, cost.elapsed_s / keys * 1e6)
            cpu.add(primary.name, cost.cpu_us(keys))
        for group in groups:
            # Or its replies would have waited for fewer.
            expect("the fewest replicas in sync", min(group.listed_replicas()), REPLICAS)
    return [elapsed, cpu]
