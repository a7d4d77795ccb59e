"""How long `lapse promote` pauses writes in a cluster that elects through etcd."""

import itertools
import subprocess
import time
from statistics import median

from bench.clusters import cluster
from bench.results.figures import AtMost, Figure
from bench.servers import programs
from bench.servers.contenders import LAPSE_WITH_LOG
from bench.servers.errors import BenchError, expect
from bench.servers.plan import Plan
from bench.servers.protocols import RESP
from bench.servers.server import Server

MARGIN_S = 0.25  # Of load, before and after.


def run(plan: Plan) -> list[Figure]:
    switches = max(1, plan.scaled(20))
    method = f"the longest gap between replies, in {switches} under 50,000 writes a second"
    title = "A planned switch pauses writes for"
    worst = Figure(f"{title}, the worst", "ms", AtMost(200), method, LAPSE_WITH_LOG)
    usual = Figure(f"{title}, median", "ms")
    for lapse in cluster.subjects(plan):
        pauses_s = []
        with cluster.writing(plan, lapse) as (group, client):
            for _ in range(switches):
                # The one that the client tries last.
                successor = group.nodes[group.nodes.index(group.settle()) - 1]
                pauses_s.append(switch_under_load(successor, client))
                expect("the port that takes writes", client.node.port, successor.port)
                kept = int(RESP.get(successor.control, b"batches") or 0)
                expect("the number of batches kept", kept, client.acknowledged)
        worst.add(lapse.name, max(pauses_s) * 1000)
        usual.add(lapse.name, median(pauses_s) * 1000)
    return [worst, usual]


def switch_under_load(successor: Server, client: cluster.Client) -> float:
    times = write_for_a_while(client)
    command = [programs.built("lapse"), "--url", successor.url, "promote"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as promote:
        while promote.poll() is None:
            times.append(client.write())
        if promote.returncode != 0:
            raise BenchError(f"lapse promote failed: {promote.communicate()[0].decode()}")
    times += write_for_a_while(client)
    return max(later - earlier for earlier, later in itertools.pairwise(times))


def write_for_a_while(client: cluster.Client) -> list[float]:
    until = time.perf_counter() + MARGIN_S
    times = [client.write()]
    while times[-1] < until:
        times.append(client.write())
    return times
