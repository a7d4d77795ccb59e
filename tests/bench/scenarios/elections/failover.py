"""How soon writes resume after the primary is killed under load."""

import random
import signal
import threading
import time
from statistics import median

from bench.clusters import cluster, replicas
from bench.results.figures import AtMost, Figure
from bench.servers.contenders import LAPSE_WITH_LOG
from bench.servers.plan import Plan
from bench.servers.server import Server


def run(plan: Plan) -> list[Figure]:
    kills = max(1, plan.scaled(50))
    method = f"{kills} of them, at random moments under 50,000 writes a second"
    title = "From `kill -9` of the primary until writes resume"
    worst = Figure(f"{title}, the worst", "ms", AtMost(5000), method, LAPSE_WITH_LOG)
    usual = Figure(f"{title}, median", "ms")
    for lapse in cluster.subjects(plan):
        outages_s = []
        with cluster.writing(plan, lapse) as (group, client):
            for _ in range(kills):
                old = group.settle()
                outages_s.append(kill_under_load(old, client))
                old.launch()
                new = group.settle()
                replicas.expect_same(new, old, range(plan.scaled(100_000)))
        worst.add(lapse.name, max(outages_s) * 1000)
        usual.add(lapse.name, median(outages_s) * 1000)
    return [worst, usual]


def kill_under_load(primary: Server, client: cluster.Client) -> float:
    """The seconds until another node acknowledges a write."""
    killed_at: list[float] = []

    def kill() -> None:
        killed_at.append(time.perf_counter())
        primary.send_signal(signal.SIGKILL)

    # It spans the time between two renewals of the lease.
    timer = threading.Timer(random.uniform(0.5, 1), kill)
    timer.start()
    resumed_at = client.write()
    while not killed_at or resumed_at < killed_at[0] or client.node is primary:
        resumed_at = client.write()
    timer.join()
    primary.kill()
    return resumed_at - killed_at[0]
