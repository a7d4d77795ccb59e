"""One command as data, and the decorator that makes a method of it for each kind of caller."""

import enum
import functools
from collections.abc import Callable, Mapping
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeAlias, TypeVar, cast

from grpclib.const import Status

from lapse._options import Options
from lapse._values import Value, to_bytes
from lapse._wire import Message, Operation, error_of
from lapse.errors import LapseError

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)

Reply: TypeAlias = "str | bytes | int | list[Reply] | dict[bytes, Reply] | LapseError | None"
"""A generic command's reply. Only a status, such as "OK", is a str. Only a script lists errors."""


class Kind(enum.IntEnum):
    """A batch is of the highest kind that it holds."""

    READ = 0
    WRITE = 1
    # About the node rather than keys. It may wait, and may change anything.
    OTHER = 2
    # A generic command, until a node has said which of the above it is.
    UNKNOWN = 3


class Op(Generic[T]):
    __slots__ = ("_decode", "_message", "kind", "size")

    def __init__(self, kind: Kind, message: Message, decode: Callable[[Message], T]) -> None:
        self.kind = kind
        self.size: int = message.ByteSize() + 6  # At most, with its tag and length in a batch.
        self._message = message
        self._decode = decode

    def classify(self, kinds: Mapping[bytes, Kind]) -> None:
        if self.kind is Kind.UNKNOWN:
            self.kind = kinds.get(self._message.command.arguments[0].lower(), Kind.OTHER)

    def add_to(self, operations: Message) -> None:
        operations.append(self._message)

    def value_of(self, result: Message) -> T:
        """For a Result that is no error."""
        return self._decode(result)

    def outcome(self, result: Message) -> T:
        if result.HasField("error"):
            raise error_of(Status(result.error.code), result.error.message, result.error.reason)
        return self.value_of(result)


class Get(Op[bytes | None]):
    """The commonest call needs no message of its own, which would be much of its cost."""

    __slots__ = ("_database", "_key")

    def __init__(self, key: bytes, database: int) -> None:
        self.kind = Kind.READ
        self.size = len(key) + 24
        self._key = key
        self._database = database

    def add_to(self, operations: Message) -> None:
        request = operations.add().get
        request.key = self._key
        if self._database:
            request.database = self._database

    def value_of(self, result: Message) -> bytes | None:
        response = result.get
        value: bytes = response.value
        return value if value or response.HasField("value") else None


class OpSource:
    """A client or a batch, which decides what becomes of each operation."""

    _options: Options

    def _submit(self, op: Op[Any]) -> Any:
        raise NotImplementedError

    def _command(self, kind: Kind, convert: Callable[[Any], T], *words: Value) -> Op[T]:
        message = Operation()
        request = message.command
        request.arguments.extend([to_bytes(word) for word in words])
        request.database = self._options.database
        return Op(kind, message, lambda result: convert(_reply_of(result.command.value)))

    def _read(self, convert: Callable[[Any], T], *words: Value) -> Op[T]:
        return self._command(Kind.READ, convert, *words)

    def _write(self, convert: Callable[[Any], T], *words: Value) -> Op[T]:
        return self._command(Kind.WRITE, convert, *words)


class Submitter(Protocol[T, R_co]):
    def _submit(self, op: Op[T]) -> R_co: ...


class Method(Protocol[P, T]):
    """Tells a type checker that a command returns what its source's `_submit` does."""

    def __get__(self, source: Submitter[T, R], owner: Any = ...) -> Callable[P, R]: ...


def operation(build: Callable[Concatenate[Any, P], Op[T]]) -> Method[P, T]:
    @functools.wraps(build)
    def method(self: OpSource, /, *args: P.args, **kwargs: P.kwargs) -> Any:
        return self._submit(build(self, *args, **kwargs))

    return cast(Method[P, T], method)


def as_is(reply: Any) -> Any:
    return reply


def _reply_of(value: Message) -> Any:
    kind = value.WhichOneof("kind")
    if kind == "array":
        return [_reply_of(item) for item in value.array.values]
    if kind == "error":
        return error_of(Status.INVALID_ARGUMENT, value.error)
    if kind == "map":
        items = [_reply_of(item) for item in value.map.values]
        return dict(zip(items[::2], items[1::2], strict=True))
    return kind and getattr(value, kind)
