"""Runs `lapse bench`, which checks every reply, on the load's core."""

import json
import re
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from bench.loads import load
from bench.servers import programs
from bench.servers.errors import BenchError
from bench.servers.protocols import RESP
from bench.servers.server import PATIENCE_S, Server

PREFIX = "key:00"  # So that its keys are those of load.key().
# Memcached's words. At its limit it refuses a few writes instead of evicting, which only helps it.
REFUSAL = "out of memory storing object"


@dataclass(frozen=True)
class Report:
    requests: int
    hits: int
    misses: int
    sets: int
    p999_ms: float


class Running:
    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self._process = process

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def stop(self) -> Report:
        """The requests that are due by now are still sent and timed."""
        self._process.terminate()
        return self.finish()

    def finish(self) -> Report:
        try:
            output, error = self._process.communicate(timeout=PATIENCE_S)
        except subprocess.TimeoutExpired:
            raise BenchError(f"lapse bench took over {PATIENCE_S} s") from None
        clean = not error and self._process.returncode in (0, -signal.SIGTERM)
        if not output or not (clean or are_few_refusals(error, json.loads(output)["requests"])):
            raise BenchError(f"lapse bench ended with {self._process.returncode}: {error}")
        fields = json.loads(output)
        return Report(*(fields[name] for name in Report.__annotations__))


def are_few_refusals(error: str, requests: int) -> bool:
    found = re.search(rf'"(\d+) of \d+ requests failed: {REFUSAL} \(\1\)"', error)
    return found is not None and int(found[1]) < requests / 100


def url_of(server: Server) -> str:
    return f"{'redis' if server.protocol is RESP else 'memcached'}://127.0.0.1:{server.port}"


@contextmanager
def started(url: str, **options: object) -> Iterator[Running]:
    """`options` are those of `lapse bench`."""
    words = ["setpriv", "--pdeathsig", "KILL", programs.built("lapse"), "--json", "--url", url]
    words += ["--password", "", "--timeout", "30s", "bench", "--no-fill"]
    usual = {"prefix": PREFIX, "value_size": load.VALUE_BYTES, "connections": load.CONNECTIONS}
    for name, value in (usual | options).items():
        words += [f"--{name.replace('_', '-')}", str(value)]
    pipe = subprocess.PIPE
    with subprocess.Popen(words, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            yield Running(process)
        finally:
            process.kill()


def run(url: str, **options: object) -> Report:
    with started(url, **options) as running:
        return running.finish()


def write_each(server: Server, keys: int, **options: object) -> Report:
    """Writes each key once, in order."""
    each = {"keys": keys, "requests": keys, "distribution": "sequential", "writes": 100}
    return run(url_of(server), **each | options)


def fill(server: Server, keys: int) -> None:
    """Requires: it is empty."""
    write_each(server, keys, connections=4, depth=128)
    server.expect_keys(keys)
    server.meter.settle()
