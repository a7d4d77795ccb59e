"""Two threads against one inside a node, how long they hold its locks, and what more would do."""

import json
import tempfile
from functools import partial
from statistics import median
from typing import Any

from bench.results import contention
from bench.results.figures import AtLeast, Figure
from bench.servers import programs
from bench.servers.contenders import LAPSE
from bench.servers.plan import Plan

TARGETS = {"Reads": 1.8, "Logged writes": 1.6}
CORES = (16, 64)

# What thread_scaling.cc prints about one load.
Result = dict[str, Any]


def run(plan: Plan) -> list[Figure]:
    if not plan.only(LAPSE).contenders:
        return []
    rounds = [measure(plan) for _ in range(plan.round_count(3))]
    figures = []
    for load, target in TARGETS.items():
        results = [each[load] for each in rounds]
        figures += measured(load, target, results)
        figures += [estimate(load, results, cores) for cores in CORES]
    return figures


def measure(plan: Plan) -> dict[str, Result]:
    cores = [str(plan.server_core), str(plan.load_core)]
    keys, turn_ms = plan.scaled(1_000_000), 10 if plan.quick else 250
    new_home = partial(tempfile.TemporaryDirectory, prefix="lapse-bench-")
    with new_home() as home, new_home() as other:
        words = [programs.built("thread_scaling"), home, other, str(keys), str(turn_ms), *cores]
        output = programs.output_of(["taskset", "--cpu-list", ",".join(cores), *words])
    results: dict[str, Result] = json.loads(output)
    return results


def measured(load: str, target: float, results: list[Result]) -> list[Figure]:
    alone = Figure(f"{load} of one thread", "ns each")
    method = "in process, from RESP's bytes to the reply's; 1M keys, pipeline 16"
    speedup = Figure(f"{load} of two threads", "times one's", AtLeast(target), method)
    apart = Figure(f"{load} of two threads with a node each", "times one's")
    held = {
        lock: Figure(f"{load} of two threads hold {lock}", "ns each")
        for lock in results[0]["held_ns"]
    }
    for result in results:
        alone.add(LAPSE, result["one_thread_ns"])
        speedup.add(LAPSE, result["one_thread_ns"] / result["two_threads_ns"])
        apart.add(LAPSE, result["one_thread_ns"] / result["two_nodes_ns"])
        for lock, figure in held.items():
            figure.add(LAPSE, result["held_ns"][lock])
    return [alone, speedup, apart, *(each for each in held.values() if each.median(LAPSE) > 0)]


def estimate(load: str, results: list[Result], cores: int) -> Figure:
    command_ns = median(result["one_thread_ns"] for result in results)
    locks = [
        contention.Lock(name, median(result["held_ns"][name] for result in results), copies)
        for name, copies in results[0]["most_copies"].items()
    ]
    worst = min(locks, key=lambda lock: contention.speedup(lock, command_ns, cores))
    figure = Figure(f"{load} on {cores} cores, as limited by {worst.name}", "times one's at most")
    figure.add(LAPSE, contention.speedup(worst, command_ns, cores))
    return figure
