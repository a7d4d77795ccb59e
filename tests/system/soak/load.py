"""Clients that press on a primary and its replica from all sides at once."""

import contextlib
import itertools
import re
import socket
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from random import Random
from typing import Any

import grpc  # type: ignore[import-untyped, unused-ignore]
import redis

from differential.generator import Generator
from differential.grammar import Grammar
from harness import raw, rpc
from harness.node import Node

MIB = 1 << 20
# The random requests use other databases.
BULK_DATABASE, BANK_DATABASE = 12, 13
ACCOUNTS = [f"account:{number}" for number in range(8)]
VALUE_SIZES = [100, 3000, 9000, 40_000, 300_000, 2 * MIB, 10 * MIB]
LARGE_KEYS = ["large:0", "large:1"]

TRANSFER = "redis.call('DECRBY', KEYS[1], 7) {} return redis.call('INCRBY', KEYS[2], 7)"
# What a transfer does between its two writes.
HOG_LUA = "local t = {} for i = 1, 1e9 do t[i] = string.rep('x', 1e5) .. i end"
HOG_KEYS = "local v = string.rep('x', 1e6) for i = 1, 1e9 do redis.call('SET', 'hog:' .. i, v) end"
RUNAWAY = "while true do end"

# What a node may answer while it is full, busy or restarting.
EXPECTED_REFUSALS = ("OOM", "BUSY", "LOADING", "TOOBIG", "MASTERDOWN", "EXECABORT")


