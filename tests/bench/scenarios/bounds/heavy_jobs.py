"""The time and memory of heavy jobs, and how Lapse's grow when a job is ten times the size."""

import time

from bench.loads.heavy_jobs import JOBS, Job
from bench.results.figures import Figure
from bench.servers.contenders import LAPSE_WITH_LOG, uncompacted_flags
from bench.servers.plan import Plan
from bench.servers.server import Server


def run(plan: Plan) -> list[Figure]:
    plan = plan.durable_only()
    figures = []
    for job in JOBS:
        size = max(1, plan.scaled(job.size) // (10 if plan.quick else 1))
        figures += measure(plan, job, size)
        if not plan.quick:
            figures += measure(plan.only(LAPSE_WITH_LOG), job, 10 * size)
    return figures


def measure(plan: Plan, job: Job, size: int) -> list[Figure]:
    took = Figure(job.title.format(size), "ms")
    growth = Figure("  Its peak resident growth", "MiB")

    def step(server: Server) -> None:
        with job.steps(server, size) as work:
            before_bytes = server.meter.reset_peak()
            started = time.perf_counter()
            work()
            took.add(server.name, (time.perf_counter() - started) * 1000)
            growth.add(server.name, (server.meter.peak_resident_bytes() - before_bytes) / 2**20)

    plan.on_fresh_servers(3, step, lambda contender: [*uncompacted_flags(contender), *job.flags])
    return [took, growth]
