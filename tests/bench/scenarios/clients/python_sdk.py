"""The Python SDK beside redis.asyncio, with 200 tasks that each make one call at a time."""

import os

from bench.results.figures import Figure, Lead
from bench.servers import programs
from bench.servers.contenders import BUILD, is_peer
from bench.servers.plan import Plan
from bench.servers.server import Server


def run(plan: Plan) -> list[Figure]:
    method = "200 tasks, 9 GETs to each SET EX; the peers through `redis.asyncio` with hiredis"
    elapsed = Figure("Elapsed time a call from Python's asyncio", "µs", Lead(3), method)
    calls = 10 if plan.quick else 500
    python("client/python/hatch_build.py")

    def step(server: Server) -> None:
        kind, port = ("redis", server.port) if is_peer(server.name) else ("lapse", server.grpc_port)
        seconds = python("-m", "bench.loads.python_tasks", kind, str(port), str(calls))
        elapsed.add(server.name, float(seconds) * 1e6)

    plan.resp_only().on_fresh_servers(3, step)
    return [elapsed]


def python(*arguments: str) -> str:
    environment = {**os.environ, "PYTHONPATH": "tests:tests/system:client/python/src"}
    return programs.output_of([str(BUILD / "venv/bin/python"), *arguments], environment)
