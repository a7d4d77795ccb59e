"""Finds and runs the programs that make a load or take a figure."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench.servers.contenders import BUILD
from bench.servers.errors import BenchError
from bench.servers.server import PATIENCE_S


def built(name: str) -> str:
    path = BUILD / "release/bin" / name
    if not path.is_file():
        raise BenchError(f"{path} is missing; run tests/run build")
    return str(path)


def output_of(words: Sequence[str], environment: Mapping[str, str] | None = None) -> str:
    """It runs at the top of the repository, and on the load's core."""
    name = Path(words[0]).name
    try:
        done = subprocess.run(
            words,
            cwd=BUILD.parent,
            env=environment,
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise BenchError(f"{name} took over {PATIENCE_S} s") from None
    if done.returncode != 0:
        raise BenchError(f"{name} failed: {done.stderr[-2000:]}")
    return done.stdout
