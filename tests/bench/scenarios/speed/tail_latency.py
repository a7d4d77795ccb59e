"""p99.9 at a fixed rate during table growth, mass expiry, eviction, compaction and full sync.

Each load outlasts its event by little, since a calm spell thins out the slow requests.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from bench.clusters import replicas
from bench.loads import generator, load
from bench.loads.due_keys import attempts_to_write
from bench.loads.generator import Report, Running
from bench.loads.limit import Limit
from bench.loads.snapshots import is_compacting, wait_for_compaction
from bench.results.figures import Figure, Lead
from bench.servers.contenders import LAPSE, LAPSE_WITH_LOG, Contender, uncompacted_flags
from bench.servers.errors import BenchError, expect
from bench.servers.plan import Plan
from bench.servers.protocols import RESP
from bench.servers.server import Server, start, wait_until

ROUNDS = 3
BELOW_EVERY_PEER = Lead(1.01)  # Latencies are counted in buckets, and a tie is no lead.
PACE = {"rate": 100_000, "depth": 10}
POLL_S = 0.1  # Seldom, since asking takes the core from the load.
LEAD_IN_S = 0.2  # For the load to connect before the keys fall due.


def run(plan: Plan) -> list[Figure]:
    resp, limit = plan.resp_only(), Limit(plan)
    figures = []

    def measure(
        tail: Figure,
        among: Plan,
        during: Callable[[Plan, Server], Report],
        flags: Callable[[Contender], Sequence[str]] = lambda _: (),
    ) -> None:
        among.on_fresh_servers(
            ROUNDS, lambda server: tail.add(server.name, during(plan, server).p999_ms), flags
        )
        figures.append(tail)

    method = "100,000 requests a second in batches of 10, all new keys, from 600,000 to 1.2M"
    measure(tail_during("table growth", method), plan, growth)
    # Memcached keeps time in whole seconds, and has neither files nor replicas.
    measure(tail_during("mass expiry", "half of them writes, while 1M other keys go"), resp, expiry)
    method = f"half of them writes, at {limit.mib} MiB"
    measure(tail_during("eviction", method), plan, eviction, limit.flags)
    method = "half of them writes, on 2M keys; a peer's child shares its core"
    durable = plan.durable_only()
    measure(
        tail_during("compaction", method, LAPSE_WITH_LOG), durable, compaction, uncompacted_flags
    )
    method += "; peers keep no files"
    measure(tail_during("full sync", method, LAPSE_WITH_LOG), resp, full_sync)
    measure(Figure("p99.9 with no event, which shows the noise", "ms"), plan, calm)
    return figures


def tail_during(event: str, method: str, subject: str = LAPSE) -> Figure:
    return Figure(f"p99.9 during {event}", "ms", BELOW_EVERY_PEER, method, subject)


def calm(plan: Plan, server: Server) -> Report:
    keys = plan.scaled(100_000)
    generator.fill(server, keys)
    reads = {"keys": keys, "writes": 0, "requests": plan.scaled(400_000)}
    report = generator.run(generator.url_of(server), **reads, **PACE)
    expect("the number of misses", report.misses, 0)
    return report


def growth(plan: Plan, server: Server) -> Report:
    """Every table grows somewhere on the way to twice as many keys."""
    keys = plan.scaled(600_000)
    generator.fill(server, keys)
    report = generator.write_each(server, keys, prefix="new:00", **PACE)
    server.expect_keys(2 * keys)
    return report


def expiry(plan: Plan, server: Server) -> Report:
    live = plan.scaled(100_000)
    due = range(live, live + plan.scaled(1_000_000))
    generator.fill(server, live)
    count_keys = partial(RESP.call, server.control, "DBSIZE")
    lead_in_s = LEAD_IN_S
    for deadline in attempts_to_write(server, due):
        begin_at = deadline - lead_in_s
        if time.time() > begin_at:
            continue
        expired_before = RESP.statistic(server.control, "expired_keys")
        time.sleep(max(0, begin_at - time.time()))
        with steady_load(server, live) as running:
            if count_keys() != due.stop:  # They began to go before the load did.
                lead_in_s += LEAD_IN_S
                continue
            report = stop_when(running, "the expiry", lambda: count_keys() == live)
        expired = RESP.statistic(server.control, "expired_keys") - expired_before
        expect("the number of expired keys", expired, len(due))
        server.expect_keys(live)
        return report
    raise BenchError("it took too long to write the keys that fall due")


def eviction(plan: Plan, server: Server) -> Report:
    limit = Limit(plan)
    too_many = limit.most_keys(load.VALUE_BYTES)
    generator.write_each(server, too_many)
    limit.expect_full(server, load.VALUE_BYTES)
    server.meter.settle()
    evicted_before = server.counts().evicted
    mix = {"keys": 10 * too_many, "writes": 50, "requests": plan.scaled(400_000)}
    report = generator.run(generator.url_of(server), **mix, **PACE)
    evicted = server.counts().evicted - evicted_before
    if evicted < report.sets / 4:
        raise BenchError(f"{report.sets} writes evicted only {evicted} keys")
    return report


def compaction(plan: Plan, server: Server) -> Report:
    keys = plan.scaled(2_000_000)
    generator.fill(server, keys)
    state = partial(RESP.info, server.control, "persistence")
    rewrites_before = int(state()["aof_rewrites"])
    with steady_load(server, keys) as running:
        RESP.call(server.control, "BGREWRITEAOF")
        report = stop_when(running, "the compaction", lambda: not is_compacting(state()))
    expect("the number of compactions", int(state()["aof_rewrites"]) - rewrites_before, 1)
    expect("aof_last_bgrewrite_status", state()["aof_last_bgrewrite_status"], "ok")
    return report


def full_sync(plan: Plan, primary: Server) -> Report:
    keys = plan.scaled(2_000_000)
    generator.fill(primary, keys)
    wait_for_compaction(primary)
    # On the load's core the replica must give way at once, or its turns are timed as stalls.
    usual = primary.contender
    meek = replace(usual, command=lambda port: ["chrt", "--idle", "0", *usual.command(port)])
    with start(meek, plan.load_core) as replica:

        def has_synced() -> bool:
            info = RESP.info(replica.control, "default")
            return replicas.is_linked(info) and info["loading"] == "0"

        with steady_load(primary, keys) as running:
            RESP.call(replica.control, "REPLICAOF", "127.0.0.1", primary.port)
            report = stop_when(running, "the sync", has_synced)
        expect("the number of full syncs", RESP.statistic(primary.control, "sync_full"), 1)
        replicas.expect_same(primary, replica, range(keys))
    return report


@contextmanager
def steady_load(server: Server, keys: int) -> Iterator[Running]:
    """Reads and overwrites the first keys. It is under way when this yields."""
    hits_before = server.counts().hits
    url = generator.url_of(server)
    with generator.started(url, keys=keys, writes=50, duration="10m", **PACE) as running:
        poll("the load's start", running, lambda: server.counts().hits > hits_before)
        yield running


def stop_when(running: Running, event: str, is_over: Callable[[], bool]) -> Report:
    poll(event, running, is_over)
    report = running.stop()
    expect("the number of misses", report.misses, 0)
    return report


def poll(what: str, running: Running, condition: Callable[[], bool]) -> None:
    def holds() -> bool:
        time.sleep(POLL_S)
        if running.has_ended():
            running.finish()
            raise BenchError(f"the load did not outlast {what}")
        return condition()

    wait_until(what, holds)
