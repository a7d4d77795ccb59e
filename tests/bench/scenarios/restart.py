"""How long a server takes to load 2M keys from its files."""

import time

from bench import load
from bench.contenders import LAPSE_WITH_LOG, durable_flags
from bench.figures import Figure, Lead
from bench.plan import Plan
from bench.protocols import RESP
from bench.server import Server
from bench.snapshots import wait_for_compaction

SUITE = "replication"


def run(plan: Plan) -> list[Figure]:
    count = plan.scaled(2_000_000)
    title = f"Restart with {count:,} keys"
    method = "from starting the process until PING answers; files as the writes left them"
    as_left = Figure(title, "ms", Lead(3), method, LAPSE_WITH_LOG)
    method = "the same, after BGREWRITEAOF"
    compacted = Figure(f"{title}, compacted", "ms", Lead(3), method, LAPSE_WITH_LOG)
    fill = list(load.bulk(load.writes(RESP, range(count), load.LONG_TTL_S)))

    def restart_ms(server: Server) -> float:
        server.meter.settle()
        wait_for_compaction(server)
        server.kill()
        started = time.perf_counter()
        server.launch()
        server.wait_until_ready()
        elapsed_s = time.perf_counter() - started
        load.expect_expiring(server, count)
        return elapsed_s * 1000

    def step(server: Server) -> None:
        load.fill(server, fill)
        as_left.add(server.name, restart_ms(server))
        wait_for_compaction(server)
        RESP.call(server.control, "BGREWRITEAOF")
        compacted.add(server.name, restart_ms(server))

    plan.durable_only().on_fresh_servers(3, step, durable_flags)
    return [as_left, compacted]
