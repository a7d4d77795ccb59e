"""Nodes that elect their primary through etcd."""

import itertools
import json
import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import grpc  # type: ignore[import-untyped, unused-ignore]

from harness.etcd import Etcd
from harness.node import Node
from harness.ports import reserve_ports
from harness.relay import Relay
from harness.waiting import PATIENCE_S, wait_until

# On a loaded machine a short lease may lapse unasked, and this one never does.
LONG_LEASE_S = 600
# Where the relay in front of a node's grpc-port listens.
_PEER_HOST = "127.0.0.2"

_numbers = itertools.count(1)


class Member(Node):
    # Set if it was added with `relayed`.
    to_etcd: Relay
    from_replicas: Relay

    def status(self) -> Any:
        return self.call("AdminService/Status")

    def election(self) -> Any:
        """The latest that it knows of."""
        return self.status().failover.elections[-1]

    def cause(self) -> str:
        """That of the latest election, such as PLANNED."""
        election = self.election()
        names = election.DESCRIPTOR.fields_by_name["cause"].enum_type.values_by_number
        return str(names[election.cause].name).removeprefix("ELECTION_CAUSE_")

    def await_report(self, field: str, words: str) -> str:
        """Waits until `etcd_error` or `obstacle` has the words, and returns it."""
        seen = ""

        def has_words() -> bool:
            nonlocal seen
            seen = getattr(self.status().failover, field)
            return words in seen

        try:
            wait_until(has_words, f"{field} had {words!r}")
        except TimeoutError as error:
            error.add_note(f"It was {seen!r}")
            raise
        return seen

    def await_registration(self) -> None:
        def is_listed() -> bool:
            status = self.status()
            return any(each.run_id == status.run_id for each in status.failover.members)

        wait_until(is_listed, f"{self.address} was registered")

    def leads(self) -> bool:
        status = self.status()
        appointed = status.failover.primary_address == self.address
        leased = status.failover.HasField("lease_left")
        return appointed and leased and not status.HasField("upstream")

    def promote(self, *, force: bool = False, wait_s: int = PATIENCE_S - 1) -> None:
        self.call("AdminService/Promote", force=force, wait={"seconds": wait_s})


class Cluster:
    def __init__(self, stack: ExitStack, home: Path, etcd: Etcd) -> None:
        self.name = f"shop-{os.getpid()}-{next(_numbers)}"
        self.etcd = etcd
        self.nodes: list[Member] = []
        self._stack = stack
        self._home = home

    def add(self, *flags: object, lease_s: int = LONG_LEASE_S, relayed: bool = False) -> Member:
        """Starts a node. `flags` may override etcd-endpoints."""
        relays = self._stack.enter_context(ExitStack())  # They outlast the node.
        node = Member(self._stack, self._home / f"node-{next(_numbers)}-of-{self.name}")
        usual: list[object] = ["--cluster-name", self.name, "--etcd-lease-seconds", lease_s]
        endpoint = self.etcd.url
        if relayed:
            port = reserve_ports(relays)
            endpoint = f"http://127.0.0.1:{port}"
            node.to_etcd = Relay(relays, ("127.0.0.1", port), self.etcd.port)
            node.from_replicas = Relay(relays, (_PEER_HOST, node.grpc_port), node.grpc_port)
            usual += ["--peer-host", _PEER_HOST, "--replica-announce-ip", "127.0.0.1"]
        self.nodes.append(node)
        return node.start(*usual, "--etcd-endpoints", endpoint, *flags)

    def begin(self, *flags: object, size: int = 3) -> Self:
        """Adds nodes until there are `size`, and has the first lead, without the usual wait."""
        while len(self.nodes) < size:
            self.add(*flags)
        self.nodes[0].await_registration()
        self.nodes[0].promote(force=True)
        self.settle()
        return self

    def running(self) -> list[Member]:
        return [node for node in self.nodes if node.process.poll() is None]

    def others(self, node: Member) -> list[Member]:
        return [other for other in self.running() if other is not node]

    def settle(self, nodes: list[Member] | None = None) -> Member:
        """Waits until one of them leads and the rest follow it, and returns that one."""
        nodes = nodes or self.running()
        goals: dict[str, int] = {}  # By epoch.

        def settled() -> Member | None:
            primary = next((node for node in nodes if node.leads()), None)
            if primary is None:
                return None
            theirs = primary.info()
            goal = goals.setdefault(theirs["master_replid"], theirs["master_repl_offset"])
            for info in (node.info() for node in nodes if node is not primary):
                linked = info.get("master_link_status") == "up" and not info["loading"]
                if not linked or info["master_replid"] != theirs["master_replid"]:
                    return None
                if info["slave_repl_offset"] < goal:
                    return None
            return primary

        return wait_until(settled, "the cluster had settled")

    def crash(self, *nodes: Member) -> None:
        """Kills them, and then ends their leases, as if their time had passed."""
        for node in nodes:
            node.kill()
        for node in nodes:
            key = f"/lapse/{self.name}/members/{node.address}"
            for entry in json.loads(self.etcd.ctl("get", key, "--write-out=json"))["kvs"]:
                self.etcd.ctl("lease", "revoke", f"{entry['lease']:x}")


def refusal_of(call: Callable[[], object]) -> str:
    """The code and the message of a gRPC call that must fail."""
    try:
        call()
    except grpc.RpcError as error:
        return f"{error.code().name}: {error.details()}"
    raise AssertionError("the call succeeded")
