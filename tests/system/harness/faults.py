"""Draws faults that overlap, for a cluster whose nodes are all relayed."""

import random
import time

from harness.cluster import Cluster, Member
from harness.etcd import revive
from harness.history import History
from harness.relay import CUTS, Link


class Faults:
    """It prints each fault, so that a failed test shows them."""

    def __init__(self, cluster: Cluster, history: History, seed: int) -> None:
        self._cluster = cluster
        self._history = history
        self._random = random.Random(seed)
        self._frozen: set[Member] = set()
        self._cut_from_etcd: set[Member] = set()
        self._has_lost_a_disk = False

    def inflict(self, primary: Member) -> None:
        """One or two faults of the network or of etcd, then one or two of nodes.

        Requires: every node is in sync with `primary`.
        """
        draw = self._random
        replicas = self._cluster.others(primary)
        self._has_lost_a_disk = False
        of_etcd = draw.choice([self._cut_etcd, self._cut_etcd, self._kill_etcd])
        both = [self._cut_replicas, of_etcd]
        for partition in draw.choice([both[:1], both[:1], both[1:], both, both[::-1]]):
            partition(primary, replicas)
            time.sleep(draw.choice([0.3, 1.5, 3.5]))
        for _ in range(draw.randint(1, 2)):
            fault = draw.choice([self._stop, self._kill, self._freeze, self._lose_disk])
            node = draw.choice([primary] * 4 + replicas)
            self._revive(node)
            self._tell(fault.__name__, node)
            fault(node)
            # A short absence ends within the lease, and a long one after an election.
            time.sleep(draw.choice([0.2, 1.5, 4]))

    def end(self) -> None:
        """Nodes come back in any order, before their links or after."""
        self._tell("end")
        revive(self._cluster.etcd_members)
        steps = [
            (step, node) for step in (self._revive, self._mend) for node in self._cluster.nodes
        ]
        for step, node in self._random.sample(steps, len(steps)):
            step(node)

    def _cut_replicas(self, primary: Member, replicas: list[Member]) -> None:
        for replica in self._random.choice([replicas[:1], replicas[1:], replicas, replicas]):
            link = self._random.choice(CUTS)
            self._tell(f"link {link.name}", replica)
            primary.cut_from(replica, link)

    def _cut_etcd(self, primary: Member, replicas: list[Member]) -> None:
        some = [primary], replicas[:1], [primary, replicas[0]], replicas, [primary, *replicas]
        for node in self._random.choice(some):
            link = self._random.choice(CUTS)
            self._tell(f"etcd {link.name}", node)
            node.to_etcd.set(link)
            self._cut_from_etcd.add(node)

    def _kill_etcd(self, _primary: Member, _replicas: list[Member]) -> None:
        members = self._cluster.etcd_members
        for member in self._random.sample(members, self._random.randint(1, len(members))):
            self._tell(f"kill etcd {member.url}")
            member.kill()

    def _stop(self, node: Member) -> None:
        if (code := node.stop()) != 0:
            raise RuntimeError(f"the node exited with {code}: {node.output()}")

    def _kill(self, node: Member) -> None:
        node.kill()

    def _freeze(self, node: Member) -> None:
        node.freeze()
        self._frozen.add(node)

    def _lose_disk(self, node: Member) -> None:
        """It is only killed if it might hold the last in-sync copy, since none could heal that."""
        node.kill()
        # A cut link may still hold a change of the list.
        if self._has_lost_a_disk or node in self._cut_from_etcd:
            return
        if not all(member.is_running() for member in self._cluster.etcd_members):
            return
        if self._cluster.in_sync() - {node.address}:
            self._tell("wipe", node)
            self._history.excuse_disk(node)
            node.wipe()
            self._has_lost_a_disk = True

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

    def _tell(self, what: str, node: Member | None = None) -> None:
        print(time.strftime("%T"), what.strip("_"), node.address if node else "")
