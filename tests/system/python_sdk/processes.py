"""Runs a program that uses the SDK, in a process of its own."""

import os
import subprocess
import sys
from contextlib import ExitStack

from harness.paths import ROOT


def start_python(stack: ExitStack, source: str, *arguments: str) -> "subprocess.Popen[str]":
    """Its three streams are pipes, and it is killed when `stack` closes."""
    process = subprocess.Popen(
        [sys.executable, "-u", "-c", source, *arguments],
        env={**os.environ, "PYTHONPATH": str(ROOT / "client/python/src")},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    stack.enter_context(process)
    stack.callback(process.kill)
    return process
