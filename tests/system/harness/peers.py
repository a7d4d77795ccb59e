"""A real Redis or Valkey for one test."""

import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness.paths import ROOT
from harness.ports import reserve_ports
from harness.waiting import wait_until

# Debian's, which every test may count on.
REDIS_7 = "Redis 7.0"
NEWER = {
    "Redis 8": ROOT / "build/peers/redis/bin/redis-server",
    "Valkey 9": ROOT / "build/peers/valkey/bin/valkey-server",
}


def start_peer(stack: ExitStack, home: Path, server: str = REDIS_7) -> int:
    """Returns its port, or skips the test if a newer server is not installed."""
    if server in NEWER and not NEWER[server].exists():
        pytest.skip(f"{server} is not installed")
    port = reserve_ports(stack)
    log = home / f"peer-{port}.log"
    command = ["setpriv", "--pdeathsig", "KILL", str(NEWER.get(server, "redis-server"))]
    command += ["--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    command += ["--dir", str(home), "--logfile", str(log)]
    stack.callback(stack.enter_context(subprocess.Popen(command)).kill)
    wait_until(lambda: log.exists() and "Ready to accept" in log.read_text())
    return port
