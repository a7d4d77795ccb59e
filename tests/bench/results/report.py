"""Prints figures: each in full as it is taken, then the targets as one Markdown table."""

import math
from collections.abc import Sequence

from bench.results.figures import AtLeast, AtMost, Figure, Lead
from bench.servers.contenders import FLOOR, LAPSE, LAPSE_WITH_LOG


def number(value: float) -> str:
    if math.isinf(value):
        return "never"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def spread(figure: Figure, name: str) -> str:
    samples = figure.samples.get(name)
    if not samples:
        return ""
    if min(samples) == max(samples):
        return number(samples[0])
    return f"{number(figure.median(name))} ({number(min(samples))} to {number(max(samples))})"


def lead(figure: Figure, name: str) -> str:
    factor = figure.lead(name)
    return "" if factor is None else f"{factor:.2f}x"


def target(figure: Figure) -> str:
    match figure.target:
        case AtMost(limit):
            return f"at most {number(limit)}"
        case AtLeast(limit):
            return f"at least {number(limit)}"
        case Lead(factor):
            return f"lead of {factor}x"
    return ""


def print_figure(figure: Figure) -> None:
    print(f"{figure.title}, {figure.unit}")
    for name in figure.samples:
        note = "best peer" if name == figure.best_peer() else lead(figure, name)
        print(f"  {name:<10} {spread(figure, name):<30} {note}".rstrip())


def print_targets(figures: Sequence[tuple[str, Figure]]) -> None:
    """Each figure comes with the name of its scenario."""
    columns = {LAPSE: "Lapse", LAPSE_WITH_LOG: "With its log", FLOOR: "Floor"}
    heads = ("Figure", "Method", "Target", *columns.values(), "Best peer", "Lead", "Result")
    print_row(*heads)
    print_row(*["---"] * len(heads))
    for scenario, figure in figures:
        peer = figure.best_peer()
        print_row(
            f"{figure.title}, {figure.unit}",
            f"`{scenario}`: {figure.method}",
            target(figure),
            *(cell(figure, name) for name in columns),
            f"{number(figure.median(peer))}, {peer}" if peer else "",
            lead(figure, figure.subject),
            figure.verdict().value,
        )


def cell(figure: Figure, name: str) -> str:
    if name not in figure.samples:
        return ""
    median = number(figure.median(name))
    return f"**{median}**" if name == figure.subject else median


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|")
