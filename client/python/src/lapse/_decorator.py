"""What `cached` needs: a key for each call, and the types of what it returns."""

import inspect
import json
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, Protocol, TypeVar

from lapse._values import Key

P = ParamSpec("P")
T_co = TypeVar("T_co", covariant=True)


class Serializer(Protocol):
    """Such as the modules `json` and `pickle`."""

    def dumps(self, value: Any, /) -> str | bytes: ...
    def loads(self, stored: bytes, /) -> Any: ...


class Cached(Protocol[P, T_co]):
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> T_co: ...
    def invalidate(self, *args: P.args, **kwargs: P.kwargs) -> bool:
        """Removes the result for these arguments, and says if there was one."""


class AsyncCached(Protocol[P, T_co]):
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, T_co]: ...
    def invalidate(self, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, bool]:
        """Removes the result for these arguments, and says if there was one."""


def default_key(function: Callable[..., Any]) -> Callable[..., Key]:
    """Keys are the same in every process, however a call spells its arguments."""
    name = f"{function.__module__}.{function.__qualname__}"
    if name.endswith("<lambda>"):
        raise TypeError("a lambda has no name to make keys from; give cached a key function")
    signature = inspect.signature(function)

    def key(*args: Any, **kwargs: Any) -> str:
        call = signature.bind(*args, **kwargs)
        call.apply_defaults()
        try:
            return f"{name}:{json.dumps(call.arguments, sort_keys=True, separators=(',', ':'))}"
        except TypeError as error:
            raise TypeError(f"no key for {name}: {error}; give cached a key function") from None

    return key
