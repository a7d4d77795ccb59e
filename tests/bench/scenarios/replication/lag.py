"""How soon after its reply a write is readable on a replica, at 50,000 writes a second."""

import time
from contextlib import ExitStack
from statistics import median, quantiles

from bench.clusters import replicas
from bench.loads import load, steady
from bench.results.figures import AtMost, Figure
from bench.servers.contenders import LAPSE_WITH_LOG
from bench.servers.errors import BenchError
from bench.servers.plan import Plan
from bench.servers.protocols import RESP
from bench.servers.server import PATIENCE_S, Server

PROBE_EVERY_S = 0.0013  # Out of step with the load's batches.


def run(plan: Plan) -> list[Figure]:
    count = plan.scaled(100_000)
    probes = plan.scaled(4000)
    method = f"50,000 writes a second; a client polls the replica for {probes:,} of them"
    p99 = Figure(
        "From a write's reply to the replica, p99", "ms", AtMost(5), method, LAPSE_WITH_LOG
    )
    p50 = Figure("From a write's reply to the replica, median", "ms")
    batches = steady.overwrites(count)

    def step(primary: Server) -> None:
        load.fill(primary, batches)
        with ExitStack() as stack:
            replica = stack.enter_context(replicas.following(plan, primary))
            replicas.catch_up(primary, replica)
            replica.meter.settle()
            writer = steady.Writer(load.connect(stack, primary, 1)[0], batches)
            lags_s = probe(primary, replica, writer, probes)
            writer.finish()
            replicas.expect_same(primary, replica, range(count))
        p99.add(primary.name, quantiles(lags_s, n=100, method="inclusive")[-1] * 1000)
        p50.add(primary.name, median(lags_s) * 1000)

    plan.resp_only().on_fresh_servers(3, step)
    return [p99, p50]


def probe(primary: Server, replica: Server, writer: steady.Writer, probes: int) -> list[float]:
    """Counts up in one key. It does not wait for the replica, so a stall spoils many probes."""
    replied_at: list[float] = []
    lags_s: list[float] = []
    counter = steady.Question(replica.control, RESP.encode("GET", "counter"), RESP.read)
    started = time.perf_counter()
    while len(lags_s) < probes:
        writer.keep_up()
        elapsed_s = time.perf_counter() - started
        if elapsed_s > PATIENCE_S:
            raise BenchError(f"the replica has {len(lags_s)} of {probes} writes")
        if len(replied_at) < min(probes, elapsed_s / PROBE_EVERY_S):
            primary.control.perform(RESP.set(b"counter", b"%d" % (len(replied_at) + 1), None))
            replied_at.append(time.perf_counter())
        if len(lags_s) < len(replied_at):
            seen = int(counter.answer() or 0)
            now = time.perf_counter()
            lags_s += [now - replied for replied in replied_at[len(lags_s) : seen]]
        time.sleep(steady.PAUSE_S)
    return lags_s
