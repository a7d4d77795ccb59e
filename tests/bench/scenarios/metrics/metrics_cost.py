"""What measuring costs a busy node, and what a scrape costs with few and with many keys."""

from collections.abc import Sequence
from statistics import geometric_mean

from bench.loads import load
from bench.results.figures import AtMost, Figure
from bench.servers import metrics
from bench.servers.connection import Exchange
from bench.servers.contenders import LAPSE
from bench.servers.errors import expect
from bench.servers.plan import Plan
from bench.servers.protocols import RESP
from bench.servers.server import Server, blaming, start

FEW_KEYS = 1000
# Short turns, since the machine drifts by more than the cost in a second.
BATCHES_A_TURN = 4000


def run(plan: Plan) -> list[Figure]:
    count = plan.scaled(1_000_000)
    method = "timing, SLOWLOG and a scrape a second, against none of them, in turns on one node"
    costs = {
        name: Figure(f"CPU a {name} with metrics", "times that without", AtMost(1.03), method)
        for name in ("GET", "SET EX")
    }
    scrape = Figure("CPU a scrape, with 1M keys", "µs")
    growth = Figure(
        "CPU a scrape, with 1M keys", "times that with 1,000", AtMost(1.2), "all with a TTL"
    )
    order = load.shuffled(count)
    loads = {
        "GET": list(load.pipelined(load.reads(RESP, order))),
        "SET EX": list(load.pipelined(load.writes(RESP, order, load.LONG_TTL_S))),
    }
    scrapes = plan.scaled(300)

    for contender in plan.only(LAPSE).contenders:
        with (
            start(contender, plan.server_core) as small,
            start(contender, plan.server_core) as large,
            blaming(LAPSE),
        ):
            for server, keys in ((small, FEW_KEYS), (large, count)):
                load.fill(server, load.bulk(load.writes(RESP, range(keys), load.LONG_TTL_S)))
                expect("lapse_keys", metrics.value(server, "lapse_keys"), keys)
            for _ in range(plan.round_count(5)):
                few_s, many_s = (scrape_cpu_s(server, scrapes) for server in (small, large))
                scrape.add(LAPSE, many_s * 1e6)
                growth.add(LAPSE, many_s / few_s)
                for name, batches in loads.items():
                    # A busy node spends a second of CPU between two scrapes.
                    costs[name].add(LAPSE, timing_ratio(large, batches) + many_s)
    return [*costs.values(), scrape, growth]


def scrape_cpu_s(server: Server, scrapes: int) -> float:
    server.meter.settle()
    before_s = server.meter.cpu_s()
    for _ in range(scrapes):
        metrics.scrape(server)
    return (server.meter.cpu_s() - before_s) / scrapes


def timing_ratio(server: Server, batches: Sequence[Exchange]) -> float:
    def cpu_s(turn: Sequence[Exchange], *, timed: bool) -> float:
        RESP.configure(server.control, "latency-tracking", "yes" if timed else "no")
        RESP.configure(server.control, "slowlog-log-slower-than", 10_000 if timed else -1)
        before = metrics.value(server, "lapse_command_duration_seconds_count")
        cost = load.measure(server, turn)
        counted = metrics.value(server, "lapse_command_duration_seconds_count") - before
        expect("whether commands were timed", counted >= len(turn), timed)
        return cost.cpu_s

    ratios = []
    for number, first in enumerate(range(0, len(batches), BATCHES_A_TURN)):
        turn = batches[first : first + BATCHES_A_TURN]
        # Whichever goes second finds the keys in the CPU's cache, so they take turns at that.
        costs = {timed: cpu_s(turn, timed=timed) for timed in (number % 2 == 0, number % 2 == 1)}
        ratios.append(costs[True] / costs[False])
    return geometric_mean(ratios)
