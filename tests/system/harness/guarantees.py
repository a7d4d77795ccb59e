"""Holds what clients saw to the guarantees. Each check returns its breaches, in words."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass


@dataclass
class Write:
    """An acknowledged write of a key that no other write has."""

    key: str
    node: str
    epoch: int
    sent_at: float
    acknowledged_at: float
    confirmed: bool = False  # By every live replica.


@dataclass
class Read:
    """An answered read that had a bound, or whose node called itself the primary."""

    key: str
    node: str
    sent_at: float
    found: bool
    # None if it set no bound. A token of the key's write counts as 0.
    max_staleness_s: float | None = None


def loss(writes: Sequence[Write], kept: Collection[str], max_loss_s: float) -> list[str]:
    """`kept` has the keys of the last primary."""
    found = []
    for epoch, lost in _by_epoch([write for write in writes if write.key not in kept]).items():
        # The least that the node's own times can span, however slow the client was.
        span_s = max(w.sent_at for w in lost) - min(w.acknowledged_at for w in lost)
        if max_loss_s == 0 or span_s > max_loss_s:
            found.append(f"epoch {epoch} lost {len(lost)} writes over {max(span_s, 0):.1f} s")
        found += [
            f"{write.key} was confirmed by every live replica, and lost"
            for write in lost
            if write.confirmed
        ]
    return found


def shown_and_lost(reads: Sequence[Read], kept: Collection[str]) -> list[str]:
    """Only a synchronous primary promises that there are none."""
    return [
        f"{read.key} was shown by {read.node}, and lost"
        for read in reads
        if read.found and read.max_staleness_s is None and read.key not in kept
    ]


def silent_loss(writes: Sequence[Write], accounted_for: Collection[str]) -> list[str]:
    """`accounted_for` has the keys that were kept, set aside, or on a disk that was lost."""
    return [f"{w.key} was lost, and not set aside" for w in writes if w.key not in accounted_for]


def second_writers(writes: Sequence[Write]) -> list[str]:
    epochs = _by_epoch(writes)
    began_at = {epoch: min(w.acknowledged_at for w in own) for epoch, own in epochs.items()}
    found = []
    for epoch, own in epochs.items():
        replaced_at = min((at for later, at in began_at.items() if later > epoch), default=math.inf)
        late = (write for write in own if write.sent_at > replaced_at)
        found += [f"{write.key} was acknowledged by a replaced primary" for write in late]
        if len({write.node for write in own}) > 1:
            found.append(f"epoch {epoch} had two primaries")
    return found


def stale_reads(writes: Sequence[Write], reads: Sequence[Read], kept: Collection[str]) -> list[str]:
    """A read may miss a write that an election lost, which `loss` judges."""
    acknowledged_at = {write.key: write.acknowledged_at for write in writes if write.key in kept}
    found = []
    for read in reads:
        due_before = read.sent_at - (read.max_staleness_s or 0)
        if not read.found and acknowledged_at.get(read.key, math.inf) < due_before:
            how = "as the primary" if read.max_staleness_s is None else "against the read's bound"
            found.append(f"{read.key} was missed by {read.node}, {how}")
    return found


def _by_epoch(writes: Sequence[Write]) -> dict[int, list[Write]]:
    epochs = defaultdict(list)
    for write in writes:
        epochs[write.epoch].append(write)
    return epochs
