"""Server CPU for large values, MGET, MULTI, 5,000 connections and each type of collection."""

import functools
import resource
from collections.abc import Iterator, Sequence

from bench.loads import load
from bench.loads.cases import Case, DataSet
from bench.loads.collection_cases import Collections
from bench.loads.string_cases import sized_values, small_values
from bench.results.figures import Figure, Lead
from bench.servers.connection import Exchange
from bench.servers.contenders import LAPSE_WITH_LOG, Contender
from bench.servers.plan import Plan
from bench.servers.protocols import RESP, Protocol
from bench.servers.server import Server, blaming


def run(plan: Plan) -> list[Figure]:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    plan = plan.without(LAPSE_WITH_LOG)  # It would write gigabytes, and the peers nothing.
    return [figure for data in data_sets(plan) for figure in measure_all(plan, data)]


def data_sets(plan: Plan) -> Iterator[DataSet]:
    scaled = plan.scaled
    yield sized_values(1, keys=scaled(100_000), calls=scaled(200_000), depth=load.PIPELINE)
    yield sized_values(100, keys=scaled(1000), calls=scaled(10_000), depth=1)
    yield small_values(plan)
    # Redis and Valkey keep the small ones in another form.
    yield Collections(count=scaled(10_000), size=16).data_set(calls=scaled(150_000))
    yield Collections(count=1, size=scaled(160_000)).data_set(calls=scaled(150_000))


def measure_all(plan: Plan, data: DataSet) -> list[Figure]:
    @functools.cache
    def batches(protocol: Protocol) -> list[Exchange]:
        return list(data.fill(protocol))

    def flags(contender: Contender) -> list[str]:
        most = max(case.connections for case in data.cases)
        return [] if contender.protocol is RESP else [f"--conn-limit={most + 100}"]

    def prepare(server: Server) -> None:
        load.fill(server, batches(server.protocol))

    if all(case.resp_only for case in data.cases):
        plan = plan.resp_only()
    with plan.standing_servers(prepare, flags) as servers:
        return [measure(plan, data, case, servers) for case in data.cases]


def measure(plan: Plan, data: DataSet, case: Case, servers: Sequence[Server]) -> Figure:
    method = f"{data.description}; {case.connections:,} connections, {case.depth} at a time on each"
    cpu = Figure(f"CPU {case.title}", "µs", Lead(1), method)
    able = [server for server in servers if server.protocol is RESP or not case.resp_only]
    batches = {p: data.batches(case, p) for p in {server.protocol for server in able}}
    for _, server in plan.turns(able, rounds=3):
        with blaming(server.name):
            cost = load.measure(server, batches[server.protocol], case.connections)
            server.expect_keys(data.keys)
        cpu.add(server.name, cost.cpu_us(case.calls))
    return cpu
