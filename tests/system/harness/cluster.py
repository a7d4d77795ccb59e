"""Nodes that elect their primary through etcd."""

import itertools
import json
import os
import shutil
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

import grpc  # type: ignore[import-untyped, unused-ignore]
import redis

from harness.etcd import Etcd
from harness.node import Node
from harness.relay import Link, Relay
from harness.waiting import PATIENCE_S, wait_until

# On a loaded machine a short lease may lapse unasked, and this one never does.
LONG_LEASE_S = 600
DEFAULT_LEASE_S = 3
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

    def in_sync(self) -> set[str]:
        """The addresses that it last read from etcd."""
        return set(self.status().failover.in_sync_addresses)

    def await_in_sync(self, *nodes: "Member") -> None:
        """Waits until it knows that just these are listed."""
        wanted = {node.address for node in nodes}
        wait_until(lambda: self.in_sync() == wanted, f"the in-sync set was {sorted(wanted)}")

    def await_waiting_for(self, *nodes: "Member") -> str:
        """Waits until its election waits for just these, and returns the obstacle."""
        wanted = {node.address for node in nodes}

        def obstacle() -> str | None:
            failover = self.status().failover
            return str(failover.obstacle) if set(failover.awaited_addresses) == wanted else None

        return wait_until(obstacle, f"it waited for {sorted(wanted)}")

    def await_receipt(self, primary: Node) -> None:
        """Waits until it has the primary's records so far, applied or not."""
        end = primary.info()["master_repl_offset"]
        wait_until(lambda: self.info()["slave_read_repl_offset"] >= end, "it had every record")

    def cut_from(self, replica: "Member", link: Link) -> None:
        """It holds until the replica restarts, or `from_replicas` is set."""
        self.from_replicas.set(link, pid=replica.process.pid)

    def wipe(self) -> None:
        """Requires: it does not run."""
        shutil.rmtree(self.dir)
        self.dir.mkdir()

    def whole_output(self) -> str:
        """What all of its processes have printed."""
        return self._output.read_text(errors="replace")

    def promote(self, *, force: bool = False, wait_s: int = PATIENCE_S - 1) -> None:
        self.call("AdminService/Promote", force=force, wait={"seconds": wait_s})


class Cluster:
    def __init__(self, stack: ExitStack, home: Path, etcd: Etcd, *more_members: Etcd) -> None:
        self.name = f"shop-{os.getpid()}-{next(_numbers)}"
        self.etcd = etcd
        self.etcd_members = [etcd, *more_members]
        self.nodes: list[Member] = []
        self._stack = stack
        self._home = home

    def add(self, *flags: object, lease_s: int = LONG_LEASE_S, relayed: bool = False) -> Member:
        """Starts a node. `flags` may override etcd-endpoints."""
        relays = self._stack.enter_context(ExitStack())  # They outlast the node.
        node = Member(self._stack, self._home / f"node-{next(_numbers)}-of-{self.name}")
        usual: list[object] = ["--cluster-name", self.name, "--etcd-lease-seconds", lease_s]
        endpoints = [member.url for member in self.etcd_members]
        if relayed:
            ports = [member.port for member in self.etcd_members]
            node.to_etcd, endpoints = Relay.to_each(relays, ports)
            node.from_replicas = Relay(relays, (_PEER_HOST, node.grpc_port), node.grpc_port)
            usual += ["--peer-host", _PEER_HOST, "--replica-announce-ip", "127.0.0.1"]
        self.nodes.append(node)
        return node.start(*usual, "--etcd-endpoints", ",".join(endpoints), *flags)

    def begin(self, *flags: object, size: int = 3, **options: Any) -> Self:
        """Adds nodes until there are `size`, and has the first lead, without the usual wait."""
        while len(self.nodes) < size:
            self.add(*flags, **options)
        self.nodes[0].await_registration()
        self.nodes[0].promote(force=True)
        self.settle()
        return self

    def running(self) -> list[Member]:
        return [node for node in self.nodes if node.process.poll() is None]

    def others(self, node: Member) -> list[Member]:
        return [other for other in self.running() if other is not node]

    def settle(self, nodes: list[Member] | None = None) -> Member:
        """Waits until one of them leads and the rest follow it in sync, and returns that one."""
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
            return primary if primary.in_sync() >= {node.address for node in nodes} else None

        def settled_unless_closed() -> Member | None:
            with suppress(redis.ConnectionError):  # A primary that loses its lease hangs up.
                return settled()
            return None

        return wait_until(settled_unless_closed, "the cluster had settled")

    def crash(self, *nodes: Member) -> None:
        """Kills them, and then ends their leases, as if their time had passed."""
        for node in nodes:
            node.kill()
        for node in nodes:
            self.revoke_lease(node)

    def in_sync(self) -> set[str]:
        """The addresses that etcd lists now."""
        return self.etcd.in_sync(self.name)

    def revoke_lease(self, node: Member) -> None:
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
