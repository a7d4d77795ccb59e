"""How soon 1M keys go that fall due together, and how long a GET waits meanwhile."""

from bench.loads import load
from bench.loads.due_keys import expire_and_watch
from bench.results.figures import AtMost, Figure
from bench.servers.plan import Plan
from bench.servers.protocols import RESP
from bench.servers.server import Server


def run(plan: Plan) -> list[Figure]:
    live = range(1000)
    due = range(live.stop, live.stop + plan.scaled(1_000_000))
    limit_s = 1 if plan.quick else 10
    together = f"{len(due):,} due together"
    gone = Figure(f"{together}: all gone after", "ms", AtMost(1000), "DBSIZE every 5 ms")
    wait = Figure(f"{together}: worst GET wait", "ms", AtMost(5), "live keys, one at a time")
    noise = Figure("Worst GET wait just before the deadline, which shows the noise", "ms")

    def step(server: Server) -> None:
        load.fill(server, load.bulk(load.writes(RESP, live, None)))
        watch = expire_and_watch(server, due, live, limit_s)
        gone.add(server.name, watch.gone_after_s * 1000)
        wait.add(server.name, watch.worst_wait_s * 1000)
        noise.add(server.name, watch.worst_wait_before_s * 1000)

    # Memcached keeps time in whole seconds.
    plan.resp_only().on_fresh_servers(3, step)
    return [gone, wait, noise]
