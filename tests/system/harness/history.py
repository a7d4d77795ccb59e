"""Clients that record what nodes answer during faults, for the checks in guarantees.py."""

import itertools
import re
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

from harness import guarantees
from harness.guarantees import Read, Write
from harness.node import Node
from harness.paths import LAPSED
from harness.talk import Talk
from harness.waiting import wait_until

_PAUSE_S = 0.02
_WAIT_MS = 50
_STALENESS_MS = 100


def keys_set_aside(nodes: Iterable[Node]) -> set[str]:
    keys: set[str] = set()
    for file in (file for node in nodes for file in node.dir.glob("set-aside-*.lapse")):
        dump = subprocess.check_output([LAPSED, "--dump-log", file], text=True)
        keys.update(re.findall(r"write:\d+", dump))
    return keys


class History:
    """Whatever its role, each node has a client that writes new keys, and two that read them."""

    def __init__(
        self,
        stack: ExitStack,
        nodes: Sequence[Node],
        *,
        max_loss_ms: int = 1000,
        confirming: bool = True,
    ) -> None:
        """With `confirming`, a WAIT follows each write."""
        self.writes: list[Write] = []
        self.reads: list[Read] = []
        self._nodes = nodes
        self._max_loss_ms = max_loss_ms
        self._confirming = confirming
        self._numbers = itertools.count()
        # The last key that each node was sent, and the last that it acknowledged, with its token.
        self._last_sent = {node.address: "write:none" for node in nodes}
        self._last_acknowledged: dict[str, tuple[str, str]] = {}
        self._disk_lost_at: dict[str, float] = {}
        self._on_lost_disks: set[str] = set()
        self._stopping = threading.Event()
        clients = list(itertools.product((self._write, self._read, self._read_bounded), nodes))
        threads = stack.enter_context(ThreadPoolExecutor(len(clients)))
        self._clients = [threads.submit(self._repeat, *client) for client in clients]
        stack.callback(self.stop)

    def stop(self) -> None:
        self._stopping.set()
        for node in self._nodes:
            node.thaw()
        for client in self._clients:
            client.result()

    def await_write(self, *nodes: Node, confirmed: bool = False) -> Write:
        """Waits for one that is sent from now on, and that one of `nodes`, or any, acknowledges."""
        since, count = time.monotonic(), len(self.writes)
        addresses = {node.address for node in nodes or self._nodes}

        def fits(write: Write) -> bool:
            from_node = write.node in addresses
            return write.sent_at > since and from_node and write.confirmed >= confirmed

        return wait_until(lambda: next(filter(fits, self.writes[count:]), None), "writes went on")

    def excuse_disk(self, node: Node) -> None:
        """Its files are about to be lost, so it cannot set aside what it has written so far."""
        self._disk_lost_at[node.address] = time.monotonic()
        self._on_lost_disks |= keys_set_aside([node])

    def lost(self, primary: Node) -> list[Write]:
        """The acknowledged writes that it lacks."""
        writes = list(self.writes)
        kept = _keys_of(primary)
        return [write for write in writes if write.key not in kept]

    def breaches(self, primary: Node) -> list[str]:
        """Requires: the clients have stopped, and every node follows `primary`."""
        kept = _keys_of(primary)
        excused = {w.key for w in self.writes if w.sent_at < self._disk_lost_at.get(w.node, 0)}
        accounted_for = kept | keys_set_aside(self._nodes) | excused | self._on_lost_disks
        return [
            *guarantees.loss(self.writes, kept, self._max_loss_ms / 1000),
            *(guarantees.shown_and_lost(self.reads, kept) if self._max_loss_ms == 0 else ()),
            *guarantees.silent_loss(self.writes, accounted_for),
            *guarantees.second_writers(self.writes),
            *guarantees.stale_reads(self.writes, self.reads, kept),
        ]

    def _repeat(self, step: Callable[[Node, Talk], None], node: Node) -> None:
        while not self._stopping.wait(_PAUSE_S):
            with suppress(OSError, EOFError), ExitStack() as stack:
                talk = Talk(stack, node.port)
                while not self._stopping.wait(_PAUSE_S):
                    step(node, talk)

    def _write(self, node: Node, talk: Talk) -> None:
        key = self._last_sent[node.address] = f"write:{next(self._numbers)}"
        live_before, sent_at = self._count_replicas(node), time.monotonic()
        talk.send(["SET", key, "value"], ["LAPSE.POSITION"])
        reply, acknowledged_at, token = talk.read(), time.monotonic(), talk.read()
        if reply != "+OK":
            return
        write = Write(key, node.address, int(token.partition("-")[0]), sent_at, acknowledged_at)
        self.writes.append(write)
        self._last_acknowledged[node.address] = key, token
        if self._confirming:
            count = talk("WAIT", live_before, _WAIT_MS)
            live = max(live_before, self._count_replicas(node), 1)
            write.confirmed = isinstance(count, int) and count >= live

    def _read(self, node: Node, talk: Talk) -> None:
        """The answer counts if the node calls itself the primary before it and after."""
        keys = [key for key, _ in self._last_acknowledged.copy().values()]
        keys.append(self._last_sent[node.address])
        sent_at = time.monotonic()
        talk.send(["ROLE"], ["MGET", *keys], ["ROLE"])
        before, values, after = talk.read(), talk.read(), talk.read()
        if before[0] == after[0] == "master" and isinstance(values, list):
            for key, value in zip(keys, values, strict=True):
                self.reads.append(Read(key, node.address, sent_at, value == "value"))

    def _read_bounded(self, node: Node, talk: Talk) -> None:
        """Asks for the newest writes that each kind of bound covers."""

        def ask(key: str, token: str, limit_ms: int | None) -> None:
            sent_at = time.monotonic()
            talk.send(
                ["LAPSE.AFTER", token], ["LAPSE.STALENESS", limit_ms or "NONE"], ["EXISTS", key]
            )
            *bounds, count = talk.read(), talk.read(), talk.read()
            if bounds == ["+OK", "+OK"] and isinstance(count, int):
                limit_s = (limit_ms or 0) / 1000
                self.reads.append(Read(key, node.address, sent_at, count == 1, limit_s))

        newest = self._last_acknowledged.copy().values()
        for key, token in newest:
            ask(key, token, None)
        self._stopping.wait(_STALENESS_MS / 1000)
        for key, _ in newest:
            ask(key, "NONE", _STALENESS_MS)

    def _count_replicas(self, primary: Node) -> int:
        return sum(node is not primary and node.process.returncode is None for node in self._nodes)


def _keys_of(node: Node) -> set[str]:
    return {key.decode() for key in node.run("KEYS", "write:*")}
