"""The servers that can be measured: where each is found, and how it is started."""

import getpass
import re
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench.servers.errors import BenchError
from bench.servers.protocols import MEMCACHED_TEXT, RESP, Protocol

BUILD = Path(__file__).resolve().parents[3] / "build"

LAPSE = "lapse"
LAPSE_WITH_LOG = "lapse-log"
FLOOR = "floor"
# Older peers are slower, so a lead over the best peer proves nothing without these.
REQUIRED_PEERS = ("valkey-9", "redis-8")


@dataclass(frozen=True)
class Contender:
    name: str
    version: str
    protocol: Protocol
    # The command for a port. It is run in an empty directory.
    command: Callable[[int], list[str]]


def is_peer(name: str) -> bool:
    return name not in (LAPSE, LAPSE_WITH_LOG, FLOOR)


def durable_flags(_: Contender) -> list[str]:
    return ["--appendonly", "yes", "--appendfsync", "everysec"]


def uncompacted_flags(contender: Contender) -> list[str]:
    """A log on disk that is compacted only on request."""
    return [*durable_flags(contender), "--auto-aof-rewrite-percentage", "0"]


def lapse(program: Path, *, log: bool) -> Contender:
    def command(port: int) -> list[str]:
        ports = ["--port", str(port), "--grpc-port", str(port + 1000)]
        return [str(program), *ports, "--dir", ".", *([] if log else ["--appendonly", "no"])]

    if log:
        return Contender(LAPSE_WITH_LOG, f"{program}, with its default log", RESP, command)
    return Contender(LAPSE, str(program), RESP, command)


def redis_like(family: str, program: str) -> Contender:
    def command(port: int) -> list[str]:
        address = ["--bind", "127.0.0.1", "--port", str(port)]
        # Their quickest full sync over loopback. By default they wait 5 s before they begin.
        sync = ["--repl-diskless-sync-delay", "0", "--repl-diskless-load", "on-empty-db"]
        files = ["--save", "", "--appendonly", "no", "--rdbcompression", "no"]
        return [program, *address, *sync, *files]

    version = version_of(program)
    return Contender(f"{family}-{version.partition('.')[0]}", version, RESP, command)


def memcached(program: str) -> Contender:
    def command(port: int) -> list[str]:
        address = ["--listen=127.0.0.1", f"--port={port}", "--udp-port=0"]
        # One worker suits one core. The limit, in MB, is out of reach.
        sizes = ["--threads=1", "--memory-limit=8192"]
        return [program, *address, *sizes, f"--user={getpass.getuser()}"]

    return Contender("memcached", version_of(program), MEMCACHED_TEXT, command)


def version_of(program: str) -> str:
    output = subprocess.check_output([program, "--version"], text=True, timeout=30)
    found = re.search(r"\d+\.\d+\.\d+", output)
    if not found:
        raise BenchError(f"{program} --version printed no version: {output!r}")
    return found[0]


def installed_peers() -> list[Contender]:
    """Those under build/peers, then those on PATH. Of one major version, only the first."""
    peers = []
    for family in ("valkey", "redis"):
        for directory in (BUILD / "peers" / family / "bin", None):
            program = shutil.which(f"{family}-server", path=directory)
            # Valkey also installs itself under Redis's name.
            if program and Path(program).resolve().name.startswith(family):
                peers.append(redis_like(family, program))
    if program := shutil.which("memcached"):
        peers.append(memcached(program))
    by_name: dict[str, Contender] = {}
    for peer in peers:
        by_name.setdefault(peer.name, peer)
    return list(by_name.values())
