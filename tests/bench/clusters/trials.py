"""One failover under load and random partitions, as a client sees it."""

import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from typing import NamedTuple

from bench.clusters.partitions import Group
from bench.loads import load
from bench.servers.connection import Connection
from bench.servers.protocols import RESP
from bench.servers.server import POLL_S, Server, wait_until
from harness.relay import CUTS

WRITES_A_BATCH = 20
BATCH_INTERVAL_S = 0.02
# The partitions begin up to this long before the primary's end.
LEAD_S = 2.5
# They last until another node takes writes, or else this long after that end.
HOLD_S = 8
# The same if no other node may win. It outlasts the primary's lease.
HOLD_WITHOUT_SUCCESSOR_S = 4


class Batch(NamedTuple):
    number: int
    node: Server
    sent_at: float
    acknowledged_at: float


@dataclass(frozen=True)
class Outcome:
    lost_writes: int
    # From the acknowledgement of the first lost write to that of the last.
    lost_span_s: float
    # From the kill until writes resumed. None without a kill, or a replica that could win.
    outage_s: float | None
    replaced: bool


class Writer:
    """Writes new keys on a thread of its own."""

    def __init__(self, stack: ExitStack, group: Group) -> None:
        self.acknowledged: list[Batch] = []
        self._group = group
        self._connections: dict[Server, Connection] = {}
        self._stopping = threading.Event()
        self._run = stack.enter_context(ThreadPoolExecutor(1)).submit(self._keep_writing)
        stack.callback(self._stopping.set)

    def stop(self) -> None:
        self._stopping.set()
        self._run.result()

    def first_since(self, moment: float, *, not_by: Server | None = None) -> Batch | None:
        if self._run.done():
            self._run.result()
        later = (batch for batch in self.acknowledged if batch.sent_at > moment)
        return next((batch for batch in later if batch.node is not not_by), None)

    def _keep_writing(self) -> None:
        node, failed = self._group.primary, False
        try:
            for number in itertools.count():
                node = self._group.route(node, failed=failed)
                sent_at = time.monotonic()
                failed = not self._attempt(node, number)
                if not failed:
                    self.acknowledged.append(Batch(number, node, sent_at, time.monotonic()))
                if self._stopping.wait(sent_at + BATCH_INTERVAL_S - time.monotonic()):
                    return
        finally:
            for connection in self._connections.values():
                connection.close()

    def _attempt(self, node: Server, number: int) -> bool:
        request = b"".join(write.request for write in load.writes(RESP, indexes_of(number), None))
        with suppress(ConnectionError):
            if node not in self._connections:
                self._connections[node] = Connection.open(node.port)
            self._connections[node].send(request)
            return set(self._connections[node].read_lines(WRITES_A_BATCH)) == {RESP.OK}
        if connection := self._connections.pop(node, None):
            connection.close()
        return False


def indexes_of(batch_number: int) -> range:
    return range(batch_number * WRITES_A_BATCH, (batch_number + 1) * WRITES_A_BATCH)


def run(group: Group, seed: int) -> Outcome:
    """The same seed gives every group the same faults."""
    draw = random.Random(seed)
    old = group.primary
    kills = draw.random() < 2 / 3
    with ExitStack() as stack:
        writer = Writer(stack, group)
        wait_until("the first write", lambda: bool(writer.first_since(0)))
        cut_off = partition(group, draw, kills=kills)
        ended_at = time.monotonic()
        if kills:
            old.kill()
        else:
            group.cut_coordinator(old, draw.choice(CUTS))
        has_successor = bool(set(group.may_win()) - {old, cut_off})

        mend_at = ended_at + (HOLD_S if has_successor else HOLD_WITHOUT_SUCCESSOR_S)
        while time.monotonic() < mend_at and not writer.first_since(0, not_by=old):
            time.sleep(10 * POLL_S)
        group.mend()
        if kills and not writer.first_since(0, not_by=old):
            old.launch()
        mended_at = time.monotonic()
        wait_until("healing", lambda: bool(writer.first_since(mended_at)))
        resumed = writer.first_since(ended_at)
        writer.stop()

    last = writer.acknowledged[-1].node
    lost = missing_writes(last, writer.acknowledged)
    times = [batch.acknowledged_at for batch in lost]
    timed = kills and has_successor
    return Outcome(
        lost_writes=sum(lost.values()),
        lost_span_s=max(times, default=0) - min(times, default=0),
        outage_s=resumed.acknowledged_at - ended_at if resumed and timed else None,
        replaced=last is not old,
    )


def partition(group: Group, draw: random.Random, *, kills: bool) -> Server | None:
    """Returns at the primary's end, with the node that was cut from the coordinator, if any."""
    replicas = [node for node in group.nodes if node is not group.primary]
    cuts = [(group.cut_replica, replica) for replica in replicas if draw.random() < 0.6]
    cut_off = None
    if draw.random() < 0.3:
        cut_off = draw.choice([group.primary, *replicas] if kills else replicas)
        cuts.append((group.cut_coordinator, cut_off))
    leads_s = sorted((draw.uniform(0, LEAD_S) for _ in cuts), reverse=True)
    end_at = time.monotonic() + max(leads_s, default=0) + draw.uniform(0.1, 0.6)
    for lead_s, (cut, node) in zip(leads_s, draw.sample(cuts, len(cuts)), strict=True):
        time.sleep(max(0, end_at - lead_s - time.monotonic()))
        cut(node, draw.choice(CUTS))
    time.sleep(max(0, end_at - time.monotonic()))
    return cut_off


def missing_writes(node: Server, batches: list[Batch]) -> dict[Batch, int]:
    """How many it lacks, for each batch that it does not have whole."""
    missing = {}
    with closing(Connection.open(node.port)) as connection:
        for batch in batches:
            connection.send(RESP.encode("EXISTS", *map(load.key, indexes_of(batch.number))))
            if count := WRITES_A_BATCH - RESP.read_integer(connection):
                missing[batch] = count
    return missing