class Load:
    """Each client has a seed of its own. `seen` counts what they did and met."""

    def __init__(self, primary: Node, replica: Node, seed: int) -> None:
        self.seen: Counter[str] = Counter()
        self.faults: list[str] = []
        # The highest count that the primary has acknowledged.
        self.count = 0
        self._primary = primary
        self._replica = replica
        self._seed = seed
        self._stopping = threading.Event()
        self._steps = iter(Generator(Grammar(), f"soak {seed}"))

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        clients = [self._send_every_command, self._fill, self._stall, self._transfer]
        clients += [self._misbehave_in_a_script, self._audit, self._call_over_grpc]
        with ThreadPoolExecutor(len(clients)) as threads:
            runs = [threads.submit(self._repeat, client) for client in clients]
            try:
                yield
            finally:
                self._stopping.set()
            for run in runs:
                run.result()

    def audit(self, node: Node) -> None:
        """Transfers only move money, and the primary forgets no count that it acknowledged."""
        acknowledged = self.count
        with node.redis(db=BANK_DATABASE) as bank:
            count, *balances = (int(value or 0) for value in bank.mget("count", *ACCOUNTS))
        if sum(balances) != 0:
            self.faults.append(f"half of a transfer on port {node.port}: {balances}")
        if node is self._primary and count < acknowledged:
            self.faults.append(f"the count fell from {acknowledged} to {count}")

    def _repeat(self, client: Callable[[Random], None]) -> None:
        random = Random(f"{self._seed} {client.__name__}")
        while not self._stopping.is_set():
            try:
                client(random)
                self.seen[client.__name__] += 1
            except (redis.TimeoutError, TimeoutError):
                self.faults.append(f"{client.__name__} got no answer")
            except (redis.ConnectionError, OSError, grpc.RpcError):
                self._stopping.wait(0.05)  # The node restarts, or has closed a greedy client.
            except redis.ResponseError as error:
                self._note_refusal(error)

    def _note_refusal(self, error: Any) -> None:
        code = error.status_code or str(error).split()[0]
        self.seen[code] += 1
        if code not in EXPECTED_REFUSALS:
            self.faults.append(f"{code}: {error}")
        self._stopping.wait(0.02)

    def _send_every_command(self, _: Random) -> None:
        # The other clients need their data.
        steps = [
            step
            for step in itertools.islice(self._steps, 100)
            if not any(word.upper() == b"FLUSHALL" for request in step for word in request[:5])
        ]
        with raw.connect(self._primary.port) as connection:
            connection.sendall(b"".join(raw.encode(*words) for step in steps for words in step))
            connection.shutdown(socket.SHUT_WR)
            replies = connection.makefile("rb").read()
        self.faults += map(repr, re.findall(b"-MISCONF.*", replies))

    def _fill(self, random: Random) -> None:
        """Writes values of one size and type until the node is full, then deletes some."""
        size = random.choice(VALUE_SIZES)
        value = random.randbytes(size)
        kind = random.choice(["SET", "SET", "APPEND", "HSET", "RPUSH", "SADD", "ZADD"])
        with self._primary.redis(db=BULK_DATABASE) as bulk:
            try:
                bulk.set(random.choice(LARGE_KEYS), random.randbytes(4 * MIB))
                for _ in range(20):
                    pipeline = bulk.pipeline(transaction=random.random() < 0.2)
                    for _ in range(max(1, min(500, 2 * MIB // size))):
                        pipeline.execute_command(*_write(kind, value, random))
                    if key := bulk.randomkey():
                        name = b"%s:%d" % (key.split(b":")[0], random.randrange(2, 40))
                        pipeline.execute_command(random.choice(["COPY", "RENAMENX"]), key, name)
                    for reply in pipeline.execute(raise_on_error=False):
                        if isinstance(reply, redis.OutOfMemoryError):
                            raise reply
            except (redis.OutOfMemoryError, redis.exceptions.ExecAbortError):
                self.seen["full"] += 1
                if keys := [key for key in bulk.scan_iter(count=5000) if random.random() < 0.3]:
                    bulk.delete(*keys)

    def _stall(self, random: Random) -> None:
        """Opens connections that ask for much, or send half of much, and never read."""
        select = raw.encode(b"SELECT", b"%d" % BULK_DATABASE)
        large = random.choice(LARGE_KEYS).encode()
        requests = [
            raw.encode(b"GET", large) * 20,
            raw.encode(b"MGET", *[large] * 10),
            raw.encode(b"HGETALL", b"HSET:%d" % random.randrange(4)),
            raw.encode(b"LRANGE", b"RPUSH:%d" % random.randrange(4), b"0", b"-1"),
            raw.encode(b"PSUBSCRIBE", b"*"),
            raw.encode(b"SET", b"half", bytes(12 * MIB))[:-MIB],
            raw.encode(b"MULTI") + raw.encode(b"SET", b"queued", bytes(MIB)) * 12,
        ]
        node = random.choice([self._primary, self._replica])
        with contextlib.ExitStack() as connections:
            for request in random.choices(requests, k=30):
                connection = connections.enter_context(raw.connect(node.port))
                connection.settimeout(0.2)
                with contextlib.suppress(OSError):
                    connection.sendall(select + request)
            with node.redis() as client:
                for _ in range(20):
                    client.publish("news", bytes(MIB))
            self._stopping.wait(random.uniform(0, 3))

    def _transfer(self, random: Random) -> None:
        with self._primary.redis(db=BANK_DATABASE) as bank:
            for _ in range(20):
                giver, taker = random.sample(ACCOUNTS, 2)
                bank.eval(TRANSFER.format(""), 2, giver, taker)
                bank.pipeline().decrby(giver, 3).incrby(taker, 3).execute()
                self.count = bank.incr("count")
        self._stopping.wait(0.05)

    def _misbehave_in_a_script(self, random: Random) -> None:
        """The node must end each of these, and keep neither of its writes."""
        if self._stopping.wait(random.uniform(2, 20)):
            return
        # A node may refuse a script that it has had to undo before.
        middle = f"{random.choice([HOG_LUA, HOG_KEYS, RUNAWAY])} --[[{random.random()}]]"
        with ThreadPoolExecutor(1) as thread, self._primary.redis(db=BANK_DATABASE) as bank:
            script = thread.submit(bank.eval, TRANSFER.format(middle), 2, *ACCOUNTS[:2])
            while wait([script], timeout=0.5).not_done:
                with contextlib.suppress(redis.RedisError):
                    self._primary.run("SCRIPT", "KILL")
            if script.exception() is None:
                self.faults.append(f"a script ended that never could: {middle}")

    def _audit(self, _: Random) -> None:
        self._stopping.wait(0.05)
        self.audit(self._replica)
        self.audit(self._primary)

    def _call_over_grpc(self, random: Random) -> None:
        """Many large reads and writes at once, beside watches that no one reads."""
        node = random.choice([self._primary, self._replica])
        with rpc.open_channel(node.address) as channel, contextlib.ExitStack() as calls:
            for _ in range(20):
                watch = rpc.call(channel, "WatchService/Watch", database=BULK_DATABASE)
                calls.callback(watch.cancel)
            key = random.choice(LARGE_KEYS).encode()
            name, fields = random.choice([("Get", {}), ("Set", {"value": bytes(3 * MIB)})])
            name = f"CacheService/{name}"
            request = rpc.request(name, key=key, database=BULK_DATABASE, **fields)
            for _ in range(20):
                calls.callback(channel.unary_unary(f"/lapse.v1.{name}").future(request).cancel)
            self._stopping.wait(random.uniform(0.5, 3))


def _write(kind: str, value: bytes, random: Random) -> list[Any]:
    number = random.randrange(20_000)
    if kind == "SET":
        return [kind, f"string:{number}", value, "EX", random.choice([5, 10_000])]
    key, member = f"{kind}:{random.randrange(4)}", b"%d %s" % (number, value)
    middle: dict[str, list[int]] = {"HSET": [number], "ZADD": [number]}
    return [kind, key, *middle.get(kind, []), member]
