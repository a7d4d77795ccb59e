"""What a client holds for one address."""

import asyncio
import random
from time import monotonic

from grpclib.exceptions import StreamTerminatedError

from lapse._batcher import Batcher
from lapse._connection import AttemptError, Connection, Credentials
from lapse._url import Address
from lapse._wire import DISCOVER, ROLE_PRIMARY, Message, Rpc
from lapse.errors import TlsError

_SHORTEST_PROBE_TIMEOUT_S = 1
_LONGEST_PROBE_TIMEOUT_S = 8


class Backoff:
    """Pauses that double, and vary so that clients do not retry in step."""

    _FIRST_S = 0.005

    def __init__(self, longest_s: float = 0.25) -> None:
        self._longest_s = longest_s
        self._next_s = self._FIRST_S

    def next_pause_s(self) -> float:
        pause_s = self._next_s
        self._next_s = min(2 * pause_s, self._longest_s)
        return pause_s * random.uniform(0.75, 1)


class Node:
    def __init__(self, address: Address, credentials: Credentials, *, given: bool) -> None:
        self.address = address
        self.given = given  # In the URL, rather than learned from another node.
        self.connection = Connection(address, credentials)
        # Apart, so that reads go on while writes are paused.
        self.reads = Batcher(self.connection)
        self.writes = Batcher(self.connection)
        # The last probe's DiscoverResponse, or why there is none. Both None before the first.
        self.info: Message | None = None
        self.failure: AttemptError | None = None
        # Its last probe found a primary without etcd. Unlike `info`, it outlasts a call that fails.
        self.primary_without_etcd = False
        self.probing: asyncio.Task[None] | None = None
        self.skip_until = 0.0
        self._unary_calls = 0
        self._has_answered = False
        self._hang_ups = 0
        self._backoff = Backoff()
        self._probed_at = -float("inf")
        self._probe_timeout_s: float = _SHORTEST_PROBE_TIMEOUT_S

    @property
    def busy(self) -> bool:
        return self._unary_calls > 0 or self.reads.busy or self.writes.busy

    def why_down(self) -> str:
        if self.failure is not None and (self._has_answered or not self.failure.timed_out):
            return str(self.failure)
        hint = "" if self._has_answered else " (is that its grpc-port, by default its port + 1000?)"
        return f"{self.address} did not answer{hint}"

    async def call(self, rpc: Rpc, request: Message, timeout_s: float) -> Message:
        self._unary_calls += 1
        try:
            return await self.connection.call(rpc, request, timeout_s)
        finally:
            self._unary_calls -= 1

    async def probe(self) -> None:
        """Sets `info` or `failure`. Probes that follow each other closely are spaced out."""
        if monotonic() - self._probed_at < 0.5:
            await asyncio.sleep(self._backoff.next_pause_s())
        else:
            self._backoff = Backoff()
        request = DISCOVER.request(with_commands=self.info is None)
        started = monotonic()
        try:
            self.info = await self.connection.call(DISCOVER, request, self._probe_timeout_s)
            self.failure, self._has_answered, self._hang_ups = None, True, 0
        except AttemptError as failure:
            self.info, self.failure = None, self._diagnose(failure)
            if not self.busy:
                self.connection.disconnect()  # Its other end may have vanished without a word.
        info = self.info
        self.primary_without_etcd = bool(
            info and info.header.role == ROLE_PRIMARY and not info.member_addresses
        )
        self._probed_at = monotonic()
        # With a fixed timeout, a slow resolver or link could keep a node out of reach for ever.
        timeout_s = max(2 * (self._probed_at - started), _SHORTEST_PROBE_TIMEOUT_S)
        self._probe_timeout_s = min(timeout_s, _LONGEST_PROBE_TIMEOUT_S)

    def _diagnose(self, failure: AttemptError) -> AttemptError:
        """A node that wants another protocol or certificate only hangs up, time after time."""
        hung_up = isinstance(failure.__cause__, StreamTerminatedError)
        self._hang_ups = self._hang_ups + 1 if hung_up else 0
        if self._hang_ups < 3:
            return failure
        if self.connection.credentials.tls:
            cause = (
                f"{self.address} hangs up after the TLS handshake: it wants a client certificate"
                " that it trusts (tls_cert and tls_key), or this is not its grpc-port"
            )
            return AttemptError(cause, fatal=TlsError(cause))
        return AttemptError(
            f"{self.address} hangs up without answering: it wants TLS (lapses://), has too many"
            " clients, or this is not its grpc-port, which by default is its port + 1000"
        )
