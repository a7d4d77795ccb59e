"""Draws faults that overlap, for a cluster whose nodes are all relayed."""

import random
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

from harness.cluster import Cluster, Member
from harness.etcd import revive
from harness.history import History
from harness.relay import CUTS, Link

# Spans that end within the bound on loss, after it, and after a lease.
_BRIEF_S, _PAST_BOUND_S, _PAST_LEASE_S = 0.2, 1.5, 4

T = TypeVar("T")


class Faults:
    """It prints each fault, so that a failed test shows them."""

    # In this many rounds, the primary meets each kind of partition and each kind of end.
    ROUNDS = 4

    def __init__(self, cluster: Cluster, history: History, seed: int) -> None:
        self._cluster = cluster
        self._history = history
        self._random = random.Random(seed)
        self._partitions = self._in_turns(
            [self._cut_replicas, self._cut_a_replica, self._cut_some_from_etcd, self._lose_etcd]
        )
        self._ends = self._in_turns([self._stop, self._kill, self._freeze, self._kill])
        self._replica_loses_disk = self._in_turns([True] + [False] * (self.ROUNDS - 1))
        self._frozen: set[Member] = set()
        self._cut_from_etcd: set[Member] = set()

    def inflict(self, primary: Member) -> None:
        """A partition and often a second, then a fault of the primary and often of any node.

        Requires: every node is in sync with `primary`.
        """
        draw = self._random
        replicas = self._cluster.others(primary)
        draw.shuffle(replicas)
        # A second lost disk could be the last in-sync copy, though the list names another.
        if has_lost_a_disk := next(self._replica_loses_disk):
            self._kill(victim := draw.choice(replicas))
            self._wipe(victim)
            self._revive(victim)
        time.sleep(next(self._partitions)(primary, replicas))
        if draw.random() < 0.5:
            draw.choice([self._cut_a_replica, self._cut_one_from_etcd])(primary, replicas[::-1])
            time.sleep(draw.choice([_BRIEF_S, _PAST_BOUND_S]))
        next(self._ends)(primary)
        if draw.random() < 0.8 and not has_lost_a_disk and self._can_be_spared(primary):
            self._wipe(primary)
        time.sleep(draw.choice([_BRIEF_S, _PAST_BOUND_S, _PAST_LEASE_S]))
        if draw.random() < 0.5:
            node = draw.choice(self._cluster.nodes)
            self._revive(node)
            draw.choice([self._stop, self._kill, self._freeze])(node)
            time.sleep(draw.choice([_BRIEF_S, _PAST_BOUND_S]))

    def end(self) -> None:
        """Nodes come back in any order, before their links or after."""
        _tell("the faults end")
        revive(self._cluster.etcd_members)
        nodes = self._cluster.nodes
        steps = [(step, node) for step in (self._revive, self._mend) for node in nodes]
        for step, node in self._random.sample(steps, len(steps)):
            step(node)

    def _in_turns(self, kinds: Sequence[T]) -> Iterator[T]:
        """In random order, but none again until all have come."""
        while True:
            yield from self._random.sample(kinds, len(kinds))

    # Each partition returns how long it takes to have its effect.

    def _cut_replicas(self, primary: Member, replicas: list[Member]) -> float:
        for replica in replicas:
            link = self._random.choice(CUTS)
            _tell(f"the link of {replica.address} to {primary.address} is {link.name}")
            primary.cut_from(replica, link)
        return _PAST_BOUND_S

    def _cut_a_replica(self, primary: Member, replicas: list[Member]) -> float:
        return self._cut_replicas(primary, replicas[:1])

    def _cut_etcd_links(self, *nodes: Member) -> float:
        for node in nodes:
            link = self._random.choice(CUTS)
            _tell(f"the link of {node.address} to etcd is {link.name}")
            node.to_etcd.set(link)
            self._cut_from_etcd.add(node)
        return _PAST_LEASE_S

    def _cut_one_from_etcd(self, primary: Member, replicas: list[Member]) -> float:
        return self._cut_etcd_links(self._random.choice([primary, *replicas]))

    def _cut_some_from_etcd(self, primary: Member, replicas: list[Member]) -> float:
        return self._cut_etcd_links(primary, *replicas[: self._random.randint(0, 1)])

    def _lose_etcd(self, primary: Member, replicas: list[Member]) -> float:
        members = self._cluster.etcd_members
        for member in self._random.sample(members, killed := self._random.randint(0, len(members))):
            _tell(f"etcd at {member.url} is killed")
            member.kill()
        return _PAST_LEASE_S if killed else self._cut_etcd_links(primary, *replicas)

    def _stop(self, node: Member) -> None:
        _tell(f"{node.address} is stopped")
        if (code := node.stop()) != 0:
            raise RuntimeError(f"the node exited with {code}: {node.output()}")

    def _kill(self, node: Member) -> None:
        _tell(f"{node.address} is killed")
        node.kill()

    def _freeze(self, node: Member) -> None:
        _tell(f"{node.address} is frozen")
        node.freeze()
        self._frozen.add(node)

    def _can_be_spared(self, node: Member) -> bool:
        """Whether it has ended, and another is surely in sync. Or only an operator could heal."""
        # A cut link may still hold a change of the list.
        if node in self._frozen or node in self._cut_from_etcd:
            return False
        etcd_is_whole = all(member.is_running() for member in self._cluster.etcd_members)
        return etcd_is_whole and bool(self._cluster.in_sync() - {node.address})

    def _wipe(self, node: Member) -> None:
        _tell(f"{node.address} loses its disk")
        self._history.excuse_disk(node)
        node.wipe()

    def _revive(self, node: Member) -> None:
        if node in self._frozen:
            self._frozen.remove(node)
            node.thaw()
        elif node.process.returncode is not None:
            node.restart()

    def _mend(self, node: Member) -> None:
        node.from_replicas.set(Link.OPEN)
        node.to_etcd.set(Link.OPEN)
        self._cut_from_etcd.discard(node)


def _tell(what: str) -> None:
    print(time.strftime("%T"), what)
