"""A primary's memory and its readers' waits during a full sync under writes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bench.clusters import replicas
from bench.loads.snapshots import SnapshotWatch, wait_for_compaction
from bench.loads.steady import Question
from bench.results.figures import Figure
from bench.servers.errors import expect
from bench.servers.plan import Plan
from bench.servers.protocols import RESP
from bench.servers.server import POLL_S, Server


def run(plan: Plan) -> list[Figure]:
    watch = SnapshotWatch(plan, "Full sync", "rdb_last_cow_size")
    replica_memory = Figure("The replica's peak memory", "times the primary's")

    @contextmanager
    def full_sync(primary: Server) -> Iterator[Callable[[], bool]]:
        # It gives way to the load on their core, or its turns would be timed as stalls.
        with replicas.following(plan, primary, niceness=10) as replica:
            request = RESP.encode("INFO", "replication")
            link = Question(replica.control, request, RESP.read_info, POLL_S)
            yield lambda: replicas.is_linked(link.answer() or {})
            replicas.expect_same(primary, replica, range(watch.count))
            watch.expect_whole_set(replica)
            expect("the number of full syncs", RESP.statistic(primary.control, "sync_full"), 1)
            share = replica.meter.peak_resident_bytes() / primary.meter.resident_bytes()
            replica_memory.add(primary.name, share)

    def step(primary: Server) -> None:
        watch.fill(primary)
        wait_for_compaction(primary)
        watch.watch(primary, full_sync)

    plan.resp_only().on_fresh_servers(3, step)
    return [*watch.figures(), replica_memory]
