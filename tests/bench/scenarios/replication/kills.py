"""Acknowledged writes lost, and full syncs needed, when either side is killed under load."""

import random
import signal
import threading
from collections import deque
from contextlib import closing, suppress

from bench.clusters import replicas
from bench.loads import load
from bench.results.figures import AtMost, Figure
from bench.servers.connection import Connection
from bench.servers.contenders import LAPSE_WITH_LOG, durable_flags, is_peer
from bench.servers.plan import Plan
from bench.servers.protocols import RESP
from bench.servers.server import Server

KEYS = 2000
BATCHES_IN_FLIGHT = 4
LONGEST_LIFE_S = 0.05


def run(plan: Plan) -> list[Figure]:
    kills = plan.scaled(200)
    peer_kills = max(1, kills // 10)  # A peer takes a second to reconnect.
    method = f"{kills} of the primary or its replica, at random moments (peers: {peer_kills})"
    lost = Figure("Acknowledged writes lost", "a `kill -9`", AtMost(0), method, LAPSE_WITH_LOG)
    syncs = Figure("Full syncs", "a `kill -9`", AtMost(0), "the same run", LAPSE_WITH_LOG)

    def step(primary: Server) -> None:
        count = peer_kills if is_peer(primary.name) else kills
        history = History()
        lost_writes = full_syncs = 0
        with replicas.following(plan, primary, durable_flags(primary.contender)) as replica:
            replicas.catch_up(primary, replica)
            replica.meter.settle()
            victims = ([primary, replica] * count)[:count]
            random.shuffle(victims)
            for victim in victims:
                if victim is replica:  # The primary's count begins again with its process.
                    full_syncs -= RESP.statistic(primary.control, "sync_full")
                history.write_and_kill(primary, victim)
                victim.launch()
                victim.wait_until_ready()
                lost_writes += history.count_lost(primary)
                replicas.expect_same(primary, replica, range(KEYS))
                full_syncs += RESP.statistic(primary.control, "sync_full")
        lost.add(primary.name, lost_writes / count)
        syncs.add(primary.name, full_syncs / count)

    plan.durable_only().on_fresh_servers(1, step, durable_flags)
    return [lost, syncs]


class History:
    """Write number n puts n in key n mod KEYS, so each key shows the last write that it kept."""

    def __init__(self) -> None:
        self._sent = 0
        self._acknowledged: dict[int, int] = {}  # By key.

    def write_and_kill(self, primary: Server, victim: Server) -> None:
        life_s = random.uniform(0, LONGEST_LIFE_S)
        timer = threading.Timer(life_s, victim.send_signal, [signal.SIGKILL])
        in_flight: deque[range] = deque()
        with closing(Connection.open(primary.port)) as connection:
            timer.start()
            with suppress(*[ConnectionError] if victim is primary else []):
                while timer.is_alive() or in_flight:
                    while timer.is_alive() and len(in_flight) < BATCHES_IN_FLIGHT:
                        in_flight.append(self._send(connection))
                    if in_flight:
                        self._confirm(connection, in_flight.popleft())
        timer.join()
        victim.kill()

    def count_lost(self, primary: Server) -> int:
        acknowledged = self._acknowledged
        lost = 0
        for index, number in acknowledged.items():
            kept = int(RESP.get(primary.control, load.key(index)) or -1)
            if kept < number:
                lost += 1
                acknowledged[index] = kept  # So that it counts once.
        return lost

    def _send(self, connection: Connection) -> range:
        numbers = range(self._sent, self._sent + load.PIPELINE)
        self._sent = numbers.stop
        sets = (RESP.set(load.key(n % KEYS), b"%d" % n, None).request for n in numbers)
        connection.send(b"".join(sets))
        return numbers

    def _confirm(self, connection: Connection, numbers: range) -> None:
        connection.confirm(RESP.OK * len(numbers))
        self._acknowledged.update((number % KEYS, number) for number in numbers)
