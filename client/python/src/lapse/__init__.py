"""The Python SDK of Lapse: `Client` blocks, and `AsyncClient` is the same for asyncio."""

from lapse._async_client import AsyncClient
from lapse._batch import AsyncBatch, Batch, Slot
from lapse._client import Client
from lapse._decorator import AsyncCached, Cached, Serializer
from lapse._operation import Reply
from lapse._options import Read
from lapse._session import Token
from lapse._watch import AsyncWatcher, Event, EventKind, Watcher
from lapse.errors import (
    AuthenticationError,
    ClosedError,
    CommandError,
    LapseError,
    LoadTimeoutError,
    LostWriteError,
    OutcomeUnknownError,
    OutOfMemoryError,
    TlsError,
    TooLargeError,
    TrimmedError,
    UnavailableError,
    UrlError,
    WrongTypeError,
)

__all__ = [
    "AsyncBatch",
    "AsyncCached",
    "AsyncClient",
    "AsyncWatcher",
    "AuthenticationError",
    "Batch",
    "Cached",
    "Client",
    "ClosedError",
    "CommandError",
    "Event",
    "EventKind",
    "LapseError",
    "LoadTimeoutError",
    "LostWriteError",
    "OutOfMemoryError",
    "OutcomeUnknownError",
    "Read",
    "Reply",
    "Serializer",
    "Slot",
    "TlsError",
    "Token",
    "TooLargeError",
    "TrimmedError",
    "UnavailableError",
    "UrlError",
    "Watcher",
    "WrongTypeError",
]
