"""Three nodes with default settings that elect through etcd, and a client that follows them."""

import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from bench.clusters import replicas
from bench.loads import load, steady
from bench.loads.snapshots import wait_for_compaction
from bench.servers.connection import Connection, Exchange
from bench.servers.contenders import LAPSE_WITH_LOG, Contender
from bench.servers.errors import BenchError
from bench.servers.plan import Plan
from bench.servers.protocols import RESP
from bench.servers.server import PATIENCE_S, Server, blaming, launched, start, wait_until
from harness.etcd import Etcd, start_members

NODES = 3
RETRY_S = 0.001
# Slow, since many clusters may settle side by side.
SETTLE_POLL_S = 0.1


def subjects(plan: Plan) -> Sequence[Contender]:
    """Lapse as it is by default, unless it was left out."""
    return plan.only(LAPSE_WITH_LOG).contenders


class Cluster:
    def __init__(self, etcd: Etcd) -> None:
        self.name = f"bench-{uuid.uuid4().hex}"
        self.nodes: list[Server] = []
        self._etcd = etcd

    def settle(self) -> Server:
        """Waits until one node leads and the others are in sync, and returns that one."""
        nodes = self.nodes
        for node in nodes:
            node.reconnect()

        def are_linked() -> bool:
            infos = (RESP.info(node.control, "replication") for node in nodes)
            return sum(map(replicas.is_linked, infos)) == len(nodes) - 1

        wait_until(
            "the election", lambda: are_linked() and len(set(map(epoch, nodes))) == 1, SETTLE_POLL_S
        )
        wait_until("listing the replicas", lambda: self.in_sync() == nodes, SETTLE_POLL_S)
        primary = next(n for n in nodes if RESP.info(n.control, "replication")["role"] == "master")
        for node in nodes:
            if node is not primary:
                replicas.catch_up(primary, node)
        return primary

    def in_sync(self) -> list[Server]:
        listed = self._etcd.in_sync(self.name)
        return [node for node in self.nodes if node.grpc_address in listed]

    def listed_replicas(self) -> list[int]:
        """How many were in sync, in each version of the list since the first with them all."""
        counts = [len(listed) - 1 for listed in self._etcd.in_sync_sets(self.name)][::-1]
        return counts[counts.index(NODES - 1) :]


@contextmanager
def etcd_members(count: int) -> Iterator[list[Etcd]]:
    """They run on the cores of the caller."""
    if shutil.which("etcd") is None:
        raise BenchError("etcd is missing; run deploy/install-packages test")
    with tempfile.TemporaryDirectory(prefix="lapse-bench-") as home, ExitStack() as stack:
        yield start_members(stack, Path(home), count)


@contextmanager
def running(plan: Plan, lapse: Contender, flags: Sequence[str] = ()) -> Iterator[Cluster]:
    """The nodes share the server's core, and etcd the load's."""
    with etcd_members(1) as (etcd,), ExitStack() as stack:
        cluster = Cluster(etcd)
        flags = [*flags, "--etcd-endpoints", etcd.url, "--cluster-name", cluster.name]
        for _ in range(NODES):
            cluster.nodes.append(stack.enter_context(launched(lapse, plan.server_core, flags)))
        with blaming(lapse.name):
            yield cluster


@contextmanager
def without_etcd(plan: Plan, contender: Contender, flags: Sequence[str]) -> Iterator[list[Server]]:
    """As many nodes on the same core, with roles set by hand. The first is the primary."""
    with ExitStack() as stack:
        primary = stack.enter_context(start(contender, plan.server_core, flags))
        flags = [*flags, "--replicaof", "127.0.0.1", str(primary.port)]
        nodes = [primary]
        with blaming(contender.name):
            for _ in range(NODES - 1):
                nodes.append(stack.enter_context(launched(contender, plan.server_core, flags)))
                replicas.catch_up(primary, nodes[-1])
                wait_for_compaction(nodes[-1])  # A peer begins its log with one.
        yield nodes


def cost_of(nodes: Sequence[Server], primary: Server, batches: Sequence[Exchange]) -> load.Cost:
    """The CPU is that of all nodes, until the replicas have applied the load."""
    before_s = sum(node.meter.cpu_s() for node in nodes)
    elapsed_s = load.measure(primary, batches).elapsed_s
    for node in nodes:
        if node is not primary:
            replicas.catch_up(primary, node)
    return load.Cost(sum(node.meter.cpu_s() for node in nodes) - before_s, elapsed_s)


def epoch(node: Server) -> int:
    """The replication id begins with it."""
    return int(RESP.info(node.control, "replication")["master_replid"][:24], 16)


class Client:
    """Writes 50,000 keys a second, and tries the next node when one refuses or is gone."""

    def __init__(self, nodes: Sequence[Server], primary: Server, keys: int) -> None:
        count = RESP.encode("INCR", "batches")
        self._batches = [batch.request + count for batch in steady.overwrites(keys)]
        self._nodes = nodes
        self._turn = nodes.index(primary)
        self._connection: Connection | None = None
        self.acknowledged = 0  # Batches. The key `batches` counts those that a node has.

    @property
    def node(self) -> Server:
        return self._nodes[self._turn % len(self._nodes)]

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = None

    def write(self) -> float:
        """Returns the time at which a node has acknowledged the next batch."""
        started = time.perf_counter()
        while not self._attempt():
            if time.perf_counter() - started > PATIENCE_S:
                raise BenchError(f"no node took writes for {PATIENCE_S} s")
            self.close()
            self._turn += 1
            time.sleep(RETRY_S)
        self.acknowledged += 1
        now = time.perf_counter()
        time.sleep(max(0, started + steady.WRITES_A_BATCH / steady.WRITES_A_SECOND - now))
        return now

    def _attempt(self) -> bool:
        try:
            self._connection = self._connection or Connection.open(self.node.port)
            self._connection.send(self._batches[self.acknowledged % len(self._batches)])
            replies = self._connection.read_lines(steady.WRITES_A_BATCH + 1)
        except ConnectionError:
            return False
        for reply in replies:
            if not reply.startswith((RESP.OK, b":", b"-READONLY")):
                raise BenchError(f"it answered {reply!r}")
        return replies[-1].startswith(b":")


@contextmanager
def writing(plan: Plan, lapse: Contender) -> Iterator[tuple[Cluster, Client]]:
    """A cluster that holds 100,000 keys, and a client that overwrites them."""
    keys = plan.scaled(100_000)
    with running(plan, lapse) as cluster:
        primary = cluster.settle()
        load.fill(primary, steady.overwrites(keys))
        with closing(Client(cluster.nodes, primary, keys)) as client:
            yield cluster, client
