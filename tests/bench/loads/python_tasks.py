"""For the Python of build/venv: prints the seconds a call takes, when many tasks share a client.

Arguments: lapse or redis, the port, and the number of calls for each task.
"""

import asyncio
import sys
import time
from typing import Any

import redis.asyncio

import lapse

TASKS = 200
TTL_S = 3600
CALLS_A_SET = 10


async def measure(client: Any, ttl: dict[str, int], calls: int) -> float:
    async def work(task: int, calls: int) -> None:
        for n in range(calls // CALLS_A_SET):
            key, value = b"key:%05d:%06d" % (task, n), b"%032d" % time.monotonic_ns()
            await client.set(key, value, **ttl)
            for _ in range(CALLS_A_SET - 1):
                if await client.get(key) != value:
                    raise SystemExit(f"{key!r} was answered wrongly")

    async with client:
        await asyncio.gather(*(work(task, CALLS_A_SET) for task in range(TASKS)))  # Connects.
        started = time.perf_counter()
        await asyncio.gather(*(work(task, calls) for task in range(TASKS)))
        return time.perf_counter() - started


def main(kind: str, port: int, calls: int) -> float:
    if kind == "lapse":
        client = lapse.AsyncClient(f"lapse://127.0.0.1:{port}")
        return asyncio.run(measure(client, {"ttl": TTL_S}, calls))
    # A connection for each task, and no timer for each call, is its fastest.
    peer = redis.asyncio.Redis(
        host="127.0.0.1", port=port, protocol=2, max_connections=TASKS, socket_timeout=None
    )
    return asyncio.run(measure(peer, {"ex": TTL_S}, calls))


if __name__ == "__main__":
    print(main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3])) / (TASKS * int(sys.argv[3])))
