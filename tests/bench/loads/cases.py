"""What `common-cases` is made of: sets of data, and loads on them.

A load leaves its data as it found it, so that every reply is known in every round.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from bench.loads import load
from bench.loads.load import CONNECTIONS, PIPELINE
from bench.servers.connection import Exchange
from bench.servers.protocols import Protocol


@dataclass(frozen=True)
class Case:
    title: str
    # One call on the item with this index. It may be several commands.
    call: Callable[[Protocol, int], Exchange]
    calls: int
    depth: int = PIPELINE
    connections: int = CONNECTIONS
    resp_only: bool = False


@dataclass(frozen=True)
class DataSet:
    description: str
    keys: int
    items: int  # Values, or members of collections.
    fill: Callable[[Protocol], Iterable[Exchange]]
    cases: Sequence[Case]

    def batches(self, case: Case, protocol: Protocol) -> list[Exchange]:
        """No item comes up again until all have, so calls in flight do not meet on a member."""
        calls = [case.call(protocol, index) for index in self._order[: case.calls]]
        return list(load.pipelined((calls[n % len(calls)] for n in range(case.calls)), case.depth))

    @functools.cached_property
    def _order(self) -> list[int]:
        return load.shuffled(self.items)
