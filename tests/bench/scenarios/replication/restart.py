"""How long a server takes to load 2M keys from its files."""

from bench.loads import load
from bench.loads.snapshots import compact, wait_for_compaction
from bench.results.figures import Figure, Lead
from bench.servers.contenders import LAPSE_WITH_LOG, durable_flags
from bench.servers.plan import Plan
from bench.servers.server import Server


def run(plan: Plan) -> list[Figure]:
    count = plan.scaled(2_000_000)
    title = f"Restart with {count:,} keys"
    method = "from starting the process until PING answers; files as the writes left them"
    as_left = Figure(title, "ms", Lead(3), method, LAPSE_WITH_LOG)
    method = "the same, after BGREWRITEAOF"
    compacted = Figure(f"{title}, compacted", "ms", Lead(3), method, LAPSE_WITH_LOG)
    fill = load.filler(count, load.LONG_TTL_S)

    def restart_ms(server: Server) -> float:
        server.meter.settle()
        wait_for_compaction(server)
        took_ms = server.restart_ms()
        load.expect_expiring(server, count)
        return took_ms

    def step(server: Server) -> None:
        fill(server)
        as_left.add(server.name, restart_ms(server))
        compact(server)
        compacted.add(server.name, restart_ms(server))

    plan.durable_only().on_fresh_servers(3, step, durable_flags)
    return [as_left, compacted]
