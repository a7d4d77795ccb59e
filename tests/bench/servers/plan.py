"""What a scenario is given: the contenders, the scale, and turns that interleave them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Self, TypeVar

from bench.servers.contenders import LAPSE, Contender
from bench.servers.protocols import RESP, Protocol
from bench.servers.server import Server, blaming, start

T = TypeVar("T")


@dataclass(frozen=True)
class Plan:
    contenders: Sequence[Contender]
    server_core: int
    load_core: int
    quick: bool
    rounds: int | None  # None leaves it to each scenario.
    with_floor: bool = False

    def scaled(self, size: int) -> int:
        return size // 100 if self.quick else size

    def protocols(self) -> set[Protocol]:
        return {contender.protocol for contender in self.contenders}

    def only(self, *names: str) -> Self:
        return replace(self, contenders=[c for c in self.contenders if c.name in names])

    def without(self, name: str) -> Self:
        return replace(self, contenders=[c for c in self.contenders if c.name != name])

    def resp_only(self) -> Self:
        return replace(self, contenders=[c for c in self.contenders if c.protocol is RESP])

    def durable_only(self) -> Self:
        """Those that can keep their data on disk, which `durable_flags` makes them do."""
        return self.resp_only().without(LAPSE)

    def round_count(self, usual: int) -> int:
        return self.rounds or (1 if self.quick else usual)

    def turns(self, players: Sequence[T], rounds: int) -> Iterator[tuple[int, T]]:
        """Each round begins with another player, so that none always goes first."""
        for number in range(self.round_count(rounds)):
            for place in range(len(players)):
                yield number, players[(number + place) % len(players)]

    def on_fresh_servers(
        self,
        rounds: int,
        step: Callable[[Server], None],
        flags: Callable[[Contender], Sequence[str]] = lambda _: (),
    ) -> None:
        """Runs `step` on a new process of each contender, in each round."""
        for _, contender in self.turns(self.contenders, rounds):
            running = start(contender, self.server_core, flags(contender))
            with running as server, blaming(server.name):
                step(server)

    @contextmanager
    def standing_servers(
        self,
        prepare: Callable[[Server], None],
        flags: Callable[[Contender], Sequence[str]] = lambda _: (),
    ) -> Iterator[list[Server]]:
        """All contenders at once, for rounds that can share one filling."""
        with ExitStack() as stack:
            servers = []
            for contender in self.contenders:
                server = stack.enter_context(start(contender, self.server_core, flags(contender)))
                with blaming(server.name):
                    prepare(server)
                servers.append(server)
            yield servers
