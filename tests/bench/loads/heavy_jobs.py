"""Jobs that could take a node's memory, or hold up its other clients."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import NamedTuple

from bench.loads import load
from bench.loads.snapshots import is_compacting, wait_for_compaction
from bench.servers.connection import Exchange
from bench.servers.contenders import is_peer
from bench.servers.errors import BenchError, expect
from bench.servers.protocols import RESP
from bench.servers.server import Server

MB = 1_000_000
# Prepares a server for a size, yields the part that is measured, and checks the outcome.
Steps = Callable[[Server, int], AbstractContextManager[Callable[[], object]]]
Prepared = Iterator[Callable[[], object]]


class Job(NamedTuple):
    title: str  # Its size goes between the braces.
    size: int
    steps: Steps
    flags: tuple[str, ...] = ()


def call(server: Server, *words: bytes | str | int) -> bytes | int | None:
    return RESP.call(server.control, *words)


def call_for_each(server: Server, count: int, arguments: str) -> None:
    """Lua is quicker than a client in Python. `arguments` may use the number `i`."""
    script = f"for i = ARGV[1] + 0, ARGV[2] - 1 do redis.call({arguments}) end"
    for first in range(0, count, 10_000):
        call(server, "EVAL", script, 0, first, min(first + 10_000, count))


@contextmanager
def stall_readers(server: Server, readers: int) -> Prepared:
    if is_peer(server.name):
        RESP.configure(server.control, "maxmemory-clients", "10%")
    call_for_each(server, 20_000, "'HSET', 'big', i, string.rep('x', 1000)")

    def ask() -> None:
        for connection in connections:
            connection.send(RESP.encode("HGETALL", "big"))
        call(server, "PING")
        server.meter.settle()

    with ExitStack() as stack:
        connections = load.connect(stack, server, readers)
        yield ask
    expect("the size of the hash", call(server, "HLEN", "big"), 20_000)


@contextmanager
def rename_in_transaction(server: Server, size: int) -> Prepared:
    call(server, "SET", "0", bytes(size))
    server.meter.settle()
    renames = b"".join(RESP.encode("RENAME", number, number + 1) for number in range(100))
    request = RESP.encode("MULTI") + renames + RESP.encode("EXEC")
    reply = RESP.OK + b"+QUEUED\r\n" * 100 + b"*100\r\n" + RESP.OK * 100
    yield lambda: server.control.perform(Exchange(request, reply))
    expect("the string's size", call(server, "STRLEN", "100"), size)


@contextmanager
def fill_databases(server: Server, keys: int) -> Prepared:
    writes = list(load.writes(RESP, range(keys), None))
    selects = [Exchange(RESP.encode("SELECT", number), RESP.OK) for number in range(1024)]
    batches = [next(load.pipelined([select, *writes], keys + 1)) for select in selects]
    yield lambda: load.drive([server.control], batches)
    expect("the keys of the last database", call(server, "DBSIZE"), keys)


DELETE_BY_SCAN = """local cursor = '0'
repeat
  local page = redis.call('SCAN', cursor, 'COUNT', 1000)
  cursor = page[1]
  if #page[2] > 0 then redis.call('DEL', unpack(page[2])) end
until cursor == '0'"""


@contextmanager
def delete_in_script(server: Server, keys: int) -> Prepared:
    call_for_each(server, keys, "'SET', 'key:' .. i, 'v'")

    def delete() -> None:
        server.control.send(RESP.encode("EVAL", DELETE_BY_SCAN, 0))
        while not server.control.is_readable():  # It may outlast the connection's timeout.
            time.sleep(0.01)
        RESP.read(server.control)

    yield delete
    server.expect_keys(0)


@contextmanager
def write_during_compaction(server: Server, fields: int) -> Prepared:
    call_for_each(server, fields, "'HSET', 'big', i, i")
    wait_for_compaction(server)
    call(server, "BGREWRITEAOF")
    time.sleep(0.01)  # By then the snapshot has reached the hash.
    script = "return redis.call('HSET', 'big', 'new', 1)"
    yield lambda: expect("HSET", call(server, "EVAL", script, 0), 1)
    if fields >= MB and not is_compacting(RESP.info(server.control, "persistence")):
        raise BenchError("the compaction was over too soon")


@contextmanager
def write_to_copy(server: Server, fields: int) -> Prepared:
    call_for_each(server, fields, "'HSET', 'big', i, i")
    yield lambda: (call(server, "COPY", "big", "copy"), call(server, "HSET", "copy", "new", 1))
    sizes = call(server, "HLEN", "big"), call(server, "HLEN", "copy")
    expect("the sizes of the hashes", sizes, (fields, fields + 1))


@contextmanager
def hear_expiry(server: Server, keys: int) -> Prepared:
    RESP.configure(server.control, "notify-keyspace-events", "Ex")
    channel = b"__keyevent@0__:expired"
    with ExitStack() as stack:
        [subscriber] = load.connect(stack, server, 1)
        subscriber.send(RESP.encode("SUBSCRIBE", channel))
        subscriber.read_lines(6)
        due_s = time.time() + 0.05 + keys * 4e-6
        call_for_each(server, keys, f"'SET', 1e9 + i, 'v', 'PXAT', '{int(due_s * 1000)}'")
        if keys >= MB and time.time() > due_s:
            raise BenchError("writing the keys took until after they were due")
        time.sleep(max(0, due_s - time.time()))
        event_bytes = len(RESP.encode("message", channel, 10**9))

        def hear() -> None:
            for first in range(0, keys, 1000):
                subscriber.read(event_bytes * min(1000, keys - first))

        yield hear
    server.expect_keys(0)


@contextmanager
def set_beside_large_item(server: Server, size: int) -> Prepared:
    call(server, "RPUSH", "list", "a", bytes(size), "b")
    server.meter.settle()
    yield lambda: call(server, "LSET", "list", 0, "longer")
    expect("the first item", call(server, "LINDEX", "list", 0), b"longer")


JOBS = (
    Job(
        "{:,} clients that ask for 20 MB and never read", 40, stall_readers, ("--maxmemory", "64mb")
    ),
    Job("MULTI of 100 RENAMEs of a string of {:,} bytes", 20 * MB, rename_in_transaction),
    Job("Filling 1,024 databases with {:,} keys each", 50, fill_databases, ("--databases", "1024")),
    Job("A script that deletes {:,} keys by SCAN", 8_000_000, delete_in_script),
    Job("A script's HSET on {:,} fields, in a compaction", 3_000_000, write_during_compaction),
    Job("COPY of {:,} fields, and an HSET on the copy", 1_000_000, write_to_copy),
    Job("A subscriber hears {:,} keys expire together", 1_000_000, hear_expiry),
    Job("LSET beside an item of {:,} bytes", 10 * MB, set_beside_large_item),
)
