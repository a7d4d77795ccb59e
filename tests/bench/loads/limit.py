"""Runs each contender as an LRU cache with a memory limit."""

from bench.loads import load
from bench.servers.connection import Connection
from bench.servers.contenders import Contender
from bench.servers.errors import BenchError
from bench.servers.plan import Plan
from bench.servers.protocols import RESP
from bench.servers.server import Server

SUCCESSES = (b"+OK", b":", b"STORED")
REFUSALS = (b"-OOM", b"SERVER_ERROR out of memory")


class Limit:
    def __init__(self, plan: Plan) -> None:
        # Under 5 MiB, the peers' connections would take most of it.
        self.mib = 5 if plan.quick else 100
        self.bytes = self.mib << 20

    def flags(self, contender: Contender) -> list[str]:
        if contender.protocol is RESP:
            return ["--maxmemory", f"{self.mib}mb", "--maxmemory-policy", "allkeys-lru"]
        # On one core its LRU thread falls behind, and writes are refused.
        return [f"--memory-limit={self.mib}", "--extended=no_lru_maintainer"]

    def most_keys(self, value_bytes: int) -> int:
        """What a server with no overhead could hold."""
        return self.bytes // (load.KEY_BYTES + value_bytes)

    def expect_full(self, server: Server, *value_sizes: int) -> None:
        """Holding little, or holding everything, would make any figure easy.

        The last size is the newest. Keys of the others may have survived.
        """
        keys, most = server.counts().keys, self.most_keys(min(value_sizes))
        if not self.most_keys(value_sizes[-1]) / 10 <= keys <= most:
            raise BenchError(f"it holds {keys} keys, where the limit has room for {most}")

    def expect_used(self, server: Server) -> None:
        """The same, for collections."""
        used_bytes = RESP.statistic(server.control, "used_memory", "memory")
        if used_bytes < self.bytes / 2 or server.counts().evicted == 0:
            raise BenchError(f"it is not at its limit, and uses {used_bytes} bytes")


def confirm_writes(connection: Connection, reply: bytes, *, may_refuse: bool) -> None:
    """Reads a line for each of `reply`. Peers refuse a few writes as sizes shift. Lapse may not."""
    for line in connection.read_lines(reply.count(b"\n")):
        if not line.startswith(SUCCESSES + (REFUSALS if may_refuse else ())):
            raise BenchError(f"it answered {line!r}")
