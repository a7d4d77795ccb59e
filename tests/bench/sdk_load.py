"""Runs the C++ SDK, through the program that sdk_load.cc builds."""

import subprocess

from bench.contenders import BUILD
from bench.errors import BenchError
from bench.server import PATIENCE_S, Server


def command(server: Server, mode: str, keys: int, amount: int) -> list[str]:
    program = BUILD / "release" / "bin" / "sdk_load"
    return [str(program), mode, f"lapse://127.0.0.1:{server.port + 1000}", str(keys), str(amount)]


def output_of(words: list[str]) -> str:
    done = subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE_S, check=False)
    if done.returncode != 0:
        raise BenchError(f"{words[0]} failed: {done.stderr}")
    return done.stdout


def figures(server: Server, mode: str, keys: int, amount: int) -> list[float]:
    return [float(line) for line in output_of(command(server, mode, keys, amount)).split()]
