"""Small clusters whose links can be cut: Lapse with etcd, and a peer with Sentinel."""

import abc
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

from bench.clusters import cluster, replicas
from bench.servers.connection import Connection
from bench.servers.contenders import Contender, durable_flags
from bench.servers.protocols import RESP
from bench.servers.server import Server, launched, wait_until
from harness.etcd import Etcd
from harness.relay import Link, Relay

# Where the relay in front of a node listens, at the node's own port.
RELAY_HOST = "127.0.0.2"
SENTINELS = 3
# As long as Lapse's lease. Sentinel's default is ten times that.
DOWN_AFTER_MS = 3000


class Group(abc.ABC):
    """Three nodes, and the coordinator that elects their primary: etcd, or the Sentinels."""

    nodes: list[Server]
    primary: Server  # The first one.

    def __init__(self) -> None:
        self._inbound: dict[Server, Relay] = {}

    def cut_replica(self, node: Server, link: Link) -> None:
        self._inbound[self.primary].set(link, pid=node.pid)

    def mend(self) -> None:
        for relay in self._inbound.values():
            relay.set(Link.OPEN)

    @abc.abstractmethod
    def cut_coordinator(self, node: Server, link: Link) -> None: ...

    @abc.abstractmethod
    def may_win(self) -> list[Server]:
        """The nodes that the coordinator would take for the next primary."""

    @abc.abstractmethod
    def route(self, last: Server, *, failed: bool) -> Server:
        """Where a client sends its next write."""


class LapseGroup(Group):
    def __init__(
        self, stack: ExitStack, lapse: Contender, flags: Sequence[str], etcd: Sequence[Etcd]
    ) -> None:
        super().__init__()
        self._cluster = cluster.Cluster(etcd[0])
        self._to_etcd: dict[Server, Relay] = {}
        relays = stack.enter_context(ExitStack())  # They outlast the nodes.
        flags = [*flags, "--cluster-name", self._cluster.name]
        flags += ["--peer-host", RELAY_HOST, "--replica-announce-ip", "127.0.0.1"]
        self.nodes = self._cluster.nodes
        for _ in range(cluster.NODES):
            to_etcd, urls = Relay.to_each(relays, [member.port for member in etcd])
            endpoints = ",".join(urls)
            running = launched(lapse, None, [*flags, "--etcd-endpoints", endpoints])
            self.nodes.append(node := stack.enter_context(running))
            self._to_etcd[node] = to_etcd
            self._inbound[node] = Relay(relays, (RELAY_HOST, node.grpc_port), node.grpc_port)
        self.primary = self._cluster.settle()

    def cut_coordinator(self, node: Server, link: Link) -> None:
        self._to_etcd[node].set(link)

    def mend(self) -> None:
        super().mend()
        for relay in self._to_etcd.values():
            relay.set(Link.OPEN)

    def may_win(self) -> list[Server]:
        return self._cluster.in_sync()

    def route(self, last: Server, *, failed: bool) -> Server:
        return self.nodes[(self.nodes.index(last) + failed) % len(self.nodes)]


class SentinelGroup(Group):
    def __init__(self, stack: ExitStack, peer: Contender) -> None:
        super().__init__()
        relays = stack.enter_context(ExitStack())  # They outlast the nodes.
        self.nodes = []
        for _ in range(cluster.NODES):
            flags = [*durable_flags(peer), "--replica-announce-ip", RELAY_HOST]
            if self.nodes:
                flags += ["--replicaof", RELAY_HOST, str(self.nodes[0].port)]
            self.nodes.append(node := stack.enter_context(launched(peer, None, flags)))
            self._inbound[node] = Relay(relays, (RELAY_HOST, node.port), node.port)
        self.primary = self.nodes[0]
        for replica in self.nodes[1:]:
            replicas.catch_up(self.primary, replica)
        sentinel = replace(peer, command=lambda port: self._sentinel_command(peer, port))
        self._sentinels = [
            stack.enter_context(launched(sentinel, None, ())) for _ in range(SENTINELS)
        ]
        wait_until("Sentinel's discovery", self._sentinels_know_all)
        self._asking = stack.enter_context(closing(Connection.open(self._sentinels[0].port)))

    def cut_coordinator(self, node: Server, link: Link) -> None:
        for sentinel in self._sentinels:
            self._inbound[node].set(link, pid=sentinel.pid)

    def may_win(self) -> list[Server]:
        """Sentinel bars a replica only once its link has been down for ten times down-after."""
        return self.nodes

    def route(self, last: Server, *, failed: bool) -> Server:
        """It asks before every write, so it leaves a replaced primary as soon as any can."""
        self._asking.send(RESP.encode("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "bench"))
        port = int(self._asking.read_lines(5)[-1])
        return next(node for node in self.nodes if node.port == port)

    def _sentinel_command(self, peer: Contender, port: int) -> list[str]:
        settings = [
            f"bind 127.0.0.1\nport {port}",
            f"sentinel monitor bench {RELAY_HOST} {self.primary.port} {SENTINELS // 2 + 1}",
            f"sentinel down-after-milliseconds bench {DOWN_AFTER_MS}",
            # By default, a split vote is followed by six minutes of waiting.
            f"sentinel failover-timeout bench {DOWN_AFTER_MS}",
        ]
        # Sentinel needs a file that it can rewrite.
        script = 'echo "$1" > sentinel.conf && exec "$0" sentinel.conf --sentinel'
        return ["sh", "-c", script, peer.command(port)[0], "\n".join(settings)]

    def _sentinels_know_all(self) -> bool:
        wanted = f"slaves={cluster.NODES - 1},sentinels={SENTINELS}"
        return all(wanted in RESP.info(s.control, "sentinel")["master0"] for s in self._sentinels)
