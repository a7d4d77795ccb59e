"""Reads a node's dashboard, through page_reader.py."""

import os
import select
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bench.servers.contenders import BUILD
from bench.servers.errors import BenchError
from bench.servers.server import PATIENCE_S, Server

# Given the node that serves the page and a replica, it returns the lag in ms that is next drawn for
# that replica, and the Unix time of the drawing.
ReadPage = Callable[[Server, Server], tuple[float, float]]


@contextmanager
def browser(core: int) -> Iterator[ReadPage]:
    wrappers = ["setpriv", "--pdeathsig", "KILL", "taskset", "--cpu-list", str(core)]
    with subprocess.Popen(
        [*wrappers, BUILD / "venv/bin/python", "-m", "bench.servers.page_reader"],
        cwd=BUILD.parent,
        env={**os.environ, "PYTHONPATH": "tests:tests/system"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
    ) as reader:
        requests, answers = reader.stdin, reader.stdout
        assert requests and answers

        def read(host: Server, replica: Server) -> tuple[float, float]:
            requests.write(b"%d 127.0.0.1:%d\n" % (host.http_port, replica.grpc_port))
            ready, _, _ = select.select([answers], [], [], PATIENCE_S)
            if not ready or not (line := answers.readline()):
                raise BenchError("Chromium did not draw the dashboard")
            lag_ms, drawn_at = map(float, line.split())
            return lag_ms, drawn_at

        try:
            yield read
        except BaseException:
            reader.kill()
            raise
