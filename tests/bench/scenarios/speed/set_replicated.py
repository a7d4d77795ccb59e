"""The CPU of a primary and of its replica for a SET EX, both with a log on disk."""

import time
from contextlib import ExitStack

from bench.clusters import replicas
from bench.loads import load, uniform
from bench.loads.snapshots import wait_for_compaction
from bench.results.figures import Figure, Lead
from bench.servers.contenders import LAPSE_WITH_LOG, uncompacted_flags
from bench.servers.errors import BenchError, expect
from bench.servers.plan import Plan
from bench.servers.protocols import RESP
from bench.servers.server import Server, blaming

FSYNC_INTERVAL_S = 1


def log_bytes(server: Server) -> int:
    return RESP.statistic(server.control, "aof_current_size", "persistence")


def run(plan: Plan) -> list[Figure]:
    shape = uniform.Shape(plan.scaled(1_000_000), plan.scaled(1_280_000))
    title = "CPU a SET EX with a log and a replica, pipeline 16"
    method = "`everysec` on both, up to the last fsync; no compaction, which a peer does in a child"
    on_primary = Figure(f"{title}: primary", "µs", Lead(2.5), method, LAPSE_WITH_LOG)
    on_replica = Figure(f"{title}: replica", "µs", Lead(3), "the same run", LAPSE_WITH_LOG)
    fill = load.filler(shape.keys, load.LONG_TTL_S)
    replica_of: dict[Server, Server] = {}

    def come_to_rest(primary: Server) -> None:
        replicas.catch_up(primary, replica_of[primary])
        time.sleep(0 if plan.quick else FSYNC_INTERVAL_S)
        replica_of[primary].meter.settle()

    def measure(primary: Server, version: int) -> None:
        replica = replica_of[primary]
        bytes_before = {server: log_bytes(server) for server in (primary, replica)}
        before_s = replica.meter.cpu_s()
        cost = uniform.measure_sets(primary, shape, version, finish=come_to_rest)
        on_primary.add(primary.name, cost.cpu_us(shape.calls))
        on_replica.add(primary.name, (replica.meter.cpu_s() - before_s) / shape.calls * 1e6)
        replicas.expect_same(primary, replica, range(shape.keys))
        expect("the number of full syncs", RESP.statistic(primary.control, "sync_full"), 1)
        for server, before in bytes_before.items():
            if (grown := log_bytes(server) - before) < shape.calls * load.VALUE_BYTES:
                raise BenchError(f"{shape.calls} SETs added only {grown} bytes to a log")

    durable = plan.durable_only()
    with durable.standing_servers(fill, uncompacted_flags) as primaries, ExitStack() as stack:
        for primary in primaries:
            with blaming(primary.name):
                flags = uncompacted_flags(primary.contender)
                replica = stack.enter_context(replicas.following(plan, primary, flags))
                replica_of[primary] = replica
                come_to_rest(primary)
                wait_for_compaction(replica)  # A peer begins its log with one.
        for number, primary in plan.turns(primaries, rounds=3):
            with blaming(primary.name):
                measure(primary, version=number + 1)
    return [on_primary, on_replica]
