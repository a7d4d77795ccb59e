"""get_or_load's protocol, which the C++ SDK follows too."""

import asyncio
import random
import secrets
from contextlib import suppress
from dataclasses import replace
from time import monotonic

from lapse._batch import AsyncBatch
from lapse._node import Backoff
from lapse._options import Options
from lapse._pool import Pool
from lapse._session import Session
from lapse._values import Duration, Key, Value, to_bytes, to_positive_seconds, to_seconds
from lapse.errors import LapseError, LoadTimeoutError, OutcomeUnknownError, UnavailableError

LEASE_S = 5
WAIT_S = 30
_LEASE_PREFIX = b"lapse:lease:"
_LONGEST_POLL_S = 0.1


class Load:
    """One caller's part: `claim`, then `store` if that returned None, and always `release`."""

    def __init__(
        self,
        pool: Pool,
        options: Options,
        key: Key,
        ttl: Duration,
        jitter: float,
        lease: Duration,
        wait: Duration,
    ) -> None:
        if not 0 <= jitter < 1:
            raise ValueError(f"jitter must be at least 0 and below 1, not {jitter}")
        self._pool = pool
        self._options = options
        self._key = to_bytes(key)
        self._ttl_s = to_positive_seconds(ttl, "ttl") * (1 - jitter * random.random())
        self._lease_s = to_positive_seconds(lease, "lease")
        self._wait_s = to_seconds(wait, "wait")
        self._may_hold_lease = self._store_failed = False
        self._renewal: asyncio.Task[None] | None = None

    async def claim(self) -> bytes | None:
        """Returns the value, or None once this caller holds the lease and must load it."""
        # Its own session, so that writing leases does not drive the caller's reads to the primary.
        self._lease_options = replace(self._options, read="primary", session=Session())
        self._lease_key = _LEASE_PREFIX + self._key
        self._owner = secrets.token_hex(16).encode()
        give_up_at = monotonic() + self._wait_s
        backoff = Backoff(_LONGEST_POLL_S)
        while True:
            try:
                if (value := await self._claim_and_read()) is not None:
                    return value
            except OutcomeUnknownError:
                if monotonic() >= give_up_at:
                    raise
                continue
            if self._may_hold_lease:
                self._renewal = self._pool.cluster().spawn(self._renew())
                return None
            if monotonic() >= give_up_at:
                raise LoadTimeoutError(
                    f"another caller was still loading {self._key[:80]!r} after {self._wait_s:g} s"
                )
            await asyncio.sleep(min(backoff.next_pause_s(), give_up_at - monotonic()))

    async def store(self, loaded: Value) -> bytes:
        value = to_bytes(loaded)
        # The value is good even if no node answers. One that is refused would be loaded for ever.
        try:
            # What someone wrote while the loader ran is newer than what it read.
            async with AsyncBatch(self._pool, self._options) as batch:
                batch.set(self._key, value, self._ttl_s, if_absent=True)
        except (UnavailableError, OutcomeUnknownError):
            self._store_failed = True
        return value

    async def release(self, *, wait: bool) -> None:
        """After a failure the caller should not wait, since the node may be the cause."""
        if self._renewal is not None:
            self._renewal.cancel()
        if self._may_hold_lease:
            with suppress(LapseError):
                task = self._pool.cluster().spawn(self._delete_lease())
                wait = wait and not self._store_failed
                await asyncio.wait([task], timeout=None if wait else _LONGEST_POLL_S)

    async def _claim_and_read(self) -> bytes | None:
        """In this order, a lease that was just released shows with its holder's value."""
        self._may_hold_lease = True
        batch = AsyncBatch(self._pool, self._lease_options)
        claim = batch.set(self._lease_key, self._owner, self._lease_s, if_absent=True)
        holder = batch.get(self._lease_key)  # An attempt that went unanswered may have taken it.
        value = batch.get(self._key)
        await batch.run(raise_on_error=False)
        self._may_hold_lease = holder.result() == self._owner
        if value.result() is None:
            claim.result()  # Raises if it was refused.
        return value.result()

    async def _delete_lease(self) -> None:
        with suppress(LapseError):  # The lease then runs out by itself.
            async with AsyncBatch(self._pool, self._lease_options) as batch:
                batch.delete_if_equal(self._lease_key, self._owner)

    async def _renew(self) -> None:
        held = True
        while held:
            await asyncio.sleep(self._lease_s / 3)
            with suppress(LapseError):
                async with AsyncBatch(self._pool, self._lease_options) as batch:
                    renewed = batch.set(
                        self._lease_key, self._owner, self._lease_s, if_equal=self._owner
                    )
                held = renewed.result()
