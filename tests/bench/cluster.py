"""Three nodes with default settings that elect through etcd, and a client that follows them."""

import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

from bench import load, replicas, steady
from bench.connection import Connection
from bench.contenders import LAPSE_WITH_LOG, Contender
from bench.errors import BenchError
from bench.plan import Plan
from bench.protocols import RESP
from bench.server import PATIENCE_S, Server, blaming, launched, wait_until

NODES = 3
RETRY_S = 0.001


def subjects(plan: Plan) -> Sequence[Contender]:
    """Lapse as it is by default, unless it was left out."""
    return plan.only(LAPSE_WITH_LOG).contenders


def etcd_command(port: int) -> list[str]:
    clients, peers = (f"http://127.0.0.1:{each}" for each in (port, port + 1000))
    command = ["etcd", f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}"]
    command += [f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"]
    return [*command, f"--initial-cluster=default={peers}"]


@contextmanager
def running(plan: Plan, lapse: Contender) -> Iterator[list[Server]]:
    """The nodes share the server's core, and etcd the load's."""
    if shutil.which("etcd") is None:
        raise BenchError("etcd is missing; run deploy/install-packages test")
    with ExitStack() as stack:
        contender = replace(lapse, name="etcd", command=etcd_command)
        etcd = stack.enter_context(launched(contender, plan.load_core, ()))
        flags = ["--etcd-endpoints", f"http://127.0.0.1:{etcd.port}", "--cluster-name", "bench"]
        nodes = [
            stack.enter_context(launched(lapse, plan.server_core, flags)) for _ in range(NODES)
        ]
        with blaming(lapse.name):
            yield nodes


def settle(nodes: Sequence[Server]) -> Server:
    """Waits until one node leads and the others have caught up, and returns that one."""

    def are_linked() -> bool:
        infos = (RESP.info(node.control, "replication") for node in nodes)
        return sum(map(replicas.is_linked, infos)) == len(nodes) - 1

    wait_until("the election", lambda: are_linked() and len(set(map(epoch, nodes))) == 1)
    primary = next(n for n in nodes if RESP.info(n.control, "replication")["role"] == "master")
    for node in nodes:
        if node is not primary:
            replicas.catch_up(primary, node)
    return primary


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
def writing(plan: Plan, lapse: Contender) -> Iterator[tuple[list[Server], Client]]:
    """A cluster that holds 100,000 keys, and a client that overwrites them."""
    keys = plan.scaled(100_000)
    with running(plan, lapse) as nodes:
        primary = settle(nodes)
        load.fill(primary, steady.overwrites(keys))
        with closing(Client(nodes, primary, keys)) as client:
            yield nodes, client
