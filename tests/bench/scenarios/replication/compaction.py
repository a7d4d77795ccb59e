"""A server's memory and its readers' waits during a compaction under writes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bench.loads.snapshots import SnapshotWatch, is_compacting, wait_for_compaction
from bench.loads.steady import Question
from bench.results.figures import Figure
from bench.servers.contenders import durable_flags
from bench.servers.errors import expect
from bench.servers.plan import Plan
from bench.servers.protocols import RESP
from bench.servers.server import POLL_S, Server


def run(plan: Plan) -> list[Figure]:
    watch = SnapshotWatch(plan, "Compaction", "aof_last_cow_size")

    def step(server: Server) -> None:
        watch.fill(server)
        wait_for_compaction(server)
        keys = server.counts().keys
        watch.watch(server, compaction)
        server.restart_ms()
        server.expect_keys(keys)
        watch.expect_whole_set(server)

    plan.durable_only().on_fresh_servers(3, step, durable_flags)
    return watch.figures()


@contextmanager
def compaction(server: Server) -> Iterator[Callable[[], bool]]:
    # Its reply is not waited for, since a peer forks first and the readers must feel that.
    server.control.send(RESP.encode("BGREWRITEAOF"))
    state = Question(server.control, RESP.encode("INFO", "persistence"), RESP.read_info, POLL_S)
    begun = False

    def is_over() -> bool:
        nonlocal begun
        if begun:
            info = state.answer()
            return info is not None and not is_compacting(info)
        if begun := server.control.is_readable():
            RESP.read(server.control)
        return False

    yield is_over
    status = RESP.info(server.control, "persistence").get("aof_last_bgrewrite_status")
    expect("aof_last_bgrewrite_status", status, "ok")
