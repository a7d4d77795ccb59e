"""Runs the C++ SDK, through the program that sdk_load.cc builds."""

from bench.servers import programs
from bench.servers.server import Server


def figures(server: Server, mode: str, keys: int, amount: int) -> list[float]:
    words = [programs.built("sdk_load"), mode, server.url, str(keys), str(amount)]
    return [float(line) for line in programs.output_of(words).split()]
