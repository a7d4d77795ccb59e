"""How soon 50,000 due keys go from among 1M live ones."""

from bench.loads import load
from bench.loads.due_keys import expire_and_watch
from bench.results.figures import AtMost, Figure
from bench.servers.plan import Plan
from bench.servers.protocols import RESP
from bench.servers.server import Server

LIMIT_S = 0.5


def run(plan: Plan) -> list[Figure]:
    live = range(plan.scaled(1_000_000))
    due = range(live.stop, live.stop + plan.scaled(50_000))
    among = f"{len(due):,} due among {len(live):,}"
    held = Figure(f"{among}: held after {LIMIT_S} s", "keys", AtMost(0), "all keys have a TTL")
    gone = Figure(f"{among}: all gone, if within {LIMIT_S} s, after", "ms")
    # The live keys have deadlines too, or sampling would find the due ones at once.
    fill = list(load.bulk(load.writes(RESP, live, load.LONG_TTL_S)))

    def step(server: Server) -> None:
        load.fill(server, fill)
        load.expect_expiring(server, len(live))
        watch = expire_and_watch(server, due, live, LIMIT_S)
        held.add(server.name, watch.held)
        gone.add(server.name, watch.gone_after_s * 1000)

    # Memcached keeps time in whole seconds.
    plan.resp_only().on_fresh_servers(3, step)
    return [held, gone]
