"""How true a replica's lag metric is, also with its wall clock an hour off."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from bench import metrics, replicas
from bench.contenders import LAPSE_WITH_LOG, Contender
from bench.errors import BenchError, expect
from bench.figures import AtMost, Figure
from bench.plan import Plan
from bench.protocols import RESP
from bench.relay import relay_to
from bench.server import Server, launched, wait_until

SUITE = "metrics"

DELAY_MS = 800
READ_EVERY_S = 0.013  # Out of step with the probes.


def run(plan: Plan) -> list[Figure]:
    watch_s = 0.1 if plan.quick else 3

    def figure(title: str, method: str) -> Figure:
        method += ", with the replica's clock right, 1 h ahead and 1 h behind"
        return Figure(f"Lag metric: {title}", "ms", AtMost(100), method, LAPSE_WITH_LOG)

    idle = figure("highest on an idle link", "read for 3 s")
    delayed = figure(f"furthest from an injected {DELAY_MS} ms", "read for 3 s of writes")
    cut = figure("furthest from the time since the link was cut", "read for 3 s")
    frozen = figure("furthest from the time since the primary froze", "SIGSTOP, read for 3 s")

    def measure(primary: Server, hours_off: int) -> dict[Figure, float]:
        errors_ms = {}
        with (
            relay_to(primary.port + 1000) as link,
            following(plan, primary, link.port, hours_off) as replica,
        ):

            def settle() -> None:
                wait_until("catching up", lambda: lag_ms(replica) < 100)

            replicas.catch_up(primary, replica)
            settle()
            errors_ms[idle] = worst_error_ms(replica, watch_s, lambda _: 0)

            settle()
            link.cut = True
            errors_ms[cut] = worst_error_ms(replica, watch_s, lambda since_ms: since_ms)
            link.cut = False

            settle()
            primary.send_signal(signal.SIGSTOP)
            errors_ms[frozen] = worst_error_ms(replica, watch_s, lambda since_ms: since_ms)
            primary.send_signal(signal.SIGCONT)

            def write_and_expect_the_delay(_: float) -> float:
                primary.control.perform(RESP.set(b"key", b"value", 1))
                return DELAY_MS

            RESP.configure(replica.control, "replica-apply-delay-ms", DELAY_MS)
            replicas.catch_up(primary, replica)
            errors_ms[delayed] = worst_error_ms(replica, watch_s, write_and_expect_the_delay)
        return errors_ms

    def step(primary: Server) -> None:
        runs = [measure(primary, hours_off) for hours_off in ((1,) if plan.quick else (0, 1, -1))]
        for each in runs[0]:
            each.add(primary.name, max(errors_ms[each] for errors_ms in runs))

    ours = [contender for contender in plan.contenders if contender.name == LAPSE_WITH_LOG]
    replace(plan, contenders=ours).on_fresh_servers(3, step)
    return [idle, delayed, cut, frozen]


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
        f"LD_PRELOAD={library}",
        f"FAKETIME={hours:+}h",
        "FAKETIME_DONT_FAKE_MONOTONIC=1",
        "FAKETIME_DISABLE_SHM=1",
    ]
    return replace(contender, command=lambda port: ["env", *env, *contender.command(port)])


def lag_ms(replica: Server) -> float:
    return metrics.value(replica, "lapse_replication_lag_seconds") * 1000


def worst_error_ms(replica: Server, watch_s: float, true_ms: Callable[[float], float]) -> float:
    """`true_ms` is given the milliseconds since this was called."""
    began = time.monotonic()
    worst = 0.0
    while time.monotonic() - began < watch_s:
        read_ms = lag_ms(replica)
        worst = max(worst, abs(read_ms - true_ms((time.monotonic() - began) * 1000)))
        time.sleep(READ_EVERY_S)
    return worst
