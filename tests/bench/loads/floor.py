"""Starts the server of floor_server.cc, which holds no data and only answers."""

from collections.abc import Iterator
from contextlib import contextmanager

from bench.servers import programs
from bench.servers.contenders import FLOOR, Contender
from bench.servers.plan import Plan
from bench.servers.protocols import RESP
from bench.servers.server import Server, launched


@contextmanager
def answering(plan: Plan, reply: bytes) -> Iterator[list[Server]]:
    """One that gives `reply` to every request, or none if the plan leaves the floor out."""
    if not plan.with_floor:
        yield []
        return
    program = programs.built("floor_server")
    contender = Contender(FLOOR, program, RESP, lambda port: [program, str(port), reply.decode()])
    with launched(contender, plan.server_core, ()) as server:
        yield [server]
