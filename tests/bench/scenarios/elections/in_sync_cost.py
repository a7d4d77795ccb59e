"""What the bound on loss costs by default: in CPU, and in waiting when a replica freezes."""

import itertools
import signal
import time
from collections.abc import Sequence
from contextlib import closing
from statistics import geometric_mean

from bench.clusters import cluster, replicas
from bench.loads import load, steady
from bench.results.figures import AtMost, Figure
from bench.servers.connection import Connection, Exchange
from bench.servers.contenders import LAPSE_WITH_LOG, Contender, uncompacted_flags
from bench.servers.errors import expect
from bench.servers.plan import Plan
from bench.servers.protocols import RESP
from bench.servers.server import Server

# Short turns, since the machine drifts by more than the cost in a second.
TURNS = 24
WRITES_A_TURN = 100_000
# It outlasts the time after which replies would be held.
FREEZE_S = 2


def run(plan: Plan) -> list[Figure]:
    method = (
        "SET from 50 connections at pipeline 16, in turns with three nodes whose roles are set by"
        " hand; no compaction"
    )
    unit = "times that without etcd"
    cpu = Figure("CPU a SET, of all three nodes", unit, AtMost(1.02), method, LAPSE_WITH_LOG)
    elapsed = Figure("Elapsed time a SET", unit)
    title = "The longest wait of a write"
    live_wait, frozen_wait = (Figure(f"{title}, {n} frozen", "ms") for n in ("none", "a replica"))
    method = f"{FREEZE_S} s of SIGSTOP under 50,000 writes a second, and as long without"
    added = Figure(f"{title}: a frozen replica adds", "ms", AtMost(10), method, LAPSE_WITH_LOG)
    keys = plan.scaled(WRITES_A_TURN)
    batches = list(load.pipelined(load.writes(RESP, load.shuffled(keys), None)))
    for _, lapse in plan.turns(cluster.subjects(plan), rounds=5):
        with cluster.running(plan, lapse, uncompacted_flags(lapse)) as group:
            ratios = compare(plan, lapse, group, batches)
            cpu.add(lapse.name, ratios.cpu_s)
            elapsed.add(lapse.name, ratios.elapsed_s)
            live_ms, frozen_ms = longest_waits_ms(group, steady.overwrites(keys))
            live_wait.add(lapse.name, live_ms)
            frozen_wait.add(lapse.name, frozen_ms)
            added.add(lapse.name, frozen_ms - live_ms)
    return [cpu, elapsed, live_wait, frozen_wait, added]


def compare(
    plan: Plan, lapse: Contender, group: cluster.Cluster, batches: Sequence[Exchange]
) -> load.Cost:
    """The costs under etcd over those without."""
    with cluster.without_etcd(plan, lapse, uncompacted_flags(lapse)) as plain:
        sides = [(group.nodes, group.settle()), (plain, plain[0])]
        for side in sides:
            cluster.cost_of(*side, batches)  # Later turns only overwrite.
        pairs = []
        for turn in range(2 if plan.quick else TURNS):
            costs = {at: cluster.cost_of(*sides[at], batches) for at in (turn % 2, 1 - turn % 2)}
            pairs.append((costs[0], costs[1]))
        for nodes, primary in sides:
            for node in set(nodes) - {primary}:
                replicas.expect_same(primary, node, range(len(batches)))
    return load.Cost(
        geometric_mean(ours.cpu_s / theirs.cpu_s for ours, theirs in pairs),
        geometric_mean(ours.elapsed_s / theirs.elapsed_s for ours, theirs in pairs),
    )


def longest_waits_ms(group: cluster.Cluster, batches: Sequence[Exchange]) -> tuple[float, float]:
    """With no replica frozen, and then with one."""
    primary = group.settle()
    replica = next(node for node in group.nodes if node is not primary)
    live_ms = longest_wait_ms(primary, batches)
    expect("the nodes in sync before the freeze", len(group.in_sync()), cluster.NODES)
    replica.send_signal(signal.SIGSTOP)
    frozen_ms = longest_wait_ms(primary, batches)
    expect("whether the frozen replica is in sync", replica in group.in_sync(), False)
    return live_ms, frozen_ms


def longest_wait_ms(primary: Server, batches: Sequence[Exchange]) -> float:
    interval_s = steady.WRITES_A_BATCH / steady.WRITES_A_SECOND
    longest_s, began = 0.0, time.perf_counter()
    with closing(Connection.open(primary.port)) as connection:
        for turn, batch in zip(range(int(FREEZE_S / interval_s)), itertools.cycle(batches)):
            time.sleep(max(0, began + turn * interval_s - time.perf_counter()))
            sent_at = time.perf_counter()
            connection.perform(batch)
            longest_s = max(longest_s, time.perf_counter() - sent_at)
    return longest_s * 1000
