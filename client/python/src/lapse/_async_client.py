"""The client for asyncio."""

import functools
import inspect
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import Any, ParamSpec, Self, TypeVar

from lapse._base import ClientBase
from lapse._batch import AsyncBatch
from lapse._decorator import AsyncCached, Serializer, default_key
from lapse._load import LEASE_S, WAIT_S, Load
from lapse._operation import Op
from lapse._request import Request
from lapse._session import Token
from lapse._values import Duration, Key, Value
from lapse._watch import AsyncWatcher

P = ParamSpec("P")
T = TypeVar("T")


class AsyncClient(ClientBase):
    """A client of a cluster. Share one among all tasks: their calls travel in batches."""

    def batch(self, *, atomic: bool = False) -> AsyncBatch:
        """Other clients, the log and replicas see all of an `atomic` batch or none."""
        return AsyncBatch(self._pool, self._options, atomic)

    async def scan(self, pattern: Key | None = None, *, count: int = 1000) -> AsyncIterator[bytes]:
        """Yields the primary's keys that match a glob, looking at about `count` in each call."""
        primary = self.with_options(read="primary")
        cursor = b""
        while cursor != b"0":
            cursor, keys = await primary._submit(self._scan_page(cursor or b"0", pattern, count))
            for key in keys:
                yield key

    def watch(self, prefix: Key = b"", *, after: Token | str | None = None) -> AsyncWatcher:
        """Watches the keys that begin with `prefix`, from a position or else from now."""
        return AsyncWatcher(self._pool, self._options, prefix, after)

    async def get_or_load(
        self,
        key: Key,
        ttl: Duration,
        loader: Callable[[], Awaitable[Value] | Value],
        *,
        jitter: float = 0,
        lease: Duration = LEASE_S,
        wait: Duration = WAIT_S,
    ) -> bytes:
        """Returns the key's value. If it is missing, one caller in all processes loads it.

        The others wait up to `wait`, and one of them takes over within `lease` if that caller
        dies. `jitter` is the largest share of `ttl` that is taken off at random.
        """
        load = Load(self._pool, self._options, key, ttl, jitter, lease, wait)
        if (value := await self.get(key)) is not None:
            return value
        try:
            if (value := await load.claim()) is None:
                loaded = loader()
                value = await load.store(await loaded if inspect.isawaitable(loaded) else loaded)
        finally:
            await load.release(wait=value is not None)
        return value

    def cached(
        self,
        ttl: Duration,
        *,
        key: Callable[..., Key] | None = None,
        serializer: Serializer = json,
        jitter: float = 0,
        lease: Duration = LEASE_S,
        wait: Duration = WAIT_S,
    ) -> Callable[[Callable[P, Awaitable[T]]], AsyncCached[P, T]]:
        """Decorates a coroutine function with `get_or_load`. `key` is given its arguments."""
        Load(self._pool, self._options, b"", ttl, jitter, lease, wait)  # Checks the arguments.

        def decorate(function: Callable[P, Awaitable[T]]) -> Any:
            key_of = key or default_key(function)

            @functools.wraps(function)
            async def wrapper(*args: P.args, **kwargs: P.kwargs) -> Any:
                async def load() -> Value:
                    return serializer.dumps(await function(*args, **kwargs))

                stored = await self.get_or_load(
                    key_of(*args, **kwargs), ttl, load, jitter=jitter, lease=lease, wait=wait
                )
                return serializer.loads(stored)

            async def invalidate(*args: P.args, **kwargs: P.kwargs) -> bool:
                return bool(await self.delete(key_of(*args, **kwargs)))

            vars(wrapper)["invalidate"] = invalidate
            return wrapper

        return decorate

    async def close(self) -> None:
        """Closes the connections of this client and all its views."""
        await self._pool.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _submit(self, op: Op[T]) -> Coroutine[Any, Any, T]:
        return Request((op,), self._options).run(self._pool)
