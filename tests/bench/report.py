"""Prints figures: each in full as it is taken, then the targets as one Markdown table."""

import math
from collections.abc import Sequence

from bench.contenders import LAPSE, LAPSE_WITH_LOG
from bench.figures import AtMost, Figure, Lead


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
        case Lead(factor):
            return f"lead of {factor}x"
    return ""


def print_figure(figure: Figure) -> None:
    print(f"{figure.title}, {figure.unit}")
    for name in figure.samples:
        note = "best peer" if name == figure.best_peer() else lead(figure, name)
        print(f"  {name:<10} {spread(figure, name):<30} {note}".rstrip())


def print_targets(figures: Sequence[Figure]) -> None:
    print_row("Figure", "Lapse", "With its log", "Best peer", "Lead", "Target", "Result")
    print_row(*["---"] * 7)
    for figure in figures:
        peer = figure.best_peer()
        print_row(
            f"{figure.title}, {figure.unit}",
            spread(figure, LAPSE),
            spread(figure, LAPSE_WITH_LOG),
            f"{spread(figure, peer)}, {peer}" if peer else "",
            lead(figure, LAPSE),
            target(figure),
            figure.verdict().value,
        )


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|")
