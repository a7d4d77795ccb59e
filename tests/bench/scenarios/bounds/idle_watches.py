"""What 10,000 watches that match nothing cost a SET, and what they cost in memory."""

from bench.loads import load, sdk_load
from bench.results.figures import AtMost, Figure
from bench.servers.contenders import LAPSE_WITH_LOG, uncompacted_flags
from bench.servers.plan import Plan
from bench.servers.protocols import RESP
from bench.servers.server import Server


def run(plan: Plan) -> list[Figure]:
    batches = list(load.pipelined(load.writes(RESP, range(plan.scaled(1_000_000)), None)))
    counts = plan.scaled(250), plan.scaled(10_000)
    method = "server CPU, before and after the watches open"
    costs = {
        count: Figure(f"A SET beside {count:,} watches", "times that with none", target, method)
        # With many, most of the cost is each one's notice of progress, whatever is written.
        for count, target in zip(counts, [AtMost(1.5), None], strict=True)
    }
    memory = Figure("Resident memory a watch", "KiB")
    for figure in costs.values():
        figure.subject = LAPSE_WITH_LOG

    def step(server: Server) -> None:
        load.fill(server, batches)
        for count, figure in costs.items():
            alone_s = load.measure(server, batches).cpu_s
            before_bytes = server.meter.resident_bytes()
            with sdk_load.idle_watches(server, count):
                grown_bytes = server.meter.resident_bytes() - before_bytes
                figure.add(server.name, load.measure(server, batches).cpu_s / alone_s)
        memory.add(server.name, grown_bytes / counts[-1] / 1024)

    plan.only(LAPSE_WITH_LOG).on_fresh_servers(3, step, uncompacted_flags)
    return [*costs.values(), memory]
