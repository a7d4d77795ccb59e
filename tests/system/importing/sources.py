"""A Redis to import from, and ways to see what an import did."""

import os
import socket
import subprocess
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from harness import raw
from harness.peers import NEWER
from harness.ports import reserve_ports
from harness.waiting import PATIENCE_S, wait_until

REDIS_7 = Path("/usr/bin/redis-server")
REDIS_8 = NEWER["Redis 8"]
VALKEY_9 = NEWER["Valkey 9"]

every_server = pytest.mark.parametrize(
    "program", [REDIS_7, REDIS_8, VALKEY_9], ids=["redis-7", "redis-8", "valkey-9"]
)


class Source:
    """Besides `port` it may use `spare_port`."""

    def __init__(self, stack: ExitStack, home: Path) -> None:
        self.port = reserve_ports(stack)
        self.spare_port = self.port + 1000
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"redis://{self.address}"
        self._stack = stack
        self._home = home

    def start(self, *flags: object, program: Path = REDIS_7) -> "Source":
        if not program.exists():
            pytest.skip(f"{program} is not installed")
        self._home.mkdir()
        log = self._home / "log"
        command = ["setpriv", "--pdeathsig", "KILL", str(program), "--bind", "127.0.0.1"]
        command += ["--port", str(self.port), "--save", "", *map(str, flags)]
        with log.open("wb") as output:
            self.process = subprocess.Popen(command, cwd=self._home, stdout=output, stderr=output)
        self._stack.enter_context(self.process)
        self._stack.callback(self.process.kill)
        wait_until(lambda: "Ready to accept" in log.read_text() or self.process.poll() is not None)
        if self.process.poll() is not None:
            raise RuntimeError(f"the source did not start: {log.read_text()}")
        return self

    def redis(self, **options: Any) -> redis.Redis:
        usual: dict[str, Any] = {"protocol": 2, "retry": Retry(NoBackoff(), 0), "driver_info": None}
        client = redis.Redis("127.0.0.1", self.port, socket_timeout=PATIENCE_S, **usual | options)
        self._stack.enter_context(client)
        return client


class Tap:
    """Relays one connection to a source, and calls `before` with each request on its way there."""

    def __init__(self, stack: ExitStack, source: Source, before: Callable[[bytes], object]) -> None:
        self._listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        self._listener.settimeout(PATIENCE_S)
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}"
        thread = threading.Thread(target=self._relay, args=(source.port, before))
        thread.start()
        stack.callback(thread.join)

    def _relay(self, port: int, before: Callable[[bytes], object]) -> None:
        with self._listener.accept()[0] as near, raw.connect(port) as far:
            replies = threading.Thread(target=_pump, args=(far, near, len))
            replies.start()
            _pump(near, far, before)
            replies.join()


def _pump(start: socket.socket, end: socket.socket, before: Callable[[bytes], object]) -> None:
    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    try:
        with suppress(ConnectionError):
            while data := start.recv(1 << 20):
                before(data)
                end.sendall(data)
    finally:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)


def at_request(word: bytes, number: int, action: Callable[[], object]) -> Callable[[bytes], None]:
    """For a Tap: runs `action` once, just before that many requests have held `word`."""
    left = number

    def before(request: bytes) -> None:
        nonlocal left
        if b"\r\n" + word + b"\r\n" in request:
            left -= 1
            if left == 0:
                action()

    return before


def contents(client: Any) -> dict[bytes, Any]:
    """Each key's type, value and deadline."""
    pipeline = client.pipeline(transaction=False)
    reads = {
        b"string": pipeline.get,
        b"hash": pipeline.hgetall,
        b"list": lambda key: pipeline.lrange(key, 0, -1),
        b"set": pipeline.smembers,
        b"zset": lambda key: pipeline.zrange(key, 0, -1, withscores=True),
    }
    keys = client.keys()
    for key in keys:
        pipeline.type(key)
    types = pipeline.execute()
    for key, kind in zip(keys, types, strict=True):
        reads[kind](key).pexpiretime(key)
    replies = pipeline.execute()
    return dict(zip(keys, zip(types, replies[::2], replies[1::2], strict=True), strict=True))


def fill(client: Any, kind: str, key: str | bytes, count: int, size: int = 8) -> None:
    """Gives `key` that many members of `size` bytes, or a string as large as they are."""
    members = [os.urandom(size) for _ in range(count)]
    if kind == "string":
        client.set(key, b"".join(members))
    elif kind == "hash":
        client.hset(key, mapping=dict(enumerate(members)))
    elif kind == "zset":
        client.zadd(key, {member: i / 7 for i, member in enumerate(members)})
    else:
        client.execute_command("SADD" if kind == "set" else "RPUSH", key, *members)
