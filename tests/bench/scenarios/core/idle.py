"""The CPU that a server uses while it holds 1M deadlines and gets no requests."""

import time

from bench.loads import load
from bench.loads.load import LONG_TTL_S
from bench.results.figures import AtMost, Figure
from bench.servers.plan import Plan
from bench.servers.server import Server, blaming


def run(plan: Plan) -> list[Figure]:
    count = plan.scaled(1_000_000)
    window_s = 0.2 if plan.quick else 3
    method = f"{window_s} s with no requests"
    share = Figure(f"Idle CPU with {count:,} deadlines", "% of a core", AtMost(1), method)

    def prepare(server: Server) -> None:
        # The deadlines are spread over an hour, as a real cache's would be.
        sets = (
            server.protocol.set(load.key(i), load.value(i), LONG_TTL_S + i % LONG_TTL_S)
            for i in range(count)
        )
        load.fill(server, load.bulk(sets))
        server.meter.settle()

    with plan.standing_servers(prepare) as servers:
        time.sleep(window_s)  # Some peers finish growing their tables in the background.
        # Idle servers do not contend for the core, so one window serves them all.
        for _ in range(plan.round_count(3)):
            started = time.monotonic()
            before_s = [server.meter.cpu_s() for server in servers]
            time.sleep(window_s)
            elapsed_s = time.monotonic() - started
            for server, cpu_s in zip(servers, before_s, strict=True):
                share.add(server.name, (server.meter.cpu_s() - cpu_s) / elapsed_s * 100)
        for server in servers:
            with blaming(server.name):
                load.expect_expiring(server, count)
    return [share]
