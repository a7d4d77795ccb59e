"""Takes operations to a node that may answer them, and tries again where that is safe."""

import asyncio
import functools
from collections.abc import Sequence
from operator import attrgetter
from time import monotonic
from typing import Generic, TypeVar, cast

from grpclib.const import Status

from lapse._batcher import Call, Header, any_succeeded, header_of
from lapse._connection import AttemptError, closed_error
from lapse._node import Backoff, Node
from lapse._operation import Kind, Op
from lapse._options import Options
from lapse._pool import Pool
from lapse._session import Session, Token
from lapse._values import write_time
from lapse._wire import BATCH, TOO_BIG, Message, ReadBound
from lapse.errors import LostWriteError, OutcomeUnknownError, TooLargeError, UnavailableError

T = TypeVar("T")

# With these the operation changed nothing, and may succeed later or elsewhere.
_RETRYABLE_CODES = frozenset(
    status.value for status in (Status.UNAVAILABLE, Status.FAILED_PRECONDITION, Status.OUT_OF_RANGE)
)
_REPLICA_TIMEOUT_S = 1
_REPLICA_SKIP_S = 0.1
_BOUND_BYTES = 64
_SMALLEST_MESSAGE_LIMIT = 2 << 20
_FROM_PRIMARY = ReadBound(source="READ_SOURCE_PRIMARY")
_KIND_OF, _SIZE_OF = attrgetter("kind"), attrgetter("size")
_READ, _OTHER = Kind.READ, Kind.OTHER  # An enum's attributes are slow to look up.


