"""Finds the primary and the replicas, and keeps that knowledge fresh. For one event loop."""

import asyncio
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from time import monotonic
from typing import Any

from lapse._connection import AttemptError, Credentials, closed_error
from lapse._node import Node
from lapse._operation import Kind
from lapse._url import Address, parse_address
from lapse._wire import ROLE_PRIMARY, Message

_MAX_NODES = 256
_REFRESH_S = 1
_IDLE_ROUNDS_UNTIL_FORGETTING = 10
# How long the first answer waits for the others, which may tell of a newer primary.
_DISCOVERY_WAIT_S = 0.1
_CAUSES_SHOWN = 5


class Cluster:
    def __init__(self, addresses: Sequence[Address], credentials: Credentials) -> None:
        self.loop = asyncio.get_running_loop()
        self.credentials = credentials
        self.primary: Node | None = None
        self.kinds: dict[bytes, Kind] = {}  # By command, in lower case.
        self.used = True  # Callers set it, to keep the probes going.
        self.closed = False
        self._nodes = {address: Node(address, credentials, given=True) for address in addresses}
        self.replicas: list[Node] = []
        self._turn = 0
        self._last_primary: Node | None = None
        self._discovered = False
        self._discovery_timer: asyncio.TimerHandle | None = None
        self._waiters: set[asyncio.Future[None]] = set()
        self._tasks: set[asyncio.Task[Any]] = set()
        # `asyncio.run` cancels it on the way out, which closes what the application left open.
        self.spawn(self._refresh_periodically()).add_done_callback(lambda _: self.close())

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Starts a task that ends with the cluster."""
        task = self.loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def next_replica(self, *, skip_failed: bool) -> Node | None:
        """`skip_failed` passes over those that have just failed a read."""
        replicas = self.replicas
        for _ in replicas:
            self._turn += 1
            node = replicas[self._turn % len(replicas)]
            if not skip_failed or node.skip_until < monotonic():
                return node
        return None

    def mark_down(self, node: Node, failure: AttemptError) -> None:
        """Sends the node nothing more until it has answered a probe."""
        if node.info is not None:
            node.info, node.failure = None, AttemptError(str(failure))
            self._assign_roles()
        self.refresh()

    def refresh(self) -> None:
        for node in self._nodes.values():
            self._start_probe(node)

    async def probe_all(self, deadline: float) -> None:
        """Probes every node, and waits for the answers for up to half the time that is left."""
        self.refresh()
        if probes := [node.probing for node in self._nodes.values() if node.probing]:
            await asyncio.wait(probes, timeout=(deadline - monotonic()) / 2)

    async def wait_for_probe(self, deadline: float) -> None:
        """Returns after the next probe or at the deadline. Raises if waiting on is pointless."""
        if not self.closed:
            self.refresh()
            waiter = self.loop.create_future()
            self._waiters.add(waiter)
            try:
                await asyncio.wait([waiter], timeout=deadline - monotonic())
            finally:
                self._waiters.discard(waiter)
        if self.closed:
            raise closed_error()
        nodes = self._nodes.values()
        if any(node.info and node.info.header.role == ROLE_PRIMARY for node in nodes):
            return
        failures = [node.failure for node in nodes if node.info is None]
        fatal_errors = [failure.fatal for failure in failures if failure and failure.fatal]
        all_failed = len(failures) == len(nodes) and None not in failures
        if fatal_errors and (all_failed or len(fatal_errors) == len(failures)):
            raise type(fatal_errors[0])(*fatal_errors[0].args)

    def why_no_primary(self) -> str:
        def state(node: Node) -> str:
            if node.info is None:
                return node.why_down()
            if node.info.header.role == ROLE_PRIMARY:
                return f"{node.address} answered too late"
            if not node.info.upstream_address:
                return f"{node.address} is a replica, and knows no primary"
            return f"{node.address} is a replica of {node.info.upstream_address}"

        return "; ".join(map(state, list(self._nodes.values())[:_CAUSES_SHOWN]))

    def close(self) -> list[asyncio.Task[Any]]:
        """Returns the tasks that are winding up."""
        self.closed = True
        self.primary, self.replicas = None, []
        tasks = list(self._tasks)
        for task in tasks:
            task.cancel()
        for node in self._nodes.values():
            tasks += node.connection.disconnect()
        self._wake_waiters()
        return tasks

    async def _refresh_periodically(self) -> None:
        idle_rounds = 0
        while True:
            await asyncio.sleep(_REFRESH_S)
            if self.used or any(node.busy for node in self._nodes.values()):
                self.used, idle_rounds = False, 0
                self.refresh()
            elif (idle_rounds := idle_rounds + 1) == _IDLE_ROUNDS_UNTIL_FORGETTING:
                # The next call must not trust roles, or connections, that nobody has checked.
                for node in self._nodes.values():
                    node.info = node.failure = None
                self.primary, self.replicas = None, []
                self._discovered, self._discovery_timer = False, None

    def _start_probe(self, node: Node) -> None:
        if node.probing is None and not self.closed:
            node.probing = self.spawn(self._probe(node))

    async def _probe(self, node: Node) -> None:
        await node.probe()
        node.probing = None
        if node.info is not None:
            self._add_discovered(node.info)
        elif self.primary is not None and not (node.given or node.busy or self._is_listed(node)):
            del self._nodes[node.address]
        if self._discovered or all(each.info or each.failure for each in self._nodes.values()):
            self._publish_roles()
        elif node.info is not None and self._discovery_timer is None:
            self._discovery_timer = self.loop.call_later(_DISCOVERY_WAIT_S, self._publish_roles)

    def _add_discovered(self, info: Message) -> None:
        self.kinds |= {name.encode(): Kind.READ for name in info.read_commands}
        self.kinds |= {name.encode(): Kind.WRITE for name in info.write_commands}
        for address in _neighbours(info):
            if address not in self._nodes and len(self._nodes) < _MAX_NODES:
                self._nodes[address] = Node(address, self.credentials, given=False)
                self._start_probe(self._nodes[address])

    def _is_listed(self, node: Node) -> bool:
        return any(
            each.info and node.address in _neighbours(each.info) for each in self._nodes.values()
        )

    def _publish_roles(self) -> None:
        self._discovered = True
        self._assign_roles()
        self._wake_waiters()

    def _assign_roles(self) -> None:
        if self.closed:
            return
        # Of several addresses for one node the first counts, so a given one before a learned one.
        by_run: dict[str, tuple[Node, Message]] = {}
        for node in self._nodes.values():
            if node.info is not None:
                by_run.setdefault(node.info.run_id, (node, node.info))
        primaries = [pair for pair in by_run.values() if pair[1].header.role == ROLE_PRIMARY]
        self.primary, primary_info = max(
            primaries, key=lambda pair: pair[1].header.position.epoch_number, default=(None, None)
        )
        # Without etcd a newer epoch deposes no one: REPLICAOF NO ONE may only have detached a
        # replica. So the primary stays until a probe of it fails or finds a replica.
        if (last := self._last_primary) and last.primary_without_etcd:
            self.primary, primary_info = (last, last.info) if last.info else (None, None)
        self.replicas = [node for node, info in by_run.values() if _may_serve(info, primary_info)]
        if self.primary is not None and self.primary is not self._last_primary:
            if former := self._last_primary:
                for batcher in (former.reads, former.writes):
                    batcher.fail_retryable(f"{former.address} is no longer the primary")
            self._last_primary = self.primary

    def _wake_waiters(self) -> None:
        for waiter in self._waiters:
            waiter.set_result(None)
        self._waiters.clear()


def _may_serve(info: Message, primary: Message | None) -> bool:
    """While there is a primary, a replica that is cut off from it is not worth asking."""
    if info.header.role == ROLE_PRIMARY or not info.serving:
        return False
    return primary is None or bool(
        info.upstream_connected
        and info.header.position.epoch_id == primary.header.position.epoch_id
    )


def _neighbours(info: Message) -> list[Address]:
    addresses = []
    for text in (info.upstream_address, *info.replica_addresses, *info.member_addresses):
        with suppress(ValueError):
            addresses.append(parse_address(text))
    return addresses
