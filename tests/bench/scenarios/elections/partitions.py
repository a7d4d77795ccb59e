"""What over 200 failovers under random partitions lose, beside Valkey with Sentinel."""

import gc
import multiprocessing
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from statistics import median
from typing import NamedTuple

from bench.clusters import cluster, trials
from bench.clusters.partitions import DOWN_AFTER_MS, Group, LapseGroup, SentinelGroup
from bench.clusters.trials import Outcome
from bench.results.figures import AtMost, Figure
from bench.servers.contenders import LAPSE_WITH_LOG, REQUIRED_PEERS
from bench.servers.plan import Plan

# A trial mostly waits for timers.
SIDE_BY_SIDE = 10
# About a quarter leave no replica in sync, and so end with the old primary.
TRIALS = 300


class Subject(NamedTuple):
    name: str
    synchronous: bool
    start: Callable[[ExitStack], Group]


def run(plan: Plan) -> list[Figure]:
    count = plan.scaled(TRIALS)
    with on_both_cores(plan), cluster.etcd_members(3) as etcd:
        subjects = [
            Subject(
                lapse.name, bool(flags), partial(LapseGroup, lapse=lapse, flags=flags, etcd=etcd)
            )
            for lapse in cluster.subjects(plan)
            for flags in ((), ("--failover-max-loss-ms", "0"))
        ]
        for peer in plan.only(REQUIRED_PEERS[0]).contenders:
            subjects.append(Subject(peer.name, False, partial(SentinelGroup, peer=peer)))
        outcomes = run_side_by_side(subjects, count)

    rate = trials.WRITES_A_BATCH / trials.BATCH_INTERVAL_S
    method = (
        f"{count} new clusters, {SIDE_BY_SIDE} side by side, at {rate:,.0f} writes a second each;"
        " links of replicas and to etcd are cut at random, one way or both, and then the primary is"
        " killed or loses etcd. Three Sentinels stand in for etcd, with the same faults and a"
        f" `down-after-milliseconds` of {DOWN_AFTER_MS}"
    )
    default, synchronous = (
        {s.name: own for s, own in zip(subjects, outcomes, strict=True) if s.synchronous == wanted}
        for wanted in (False, True)
    )
    return [
        *figures("By default", default, method, synchronous=False),
        *figures("At 0", synchronous, "the same, with `failover-max-loss-ms 0`", synchronous=True),
    ]


def figures(
    setting: str, outcomes: dict[str, list[Outcome | None]], method: str, *, synchronous: bool
) -> list[Figure]:
    def figure(
        title: str, unit: str, limit: float | None = None, how: str = "the same run"
    ) -> Figure:
        target = None if limit is None else AtMost(limit)
        return Figure(f"{setting}: {title}", unit, target, how, LAPSE_WITH_LOG)

    span = figure("the widest span of lost writes", "ms", None if synchronous else 1000, method)
    lost = figure("acknowledged writes lost", "in all", 0 if synchronous else None, method)
    lossy = figure("trials that lost any", "in all")
    replaced = figure("trials that ended with another primary", "in all")
    how = "the same run, where a listed replica reached etcd"
    worst = figure("from a kill until writes resume, the worst", "ms", 5000, how)
    usual = figure("from a kill until writes resume, median", "ms")
    timed = figure("kills that were so timed", "in all")
    broken = figure("trials that broke off", "in all", 0)
    for name, own in outcomes.items():
        ended = [outcome for outcome in own if outcome]
        broken.add(name, len(own) - len(ended))
        span.add(name, max((outcome.lost_span_s for outcome in ended), default=0) * 1000)
        lost.add(name, sum(outcome.lost_writes for outcome in ended))
        lossy.add(name, sum(outcome.lost_writes > 0 for outcome in ended))
        replaced.add(name, sum(outcome.replaced for outcome in ended))
        if outages_s := [outcome.outage_s for outcome in ended if outcome.outage_s is not None]:
            worst.add(name, max(outages_s) * 1000)
            usual.add(name, median(outages_s) * 1000)
            timed.add(name, len(outages_s))
    return [span, lost, lossy, replaced, worst, usual, timed, broken]


@contextmanager
def on_both_cores(plan: Plan) -> Iterator[None]:
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {plan.load_core, plan.server_core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def run_side_by_side(subjects: Sequence[Subject], count: int) -> list[list[Outcome | None]]:
    """For each subject, the outcome of each seed. Each cluster's relays get their own process."""
    context = multiprocessing.get_context("fork")
    jobs = [(place, seed) for seed in range(count) for place in range(len(subjects))]
    waiting, results = context.SimpleQueue(), context.SimpleQueue()

    def work() -> None:
        gc.enable()
        with suppress(KeyboardInterrupt):  # Raised by SIGTERM too.
            while True:
                place, seed = waiting.get()
                results.put((place, attempt(subjects[place], seed)))

    outcomes: list[list[Outcome | None]] = [[] for _ in subjects]
    with ExitStack() as stack:
        for _ in range(SIDE_BY_SIDE):
            worker = context.Process(target=work)
            worker.start()
            stack.callback(worker.join)
            stack.callback(worker.terminate)
        for job in jobs:
            waiting.put(job)
        for _ in jobs:
            place, outcome = results.get()
            outcomes[place].append(outcome)
    return outcomes


def attempt(subject: Subject, seed: int) -> Outcome | None:
    """None if it broke off, which must not end the others."""
    try:
        with ExitStack() as stack:
            return trials.run(subject.start(stack), seed)
    except Exception:
        print(f"{subject.name}, seed {seed}: {traceback.format_exc()}", file=sys.stderr, flush=True)
        return None
