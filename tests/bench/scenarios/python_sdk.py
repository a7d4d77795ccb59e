"""The Python SDK beside redis.asyncio, with 200 tasks that each make one call at a time."""

import os
import subprocess

from bench.contenders import BUILD, is_peer
from bench.errors import BenchError
from bench.figures import Figure, Lead
from bench.plan import Plan
from bench.server import PATIENCE_S, Server

SUITE = "clients"

ROOT = BUILD.parent


def run(plan: Plan) -> list[Figure]:
    method = "200 tasks, 9 GETs to each SET EX; the peers through `redis.asyncio` with hiredis"
    elapsed = Figure("Elapsed time a call from Python's asyncio", "µs", Lead(3), method)
    calls = 10 if plan.quick else 500
    python("client/python/hatch_build.py")

    def step(server: Server) -> None:
        kind, port = (
            ("redis", server.port) if is_peer(server.name) else ("lapse", server.port + 1000)
        )
        seconds = python("-m", "bench.python_tasks", kind, str(port), str(calls))
        elapsed.add(server.name, float(seconds) * 1e6)

    plan.resp_only().on_fresh_servers(3, step)
    return [elapsed]


def python(*arguments: str) -> str:
    """It stays on the load's core."""
    done = subprocess.run(
        [BUILD / "venv/bin/python", *arguments],
        cwd=ROOT,
        env={**os.environ, "PYTHONPATH": "tests:client/python/src"},
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
        check=False,
    )
    if done.returncode != 0:
        raise BenchError(f"the Python client failed: {done.stderr[-2000:]}")
    return done.stdout
