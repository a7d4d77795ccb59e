"""Nodes with a sentinel-port, and what they say there."""

from contextlib import ExitStack
from typing import Any

from harness.cluster import Cluster, Member
from harness.ports import reserve_ports
from harness.talk import Talk
from harness.waiting import wait_until


def fields_of(reply: list[str]) -> dict[str, str]:
    return dict(zip(reply[::2], reply[1::2], strict=True))


class Sentinels:
    """Adds nodes to `cluster`."""

    def __init__(self, stack: ExitStack, cluster: Cluster) -> None:
        self.ports: dict[Member, int] = {}
        self._stack = stack
        self._cluster = cluster

    def add(self, *flags: object, **settings: Any) -> Member:
        port = reserve_ports(self._stack)
        node = self._cluster.add("--sentinel-port", port, *flags, **settings)
        self.ports[node] = port
        return node

    def begin(self, *flags: object, size: int = 3, **settings: Any) -> list[Member]:
        """As Cluster.begin(), and waits until every node knows that all links are up."""
        while len(self._cluster.nodes) < size:
            self.add(*flags, **settings)
        nodes = self._cluster.begin(size=size).nodes
        for node in nodes:
            self.await_replicas(node, {each.port: "slave ok" for each in nodes[1:]})
        return nodes

    def talk(self, node: Member) -> Talk:
        return Talk(self._stack, self.ports[node])

    def ask(self, node: Member, subcommand: str) -> Any:
        with ExitStack() as stack:
            return Talk(stack, self.ports[node])("SENTINEL", subcommand, self._cluster.name)

    def await_primary(self, node: Member, primary: Member, flags: str = "master") -> None:
        def names_it() -> bool:
            reply = self.ask(node, "MASTER")
            fields = fields_of(reply) if isinstance(reply, list) else {}
            return (fields.get("port"), fields.get("flags")) == (str(primary.port), flags)

        wait_until(names_it, f"{node.port} named {primary.port} as {flags}")

    def await_replicas(self, node: Member, expected: dict[int, str]) -> None:
        """`expected` has the flags and the master-link-status of each, by its port."""

        def lists_them() -> bool:
            replicas = map(fields_of, self.ask(node, "REPLICAS"))
            return expected == {
                int(each["port"]): f"{each['flags']} {each['master-link-status']}"
                for each in replicas
            }

        wait_until(lists_them, f"{node.port} listed {expected}")
