"""How true a replica's lag is in /metrics and on the dashboard, also with its clock an hour off."""

import enum
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from bench.clusters import replicas
from bench.results.figures import AtMost, Figure
from bench.servers import metrics, page
from bench.servers.contenders import LAPSE_WITH_LOG, Contender
from bench.servers.errors import BenchError, expect
from bench.servers.plan import Plan
from bench.servers.protocols import RESP
from bench.servers.server import Server, launched, wait_until
from harness.ports import reserve_ports
from harness.relay import Link, Relay

DELAY_MS = 800
TOLERANCE_MS = 100
WATCH_S = 3
READ_EVERY_S = 0.013  # Out of step with the probes.

# Given a node that answers and a replica, it returns that replica's lag in ms and the Unix time.
Gauge = Callable[[Server, Server], tuple[float, float]]


class Trial(enum.Enum):
    IDLE = "highest on an idle link"
    DELAYED = f"furthest from an injected {DELAY_MS} ms"
    CUT = "furthest from the time since the link was cut"
    FROZEN = "furthest from the time since the primary froze"


def run(plan: Plan) -> list[Figure]:
    ours = plan.only(LAPSE_WITH_LOG)
    if not ours.contenders:
        return []
    figures = judge(ours, "Lag metric", read_metric)
    with page.browser(plan.server_core) as read_page:
        return figures + judge(ours, "Lag on the page", read_page)


def judge(plan: Plan, name: str, gauge: Gauge) -> list[Figure]:
    method = f"read for {WATCH_S} s each with the replica's clock right, 1 h ahead and 1 h behind"
    figures = {
        trial: Figure(f"{name}: {trial.value}", "ms", AtMost(TOLERANCE_MS), method, LAPSE_WITH_LOG)
        for trial in Trial
    }

    def step(primary: Server) -> None:
        offsets = (1,) if plan.quick else (0, 1, -1)
        runs = [measure(plan, primary, hours_off, gauge) for hours_off in offsets]
        for trial, figure in figures.items():
            figure.add(primary.name, max(errors_ms[trial] for errors_ms in runs))

    plan.on_fresh_servers(3, step)
    return list(figures.values())


def measure(plan: Plan, primary: Server, hours_off: int, gauge: Gauge) -> dict[Trial, float]:
    watch = partial(worst_error_ms, 0.1 if plan.quick else WATCH_S)
    errors_ms = {}
    with ExitStack() as stack:
        relay_port = reserve_ports(stack)
        relay = Relay(stack, ("127.0.0.1", relay_port), primary.grpc_port)
        replica = stack.enter_context(following(plan, primary, relay_port, hours_off))
        from_primary, from_replica = (partial(gauge, node, replica) for node in (primary, replica))
        replicas.catch_up(primary, replica)

        # A frozen primary serves no page.
        settle(from_replica)
        primary.send_signal(signal.SIGSTOP)
        errors_ms[Trial.FROZEN] = watch(from_replica, lambda since_ms: since_ms)
        primary.send_signal(signal.SIGCONT)

        settle(from_primary)
        errors_ms[Trial.IDLE] = watch(from_primary, lambda _: 0)

        relay.set(Link.SILENT)
        errors_ms[Trial.CUT] = watch(from_primary, lambda since_ms: since_ms)
        relay.set(Link.OPEN)

        def write_and_read() -> tuple[float, float]:
            primary.control.perform(RESP.set(b"key", b"value", 1))
            return from_primary()

        replicas.catch_up(primary, replica)
        RESP.configure(replica.control, "replica-apply-delay-ms", DELAY_MS)
        replicas.catch_up(primary, replica)
        errors_ms[Trial.DELAYED] = watch(write_and_read, lambda _: DELAY_MS)
    return errors_ms


@contextmanager
def following(plan: Plan, primary: Server, port: int, hours_off: int) -> Iterator[Server]:
    contender = with_clock_off(primary.contender, hours_off) if hours_off else primary.contender
    with launched(
        contender, plan.load_core, ["--replicaof", f"grpc://127.0.0.1:{port}"]
    ) as replica:
        its_time_s = RESP.statistic(replica.control, "server_time_usec", "server") / 1e6
        expect(
            "the hours that its clock is off", round((its_time_s - time.time()) / 3600), hours_off
        )
        yield replica


def with_clock_off(contender: Contender, hours: int) -> Contender:
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
    if library is None:
        raise BenchError("libfaketime is missing; run deploy/install-packages")
    env = [
        # It and jemalloc each need the other to start, so the system's allocator is put first.
        f"LD_PRELOAD={library} libstdc++.so.6 libc.so.6",
        f"FAKETIME={hours:+}h",
        "FAKETIME_DONT_FAKE_MONOTONIC=1",
        "FAKETIME_DISABLE_SHM=1",
    ]
    return replace(contender, command=lambda port: ["env", *env, *contender.command(port)])


def read_metric(_: Server, replica: Server) -> tuple[float, float]:
    time.sleep(READ_EVERY_S)
    return metrics.value(replica, "lapse_replication_lag_seconds") * 1000, time.time()


def settle(read: Callable[[], tuple[float, float]]) -> None:
    wait_until("catching up", lambda: read()[0] < TOLERANCE_MS)


def worst_error_ms(
    watch_s: float, read: Callable[[], tuple[float, float]], true_ms: Callable[[float], float]
) -> float:
    """`true_ms` is given the milliseconds since this was called."""
    began = time.time()
    errors_ms: list[float] = []
    while not errors_ms or time.time() - began < watch_s:
        lag_ms, read_at = read()
        errors_ms.append(abs(lag_ms - true_ms((read_at - began) * 1000)))
    return max(errors_ms)
