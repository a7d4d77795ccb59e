"""A measured quantity, how it compares with the peers, and whether it meets its target."""

import enum
import math
from dataclasses import dataclass, field
from statistics import median

from bench.servers.contenders import LAPSE, REQUIRED_PEERS, is_peer


class Verdict(enum.Enum):
    MET = "met"
    MISSED = "MISSED"
    NOT_JUDGED = "not judged"


@dataclass(frozen=True)
class AtMost:
    limit: float


@dataclass(frozen=True)
class AtLeast:
    limit: float


@dataclass(frozen=True)
class Lead:
    """At least this many times as good as the best peer."""

    factor: float


@dataclass(eq=False)
class Figure:
    """Where there are peers, lower is better. Infinity stands for what never happened."""

    title: str
    unit: str
    target: AtMost | AtLeast | Lead | None = None
    # For the table of targets.
    method: str = ""
    # The one that must meet the target.
    subject: str = LAPSE
    # By contender, one for each round.
    samples: dict[str, list[float]] = field(default_factory=dict)

    def add(self, name: str, sample: float) -> None:
        self.samples.setdefault(name, []).append(sample)

    def median(self, name: str) -> float:
        return median(self.samples[name])

    def best_peer(self) -> str | None:
        return min(filter(is_peer, self.samples), key=self.median, default=None)

    def lead(self, name: str) -> float | None:
        """The best peer's figure over this one's. Taken round by round, since machines drift."""
        peer = self.best_peer()
        if peer is None or name not in self.samples:
            return None
        pairs = list(zip(self.samples[peer], self.samples[name], strict=True))
        if not all(0 < sample < math.inf for pair in pairs for sample in pair):
            return None
        return median(theirs / ours for theirs, ours in pairs)

    def verdict(self) -> Verdict:
        subject = self.subject
        match self.target:
            case AtMost(limit) if subject in self.samples:
                return Verdict.MET if self.median(subject) <= limit else Verdict.MISSED
            case AtLeast(limit) if subject in self.samples:
                return Verdict.MET if self.median(subject) >= limit else Verdict.MISSED
            case Lead(factor) if {subject, *REQUIRED_PEERS} <= self.samples.keys():
                return Verdict.MET if (self.lead(subject) or 0) >= factor else Verdict.MISSED
        return Verdict.NOT_JUDGED
