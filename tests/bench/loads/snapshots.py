"""Watches a primary's memory and its readers while it takes a snapshot under writes."""

import itertools
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack

from bench.loads import load, steady
from bench.results.figures import AtMost, Figure
from bench.servers.connection import Exchange
from bench.servers.contenders import LAPSE_WITH_LOG
from bench.servers.errors import BenchError, expect
from bench.servers.plan import Plan
from bench.servers.protocols import RESP
from bench.servers.server import PATIENCE_S, Server, wait_until

# Begins the snapshot, and yields a test of whether it is over. The test must not wait.
Snapshot = Callable[[Server], AbstractContextManager[Callable[[], bool]]]

SET = b"big"
LEAD_IN_S = 0.25


class SnapshotWatch:
    def __init__(self, plan: Plan, name: str, fork_field: str) -> None:
        """`fork_field` is where INFO tells what a peer's forked child cost in copied pages."""
        self.count = plan.scaled(2_000_000)
        self._lead_in_s = 0.02 if plan.quick else LEAD_IN_S
        self._fork_field = fork_field
        data = "2M keys and a set of 2M, both being written, 50,000 writes a second"
        self.memory = Figure(
            f"{name} under writes: peak memory",
            "times that before",
            AtMost(1.1),
            f"{data}; high-water mark, plus the pages that a fork copied",
            LAPSE_WITH_LOG,
        )
        self.wait = Figure(
            f"{name} under writes: worst GET wait",
            "ms",
            AtMost(10),
            "the same run; GETs one at a time",
            LAPSE_WITH_LOG,
        )
        self.noise = Figure("Worst GET wait just before it, which shows the noise", "ms")
        self._read_only = range(self.count, self.count + 1000)
        keys = load.bulk(load.writes(RESP, range(self._read_only.stop), None))
        self._fill = [*keys, *load.members(SET, self.count)]
        self._overwrites = steady.overwrites(self.count)

    def fill(self, server: Server) -> None:
        load.fill(server, self._fill)
        server.meter.settle()

    def watch(self, server: Server, snapshot: Snapshot) -> None:
        changes = [Exchange(RESP.encode(verb, SET, "x"), b":1\r\n") for verb in ("SADD", "SREM")]
        reads = itertools.cycle(load.reads(RESP, self._read_only))
        with ExitStack() as stack:
            for_reads, for_keys, for_set = load.connect(stack, server, 3)
            writers = [
                steady.Writer(for_keys, self._overwrites),
                steady.Writer(for_set, list(load.pipelined(changes)), interval_s=0.01),
            ]

            def worst_wait_ms(is_over: Callable[[], bool]) -> float:
                worst_s, give_up_at = 0.0, time.perf_counter() + PATIENCE_S
                while True:
                    for writer in writers:
                        writer.keep_up()
                    sent = time.perf_counter()
                    for_reads.perform(next(reads))
                    worst_s = max(worst_s, time.perf_counter() - sent)
                    if is_over():
                        return worst_s * 1000
                    if sent > give_up_at:
                        raise BenchError(f"the snapshot took over {PATIENCE_S} s")
                    time.sleep(steady.PAUSE_S)

            begin_at = time.perf_counter() + self._lead_in_s
            self.noise.add(server.name, worst_wait_ms(lambda: time.perf_counter() > begin_at))
            before_bytes = server.meter.reset_peak()
            with snapshot(server) as is_over:
                self.wait.add(server.name, worst_wait_ms(is_over))
                for writer in writers:
                    writer.finish()
                peak_bytes = server.meter.peak_resident_bytes()
        copied_bytes = int(RESP.info(server.control, "persistence").get(self._fork_field, 0))
        self.memory.add(server.name, (peak_bytes + copied_bytes) / before_bytes)

    def expect_whole_set(self, server: Server) -> None:
        expect("the size of the set", RESP.call(server.control, "SCARD", SET), self.count)

    def figures(self) -> list[Figure]:
        return [self.memory, self.wait, self.noise]


def is_compacting(info: dict[str, str]) -> bool:
    return "1" in (info.get("aof_rewrite_in_progress"), info.get("aof_rewrite_scheduled"))


def compact(server: Server) -> None:
    wait_for_compaction(server)
    RESP.call(server.control, "BGREWRITEAOF")
    wait_for_compaction(server)


def wait_for_compaction(server: Server) -> None:
    wait_until("compaction", lambda: not is_compacting(RESP.info(server.control, "persistence")))
