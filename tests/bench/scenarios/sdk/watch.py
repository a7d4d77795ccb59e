"""How soon after a key's deadline a watcher hears that it expired."""

from statistics import median, quantiles

from bench.loads import load, sdk_load
from bench.results.figures import AtMost, Figure
from bench.servers.contenders import LAPSE, LAPSE_WITH_LOG
from bench.servers.plan import Plan
from bench.servers.server import Server


def run(plan: Plan) -> list[Figure]:
    live, due, span_ms = plan.scaled(1_000_000), plan.scaled(20_000), plan.scaled(4000)
    method = f"{due:,} keys among {live:,} fall due over {span_ms:,} ms"
    p99 = Figure("From a deadline to its event, p99", "ms", AtMost(20), method, LAPSE_WITH_LOG)
    p50 = Figure("From a deadline to its event, median", "ms")
    fill = load.filler(live, load.LONG_TTL_S)

    def step(server: Server) -> None:
        fill(server)
        server.meter.settle()
        delays_ms = sdk_load.figures(server, "watch", due, span_ms)
        server.expect_keys(live)
        p99.add(server.name, quantiles(delays_ms, n=100, method="inclusive")[-1])
        p50.add(server.name, median(delays_ms))

    plan.only(LAPSE, LAPSE_WITH_LOG).on_fresh_servers(3, step)
    return [p99, p50]
