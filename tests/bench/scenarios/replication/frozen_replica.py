"""What a replica that has stopped costs its primary in memory and speed."""

import signal

from bench.clusters import replicas
from bench.loads import load
from bench.results.figures import AtMost, Figure
from bench.servers.contenders import LAPSE_WITH_LOG
from bench.servers.plan import Plan
from bench.servers.protocols import RESP
from bench.servers.server import Server

PASSES = 2  # Over all keys. With more, the peers would drop the replica and its buffer.


def run(plan: Plan) -> list[Figure]:
    count = plan.scaled(1_000_000)

    def ratio(what: str, limit: float, method: str) -> Figure:
        title = f"Frozen replica: the primary's {what}"
        return Figure(title, "times that before", AtMost(limit), method, LAPSE_WITH_LOG)

    memory = ratio("peak memory", 1.05, "SIGSTOP, then 2M overwrites of 1M keys")
    cpu = ratio("CPU a SET", 1.1, "the same run")
    elapsed = ratio("elapsed time a SET", 1.1, "the same run")
    orders = {version: load.shuffled(count, seed=version) for version in (1, 2)}
    live, frozen = (
        list(load.pipelined(load.writes(RESP, order, None, version))) * PASSES
        for version, order in orders.items()
    )

    def step(primary: Server) -> None:
        load.fill(primary, frozen[: len(frozen) // PASSES])
        with replicas.following(plan, primary) as replica:
            replicas.catch_up(primary, replica)
            before = load.measure(primary, live)
            replicas.catch_up(primary, replica)
            primary.meter.settle()
            before_bytes = primary.meter.reset_peak()
            replica.send_signal(signal.SIGSTOP)
            after = load.measure(primary, frozen)
            memory.add(primary.name, primary.meter.peak_resident_bytes() / before_bytes)
            replica.send_signal(signal.SIGCONT)
            replicas.expect_same(primary, replica, range(count))
        cpu.add(primary.name, after.cpu_s / before.cpu_s)
        elapsed.add(primary.name, after.elapsed_s / before.elapsed_s)

    plan.resp_only().on_fresh_servers(3, step)
    return [memory, cpu, elapsed]
