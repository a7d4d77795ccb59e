"""How long it takes to rename and to move a set of 10M members, with a replica."""

import itertools
import time
from statistics import median

from bench.clusters import replicas
from bench.loads import load
from bench.results.figures import AtMost, Figure
from bench.servers.contenders import LAPSE_WITH_LOG
from bench.servers.errors import expect
from bench.servers.plan import Plan
from bench.servers.protocols import RESP
from bench.servers.server import Server

# Each pair brings the set back to where it was. A step has the database that it runs in.
STEPS = [
    (0, ("RENAME", "big", "other"), b"OK"),
    (0, ("RENAME", "other", "big"), b"OK"),
    (0, ("MOVE", "big", "1"), 1),
    (1, ("MOVE", "big", "0"), 1),
]
REPEATS = 25


def run(plan: Plan) -> list[Figure]:
    count = plan.scaled(10_000_000)
    what = f"RENAME or MOVE of a set of {count:,}"
    method = f"the median of {REPEATS * len(STEPS)} round trips, one at a time"
    reply = Figure(f"{what}, until its reply", "ms", AtMost(1), method, LAPSE_WITH_LOG)
    method = "the same, until a WAIT that follows it is answered"
    applied = Figure(f"{what}, until a replica has it", "ms", AtMost(1), method, LAPSE_WITH_LOG)
    members = list(load.members(b"big", count))

    def step(primary: Server) -> None:
        load.fill(primary, members)
        with replicas.following(plan, primary) as replica:
            replicas.catch_up(primary, replica)
            primary.meter.settle()
            replica.meter.settle()
            times_ms = list(zip(*time_steps(primary), strict=True))
            expect("the replica's set", RESP.call(replica.control, "SCARD", "big"), count)
        reply.add(primary.name, median(times_ms[0]))
        applied.add(primary.name, median(times_ms[1]))

    plan.resp_only().on_fresh_servers(3, step)
    return [reply, applied]


def time_steps(primary: Server) -> list[tuple[float, float]]:
    times_ms = []
    for database, words, answer in itertools.chain(*[STEPS] * REPEATS):
        RESP.call(primary.control, "SELECT", database)
        time.sleep(0.005)  # A busy link sends in batches, and that is not what is timed.
        started = time.perf_counter()
        expect(words[0], RESP.call(primary.control, *words), answer)
        replied = time.perf_counter()
        expect("WAIT", RESP.call(primary.control, "WAIT", 1, 0), 1)
        times_ms.append(((replied - started) * 1000, (time.perf_counter() - started) * 1000))
    return times_ms
