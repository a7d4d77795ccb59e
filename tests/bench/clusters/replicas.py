"""Starts replicas, and checks that they hold what their primary does."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from bench.loads import load
from bench.servers.errors import expect
from bench.servers.plan import Plan
from bench.servers.protocols import RESP
from bench.servers.server import Server, launched, wait_until


@contextmanager
def following(
    plan: Plan, primary: Server, flags: Sequence[str] = (), *, niceness: int = 0
) -> Iterator[Server]:
    """A replica that may not have synced yet. It shares the load's core."""
    flags = [*flags, "--replicaof", "127.0.0.1", str(primary.port)]
    with launched(primary.contender, plan.load_core, flags, niceness=niceness) as replica:
        yield replica


def is_linked(info: dict[str, str]) -> bool:
    return info.get("master_link_status") == "up"


def wait_for_link(replica: Server) -> None:
    wait_until("the sync", lambda: is_linked(RESP.info(replica.control, "replication")))


def catch_up(primary: Server, replica: Server) -> None:
    """Waits until the replica has all that was written so far. It leaves one key behind."""
    wait_for_link(replica)
    mark = b"%d" % time.monotonic_ns()
    primary.control.perform(RESP.set(b"mark", mark, None))
    wait_until("catching up", lambda: RESP.get(replica.control, b"mark") == mark)


def expect_same(primary: Server, replica: Server, indexes: Sequence[int]) -> None:
    """Compares the number of keys, and a sample of the values."""
    catch_up(primary, replica)
    replica.expect_keys(primary.counts().keys)
    for name in map(load.key, load.sample(indexes)):
        theirs, ours = (RESP.get(server.control, name) for server in (replica, primary))
        expect(f"{name!r} on the replica", theirs, ours)


def full_sync_ms(plan: Plan, primary: Server, keys: int) -> float:
    """From the start of a new replica until it has the keys and a new write."""
    primary.meter.settle()
    started = time.perf_counter()
    with following(plan, primary) as replica:
        catch_up(primary, replica)
        took_ms = (time.perf_counter() - started) * 1000
        expect_same(primary, replica, range(keys))
    return took_ms