class Request(Generic[T]):
    """One call or batch, from its first attempt to its last."""

    __slots__ = (
        "_alone",
        "_backoff",
        "_cause",
        "_cluster",
        "_deadline",
        "_looked_for_newer_primary",
        "_ops",
        "_options",
        "_replica_failed",
        "_results",
    )

    def __init__(
        self, ops: Sequence[Op[T]], options: Options, results: list[Message] | None = None
    ) -> None:
        """A batch gives `results`, to which each operation's Result is added once it is final."""
        self._ops = ops  # Those that have no result yet.
        self._options = options
        self._results = results
        self._replica_failed = self._looked_for_newer_primary = False
        self._alone = False  # In a message of its own, so that its reply has all the room.
        self._cause = ""
        self._backoff: Backoff | None = None

    async def run(self, pool: Pool) -> T:
        """Returns the value of a single call. What it returns for a batch means nothing."""
        cluster = self._cluster = pool.cluster()
        cluster.used = True
        options = self._options
        self._deadline = monotonic() + options.timeout_s
        while True:
            ops = self._ops
            kind = ops[0].kind if len(ops) == 1 else max(map(_KIND_OF, ops))
            node = token = None
            confirm = False
            if kind is _READ and options.read != "primary":
                if options.read == "read-your-writes":
                    token, confirm = options.session.next_bound()
                if cluster.replicas and not (confirm or (self._replica_failed and cluster.primary)):
                    bounded = token is not None or not isinstance(options.read, str)
                    node = cluster.next_replica(skip_failed=bounded or self._replica_failed)
            elif kind is Kind.UNKNOWN and cluster.kinds:
                for op in ops:
                    op.classify(cluster.kinds)
                continue
            on_replica = node is not None
            if (node := node or cluster.primary) is None:
                await self._wait_for_a_node()
                continue
            call = self._send(node, kind, token, on_replica, confirm)
            try:
                results, header = await call.answer
            except AttemptError as failure:
                await self._recover(failure, node, kind, on_replica)
                continue
            single = self._results is None
            usual = single and not confirm and (on_replica or header.from_primary)
            if usual and not results[call.start].HasField("error"):
                return ops[0].value_of(results[call.start])
            results = results[call.start : call.start + len(ops)]
            if await self._keep_results(results, header, node, kind, token, on_replica):
                return ops[0].outcome(results[0]) if single else cast(T, None)

    def _send(
        self, node: Node, kind: Kind, token: Token | None, on_replica: bool, confirm: bool
    ) -> Call:
        ops, deadline = self._ops, self._deadline
        size = ops[0].size if len(ops) == 1 else sum(map(_SIZE_OF, ops))
        if kind is _READ:
            bound, writer = _bound(token, "primary" if confirm else self._options.read), None
            size += _BOUND_BYTES * len(ops)
        else:  # Only the node can refuse a script, or the reads among writes, before they have run.
            bound, writer = _FROM_PRIMARY, self._options.session
            size += _BOUND_BYTES
        if size > _SMALLEST_MESSAGE_LIMIT and node.info and size > node.info.max_message_bytes:
            raise TooLargeError(
                f"a request of {size} bytes exceeds grpc-max-message-size,"
                f" which is {node.info.max_message_bytes} on {node.address}"
            )
        if on_replica:  # Leaves time for the primary, should the replica hang.
            now = monotonic()
            deadline = now + min(_REPLICA_TIMEOUT_S, (deadline - now) / 2)
        if self._alone or kind is _OTHER:
            task = asyncio.create_task(self._send_alone(node, bound, writer, deadline))
            return Call(task, ops, size, bound, writer, deadline)
        call = Call(self._cluster.loop.create_future(), ops, size, bound, writer, deadline)
        (node.reads if writer is None else node.writes).submit(call)
        return call

    async def _send_alone(
        self, node: Node, bound: Message, writer: Session | None, deadline: float
    ) -> tuple[list[Message], Header]:
        if self._cluster.closed:  # Since this task was made. A call would connect again.
            raise closed_error()
        request = BATCH.request(bound=bound)
        for op in self._ops:
            op.add_to(request.operations)
        response = await node.call(BATCH, request, deadline - monotonic())
        results, header = list(response.results), header_of(response)
        if writer is not None and any_succeeded(results):
            writer.observe(header.position)
        return results, header

    async def _keep_results(
        self,
        results: list[Message],
        header: Header,
        node: Node,
        kind: Kind,
        token: Token | None,
        on_replica: bool,
    ) -> bool:
        """Keeps the results that stand. True if that is all of them."""
        ops = self._ops
        errors = [result.error if result.HasField("error") else None for result in results]
        lost = next((e for e in errors if e and e.code == Status.DATA_LOSS.value), None)
        demoted = not on_replica and not header.from_primary
        if token is not None and lost is not None and not demoted:
            if on_replica:
                self._give_up_on_replica(node, f"{node.address}: {lost.message}")
            else:
                await self._report_lost(token, header.position, lost.message)
            return False
        session = self._options.session
        confirms = token in session.unconfirmed and header.from_primary
        if token and confirms and any_succeeded(results):
            session.resolve(token, header.position)
            if session.unconfirmed:  # The answer may lack a write of another epoch.
                return False

        # Nothing before a write that ran is repeated, or the order would change. One that failed
        # counts too, since a script keeps what it wrote before its error.
        writes = (i for i, op in enumerate(ops) if op.kind is not Kind.READ)
        wrote = [i for i in writes if not self._is_retryable(errors[i], i)]
        first = wrote[-1] + 1 if wrote else 0
        if not demoted:
            again = (i for i in range(first, len(ops)) if self._is_retryable(errors[i], i))
            first = next(again, len(ops))
        if self._results is not None:
            self._results += results[:first]
        self._ops = ops[first:]
        if not self._ops:
            return True
        error = errors[first]
        if demoted:
            self._cause = f"{node.address} is no longer the primary"
            self._cluster.mark_down(node, AttemptError(self._cause))
            await self._pause()
        elif error is not None and error.code not in _RETRYABLE_CODES:
            self._alone = True
        elif error is not None and on_replica:
            self._give_up_on_replica(node, f"{node.address}: {error.message}")
        elif error is not None:
            self._cause = f"{node.address}: {error.message}"
            self._cluster.refresh()
            await self._pause()
        return False

    def _is_retryable(self, error: Message | None, index: int) -> bool:
        if error is None:
            return False
        if error.reason == TOO_BIG:
            return index > 0 or not self._alone
        return error.code in _RETRYABLE_CODES

    async def _report_lost(self, token: Token, position: Token, text: str) -> None:
        if token.epoch_number > position.epoch_number and not self._looked_for_newer_primary:
            # The token may come from a client that has seen a failover before this one.
            self._looked_for_newer_primary = True
            await self._cluster.probe_all(self._deadline)
        elif self._options.session.resolve(token, position):
            raise LostWriteError(text)

    async def _recover(
        self, failure: AttemptError, node: Node, kind: Kind, on_replica: bool
    ) -> None:
        """Returns when the next attempt is due, or raises."""
        self._cause = str(failure)
        if failure.timed_out:
            self._cluster.refresh()
        elif failure.fatal is None or on_replica:
            self._cluster.mark_down(node, failure)
        if failure.sent and kind is not Kind.READ:
            raise OutcomeUnknownError(
                f"the command was sent, and may or may not have run: {failure}"
            ) from None
        if self._cluster.closed:
            raise closed_error() from None
        if on_replica:
            self._give_up_on_replica(node, str(failure))
        elif failure.fatal is not None:
            raise failure.fatal from None
        else:
            await self._pause()

    def _give_up_on_replica(self, node: Node, cause: str) -> None:
        self._cause = cause
        self._replica_failed = True
        node.skip_until = monotonic() + _REPLICA_SKIP_S

    async def _wait_for_a_node(self) -> None:
        cluster = self._cluster
        await cluster.wait_for_probe(self._deadline)
        if monotonic() >= self._deadline:
            causes = cluster.why_no_primary()
            before = f"; before that, {self._cause}" if self._cause not in causes else ""
            raise self._unavailable(f"found no primary: {causes}{before}")

    async def _pause(self) -> None:
        self._backoff = self._backoff or Backoff()
        pause_s = self._backoff.next_pause_s()
        # An attempt needs time too, or a write would end in doubt for no reason.
        if monotonic() + 2 * pause_s > self._deadline:
            raise self._unavailable(self._cause) from None
        await asyncio.sleep(pause_s)

    def _unavailable(self, cause: str) -> UnavailableError:
        return UnavailableError(f"not served within {self._options.timeout_s:g} s: {cause}")


@functools.lru_cache(maxsize=256)
def _bound(token: Token | None, read: str | float) -> Message:
    """Reads with equal bounds get the same object, which lets a batch state it once."""
    source = "READ_SOURCE_PRIMARY" if read == "primary" else "READ_SOURCE_ANY"
    bound = ReadBound(after=token and token._asdict(), source=source)
    bound.max_wait.SetInParent()  # Zero: the primary answers sooner than a replica catches up.
    if not isinstance(read, str):
        write_time(bound.max_staleness, read)
    return bound
