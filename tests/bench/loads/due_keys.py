"""Gives many keys one deadline, and watches them go while it reads the others."""

import itertools
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

from bench.loads import load
from bench.servers.connection import Exchange
from bench.servers.errors import BenchError, expect
from bench.servers.protocols import RESP
from bench.servers.server import Server

LEAD_IN_S = 0.25  # How long the watch runs before the deadline.
COUNT_EVERY_S = 0.005
PAUSE_S = 0.0001  # Between reads, or they would take the core from the expiry.


@dataclass
class Watch:
    held: int  # Due keys at the last count within the watch.
    gone_after_s: float = math.inf
    worst_wait_before_s: float = 0
    worst_wait_s: float = 0


def expire_and_watch(server: Server, due: range, live: range, limit_s: float) -> Watch:
    """Requires: the server holds the `live` keys and no others."""
    # Reading a due key would remove it, so only live ones are read.
    reads = list(load.reads(RESP, load.sample(live)))
    for deadline in attempts_to_write(server, due):
        keys = server.counts().keys
        expired_before = RESP.statistic(server.control, "expired_keys")
        if time.time() < deadline - LEAD_IN_S:
            break
    else:
        raise BenchError("it took too long to write the keys that fall due")
    expect("the number of keys", keys, len(live) + len(due))

    time.sleep(max(0, deadline - LEAD_IN_S - time.time()))
    watch = watch_until_gone(server, reads, deadline, limit_s, live=len(live), due=len(due))

    # A server that merely stopped counting the keys fails here.
    time.sleep(0.02)
    expired = RESP.statistic(server.control, "expired_keys") - expired_before
    if expired < len(due) - watch.held:
        raise BenchError(f"{len(due) - watch.held} keys left DBSIZE, but {expired} expired")
    for index in load.sample(due)[:50]:
        expect("the value of a due key", RESP.get(server.control, load.key(index)), None)
    return watch


def attempts_to_write(server: Server, due: range) -> Iterator[float]:
    """Writes the keys and yields their deadline, allowing twice as long each time.

    The deadline has to be chosen before it is known how long the writing takes.
    """
    placeholder = b"?" * len(str(time.time_ns() // 10**6))
    sets = (RESP.set_expiring(load.key(i), load.value(i), b"PXAT", placeholder) for i in due)
    batches = list(load.bulk(sets))
    for attempt in range(6):
        allowance_s = (0.1 + 1.5e-6 * len(due)) * 2**attempt
        deadline_ms = math.ceil((time.time() + allowance_s + LEAD_IN_S) * 1000)
        deadline = b"%d" % deadline_ms
        load.fill(server, (Exchange(r.replace(placeholder, deadline), ok) for r, ok in batches))
        yield deadline_ms / 1000


def watch_until_gone(
    server: Server, reads: list[Exchange], deadline: float, limit_s: float, *, live: int, due: int
) -> Watch:
    connection = server.control
    dbsize = RESP.encode("DBSIZE")
    watch = Watch(held=due)
    count_at = 0.0
    for read in itertools.cycle(reads):
        sent = time.time()
        # The count shares a GET's timing. On its own it could absorb a stall unseen.
        counting = sent >= count_at
        connection.send(read.request + dbsize if counting else read.request)
        connection.confirm(read.reply)
        held = RESP.read_integer(connection) - live if counting else watch.held
        answered = time.time()
        if counting:
            count_at = answered + COUNT_EVERY_S

        if answered < deadline:
            expect("the number of keys that are not yet due", held, due)
            watch.worst_wait_before_s = max(watch.worst_wait_before_s, answered - sent)
        else:
            watch.worst_wait_s = max(watch.worst_wait_s, answered - sent)
        if held < 0:
            raise BenchError(f"it lost {-held} live keys")
        if answered > deadline + limit_s:
            break
        watch.held = held
        if held == 0:
            watch.gone_after_s = answered - deadline
            break
        time.sleep(PAUSE_S)
    return watch
