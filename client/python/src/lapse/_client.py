"""The blocking client: the asyncio one's work, done on a background thread."""

import functools
import inspect
import json
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, Self, TypeVar

from lapse._background import block_on
from lapse._base import ClientBase
from lapse._batch import Batch
from lapse._decorator import Cached, Serializer, default_key
from lapse._load import LEASE_S, WAIT_S, Load
from lapse._operation import Op
from lapse._request import Request
from lapse._session import Token
from lapse._values import Duration, Key, Value
from lapse._watch import AsyncWatcher, Watcher

P = ParamSpec("P")
T = TypeVar("T")


class Client(ClientBase):
    """A client of a cluster. Share one among all threads, and keep it across a fork."""

    def batch(self, *, atomic: bool = False) -> Batch:
        """Other clients, the log and replicas see all of an `atomic` batch or none."""
        return Batch(self._pool, self._options, atomic)

    def scan(self, pattern: Key | None = None, *, count: int = 1000) -> Iterator[bytes]:
        """Yields the primary's keys that match a glob, looking at about `count` in each call."""
        primary = self.with_options(read="primary")
        cursor = b""
        while cursor != b"0":
            cursor, keys = primary._submit(self._scan_page(cursor or b"0", pattern, count))
            yield from keys

    def watch(self, prefix: Key = b"", *, after: Token | str | None = None) -> Watcher:
        """Watches the keys that begin with `prefix`, from a position or else from now."""
        return Watcher(AsyncWatcher(self._pool, self._options, prefix, after))

    def get_or_load(
        self,
        key: Key,
        ttl: Duration,
        loader: Callable[[], Value],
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
        if (value := self.get(key)) is not None:
            return value
        try:
            if (value := block_on(load.claim())) is None:
                value = block_on(load.store(loader()))
        finally:
            block_on(load.release(wait=value is not None))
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
    ) -> Callable[[Callable[P, T]], Cached[P, T]]:
        """Decorates a function with `get_or_load`. `key` is given its arguments."""
        Load(self._pool, self._options, b"", ttl, jitter, lease, wait)  # Checks the arguments.

        def decorate(function: Callable[P, T]) -> Any:
            if inspect.iscoroutinefunction(function):
                raise TypeError("a coroutine function needs AsyncClient's cached")
            key_of = key or default_key(function)

            @functools.wraps(function)
            def wrapper(*args: P.args, **kwargs: P.kwargs) -> Any:
                def load() -> Value:
                    return serializer.dumps(function(*args, **kwargs))

                stored = self.get_or_load(
                    key_of(*args, **kwargs), ttl, load, jitter=jitter, lease=lease, wait=wait
                )
                return serializer.loads(stored)

            def invalidate(*args: P.args, **kwargs: P.kwargs) -> bool:
                return bool(self.delete(key_of(*args, **kwargs)))

            vars(wrapper)["invalidate"] = invalidate
            return wrapper

        return decorate

    def close(self) -> None:
        """Closes the connections of this client and all its views."""
        block_on(self._pool.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _submit(self, op: Op[T]) -> T:
        return block_on(Request((op,), self._options).run(self._pool))
