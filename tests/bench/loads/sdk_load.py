"""Runs the C++ SDK, through the program that sdk_load.cc builds."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from bench.servers import programs
from bench.servers.errors import expect
from bench.servers.server import PATIENCE_S, Server


def figures(server: Server, mode: str, keys: int, amount: int) -> list[float]:
    words = [programs.built("sdk_load"), mode, server.url, str(keys), str(amount)]
    return [float(line) for line in programs.output_of(words).split()]


@contextmanager
def idle_watches(server: Server, count: int) -> Iterator[None]:
    words = [programs.built("sdk_load"), "hold", server.url, str(count), str(PATIENCE_S)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as holder:
        try:
            expect("the number of watches", next(holder.stdout or iter([]), ""), f"{count}\n")
            yield
            expect("the watchers' exit status", holder.poll(), None)
        finally:
            holder.kill()
