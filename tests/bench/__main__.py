"""Runs Lapse beside its peers, and says whether it meets its targets."""

import argparse
import gc
import os
import platform
import re
import signal
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from bench import scenarios
from bench.results import report
from bench.results.figures import Figure, Verdict
from bench.scenarios import Scenario
from bench.servers import contenders
from bench.servers.contenders import FLOOR, LAPSE, LAPSE_WITH_LOG, REQUIRED_PEERS, Contender
from bench.servers.errors import BenchError
from bench.servers.plan import Plan

EXIT_MISSED = 1
EXIT_BROKEN = 2


def parse_arguments(known: Sequence[Scenario]) -> argparse.Namespace:
    listing = "\n".join(f"  {s.name:<16}{s.suite:<13}{s.summary}" for s in known)
    parser = argparse.ArgumentParser(
        prog="tests/bench/run",
        description=__doc__,
        epilog=f"scenarios and their suites:\n{listing}\n\nexit status: {EXIT_MISSED} if a target"
        f" is missed, {EXIT_BROKEN} if a server misbehaves or cannot run",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", default=["core"], metavar="NAME", help="scenario, suite or all (core)")
    add("--quick", action="store_true", help="small, with few peers, to see that it works")
    add("--servers", metavar="A,B", help="only these, such as lapse,valkey-9,floor (all)")
    add("--rounds", type=int, metavar="N", help="samples of each figure (1 to 5, by scenario)")
    lapsed = contenders.BUILD / "release/bin/lapsed"
    add("--lapsed", type=Path, default=lapsed, metavar="PATH", help="(the release build's)")
    arguments = parser.parse_args()
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def choose_scenarios(known: Sequence[Scenario], names: Sequence[str]) -> list[Scenario]:
    for name in names:
        if not any(name in (s.name, s.suite, "all") for s in known):
            raise BenchError(f"there is no scenario or suite '{name}'; see --help")
    return [s for s in known if {s.name, s.suite, "all"} & set(names)]


def choose_contenders(lapsed: Path, wanted: list[str] | None, *, quick: bool) -> list[Contender]:
    ours = [contenders.lapse(lapsed.resolve(), log=log) for log in (False, True)]
    peers = contenders.installed_peers()
    known = {contender.name: contender for contender in ours + peers}
    if quick:  # The first of each protocol.
        peers = list({peer.protocol: peer for peer in reversed(peers)}.values())
    usual = [contender.name for contender in ours + peers]
    names = [name for name in dict.fromkeys(wanted or usual) if name != FLOOR]
    for name in names:
        if name not in known:
            choices = ", ".join([*known, FLOOR])
            raise BenchError(f"there is no server '{name}'; choose from {choices}")
        if name in (LAPSE, LAPSE_WITH_LOG) and not lapsed.is_file():
            raise BenchError(f"{lapsed} is missing; run tests/run build, or name it with --lapsed")
    return [known[name] for name in names]


def require_all_peers(plan: Plan) -> None:
    """Or a run would pass with no lead judged."""
    names = {contender.name for contender in plan.contenders}
    if missing := [name for name in (*REQUIRED_PEERS, "memcached") if name not in names]:
        raise BenchError(
            f"not installed: {', '.join(missing)}; run deploy/install-packages test with micromamba"
            " on PATH, or choose with --servers"
        )


def print_setting(plan: Plan) -> None:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{model[1] if model else platform.machine()}, Linux {platform.release()}")
    print(f"Servers on core {plan.server_core}, load on core {plan.load_core}")
    print(f"Load average before the run: {os.getloadavg()[0]:.2f}")
    for contender in plan.contenders:
        print(f"  {contender.name:<10} {contender.version}")
    print("Each line: median (lowest to highest), then the lead over the best peer.")
    if not set(REQUIRED_PEERS) <= {contender.name for contender in plan.contenders}:
        print(f"A lead is judged only beside both {' and '.join(REQUIRED_PEERS)}.")


def run_scenario(scenario: Scenario, plan: Plan) -> list[Figure]:
    print(f"\n== {scenario.name}", flush=True)
    started = time.monotonic()
    figures = [figure for figure in scenario.run(plan) if figure.samples]
    for figure in figures:
        report.print_figure(figure)
    print(f"({time.monotonic() - started:.0f} s)", flush=True)
    gc.collect()
    return figures


def print_error(error: BenchError) -> None:
    sys.stdout.flush()
    print(f"tests/bench/run: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)


def main() -> int:
    known = scenarios.discover()
    arguments = parse_arguments(known)
    chosen = choose_scenarios(known, arguments.names)
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2 and not arguments.quick:
        raise BenchError("it takes two cores, one for the server and one for the load")
    wanted = arguments.servers.split(",") if arguments.servers else None
    plan = Plan(
        contenders=choose_contenders(arguments.lapsed, wanted, quick=arguments.quick),
        server_core=cores[-1],
        load_core=cores[0],
        quick=arguments.quick,
        rounds=arguments.rounds,
        with_floor=wanted is None or FLOOR in wanted,
    )
    os.sched_setaffinity(0, cores[:1])
    gc.disable()  # A collection would be timed as the server's stall.

    if not (wanted or plan.quick):
        require_all_peers(plan)
    print_setting(plan)
    targets: list[tuple[str, Figure]] = []
    broken = []
    for scenario in chosen:
        try:
            targets += [(scenario.name, f) for f in run_scenario(scenario, plan) if f.target]
        except BenchError as error:
            print_error(error)
            broken.append(scenario.name)
    print()
    if plan.quick:
        print("At this size the figures mean nothing, so no target is judged.")
        targets.clear()
    else:
        report.print_targets(targets)
    if broken:
        raise BenchError(f"no figures from: {', '.join(broken)}")
    return EXIT_MISSED if any(f.verdict() is Verdict.MISSED for _, f in targets) else 0


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # To remove the servers' files.
    try:
        sys.exit(main())
    except BenchError as error:
        print_error(error)
        sys.exit(EXIT_BROKEN)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
