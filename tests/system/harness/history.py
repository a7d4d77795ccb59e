"""Records the writes that nodes acknowledge during faults, and checks what was promised of them."""

import itertools
import math
import re
import subprocess
import threading
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from harness.node import Node
from harness.paths import LAPSED
from harness.talk import Talk
from harness.waiting import wait_until

_PAUSE_S = 0.01
_WAIT_MS = 50


@dataclass
class Write:
    key: str
    node: Node | None
    epoch: int
    sent_at: float
    acknowledged_at: float
    confirmed: bool = False  # By every live replica.


def overtaken(writes: Sequence[Write]) -> list[Write]:
    """Those that were sent after a newer epoch's first acknowledgement."""
    first: dict[int, float] = {}
    for write in writes:
        first[write.epoch] = min(first.get(write.epoch, math.inf), write.acknowledged_at)
    return [
        write
        for write in writes
        if any(epoch > write.epoch and at < write.sent_at for epoch, at in first.items())
    ]


def breaches(writes: Sequence[Write], kept: Collection[str], aside: Collection[str]) -> list[str]:
    """`kept` has the last primary's keys, and `aside` those in set-aside files."""
    found = [f"{write.key} was acknowledged by a replaced primary" for write in overtaken(writes)]
    authors = {(write.epoch, write.node) for write in writes}
    for epoch in {write.epoch for write in writes}:
        if sum(number == epoch for number, _ in authors) > 1:
            found.append(f"epoch {epoch} had two primaries")
    for write in writes:
        if write.key not in kept and write.confirmed:
            found.append(f"{write.key} was confirmed by every live replica, and lost")
        elif write.key not in kept and write.key not in aside:
            found.append(f"{write.key} was lost, and not set aside")
    return found


def keys_set_aside(nodes: Iterable[Node]) -> set[str]:
    keys: set[str] = set()
    for file in (file for node in nodes for file in node.dir.glob("set-aside-*.lapse")):
        dump = subprocess.check_output([LAPSED, "--dump-log", file], text=True)
        keys.update(re.findall(r"write:\d+", dump))
    return keys


class History:
    """Each node has a client that keeps writing new keys to it, whatever its role."""

    def __init__(self, stack: ExitStack, nodes: Sequence[Node]) -> None:
        self.writes: list[Write] = []
        self._nodes = nodes
        self._numbers = itertools.count()
        self._stopping = threading.Event()
        self._clients = [threading.Thread(target=self._keep_writing, args=[n]) for n in nodes]
        for client in self._clients:
            client.start()
        stack.callback(self.stop)

    def stop(self) -> None:
        self._stopping.set()
        for node in self._nodes:
            node.thaw()
        for client in self._clients:
            client.join()

    def await_write(self, *nodes: Node, confirmed: bool = False) -> Write:
        """Waits for one that is sent from now on, and that one of `nodes`, or any, acknowledges."""
        since, count = time.monotonic(), len(self.writes)

        def fits(write: Write) -> bool:
            from_node = write.node in (nodes or self._nodes)
            return write.sent_at > since and from_node and write.confirmed >= confirmed

        return wait_until(lambda: next(filter(fits, self.writes[count:]), None), "writes went on")

    def lost(self, primary: Node) -> list[Write]:
        """The acknowledged writes that it lacks."""
        writes = list(self.writes)
        kept = _keys_of(primary)
        return [write for write in writes if write.key not in kept]

    def breaches(self, primary: Node) -> list[str]:
        """Requires: the clients have stopped, and every node follows `primary`."""
        return breaches(self.writes, _keys_of(primary), keys_set_aside(self._nodes))

    def _keep_writing(self, node: Node) -> None:
        while not self._stopping.wait(_PAUSE_S):
            with suppress(OSError, EOFError), ExitStack() as stack:
                talk = Talk(stack, node.port)
                while not self._stopping.wait(_PAUSE_S):
                    self._write(node, talk)

    def _write(self, node: Node, talk: Talk) -> None:
        key = f"write:{next(self._numbers)}"
        live_before, sent_at = self._count_replicas(node), time.monotonic()
        talk.send(["SET", key, "value"], ["LAPSE.POSITION"])
        reply, acknowledged_at, token = talk.read(), time.monotonic(), talk.read()
        if reply != "+OK":
            return
        write = Write(key, node, int(token.partition("-")[0]), sent_at, acknowledged_at)
        self.writes.append(write)
        count = talk("WAIT", live_before, _WAIT_MS)
        live = max(live_before, self._count_replicas(node), 1)
        write.confirmed = isinstance(count, int) and count >= live

    def _count_replicas(self, primary: Node) -> int:
        return sum(node is not primary and node.process.returncode is None for node in self._nodes)


def _keys_of(node: Node) -> set[str]:
    return {key.decode() for key in node.run("KEYS", "write:*")}
