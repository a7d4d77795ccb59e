"""The messages of proto/lapse/v1, and the errors that a node sends."""

from importlib.resources import files
from typing import Any, NamedTuple, TypeAlias

from google.protobuf import descriptor_pb2, message_factory
from grpclib.const import Cardinality, Status
from grpclib.encoding.base import StatusDetailsCodecBase

from lapse.errors import (
    CommandError,
    LapseError,
    LostWriteError,
    OutOfMemoryError,
    TooLargeError,
    UnavailableError,
    WrongTypeError,
)

Message: TypeAlias = Any


def _load_messages() -> dict[str, Any]:
    """Every class must stay referenced: Protobuf 4 crashes on a field whose class is gone."""
    compiled = files("lapse").joinpath("protocol.binpb").read_bytes()
    # In a pool of their own, they cannot clash with code that an application has generated.
    return message_factory.GetMessages(descriptor_pb2.FileDescriptorSet.FromString(compiled).file)


_MESSAGES = _load_messages()


def _message(name: str) -> Any:
    return _MESSAGES[f"lapse.v1.{name}"]


class Rpc(NamedTuple):
    path: str
    cardinality: Cardinality
    request: Any
    response: Any


def _rpc(service: str, name: str, cardinality: Cardinality) -> Rpc:
    path = f"/lapse.v1.{service}/{name}"
    return Rpc(path, cardinality, _message(f"{name}Request"), _message(f"{name}Response"))


BATCH = _rpc("CacheService", "Batch", Cardinality.UNARY_UNARY)
PIPELINE = _rpc("CacheService", "Pipeline", Cardinality.STREAM_STREAM)
DISCOVER = _rpc("AdminService", "Discover", Cardinality.UNARY_UNARY)
WATCH = _rpc("WatchService", "Watch", Cardinality.UNARY_STREAM)
Operation = _message("Operation")
ReadBound = _message("ReadBound")
ROLE_PRIMARY: int = _message("ResponseHeader")(role="ROLE_PRIMARY").role
_Error = _message("Error")
_WRONG_TYPE, _OUT_OF_MEMORY, TOO_BIG, OVER_LIMIT = (
    _Error(reason=f"ERROR_REASON_{name}").reason
    for name in ("WRONG_TYPE", "OUT_OF_MEMORY", "TOO_BIG", "OVER_LIMIT")
)


class ErrorDetailsCodec(StatusDetailsCodecBase):
    """Makes an Error the `details` of a GRPCError."""

    def encode(self, status: Status, message: str | None, details: Message) -> bytes:
        return bytes(details.SerializeToString())

    def decode(self, status: Status, message: str | None, data: bytes) -> Message:
        return _Error.FromString(data)


def error_of(status: Status, text: str, reason: int = 0) -> LapseError:
    if status is Status.DATA_LOSS:
        return LostWriteError(text)
    if reason == _WRONG_TYPE:
        return WrongTypeError(text)
    if reason == _OUT_OF_MEMORY:
        return OutOfMemoryError(text)
    if status is Status.RESOURCE_EXHAUSTED:
        return TooLargeError(text)
    if status in (Status.UNAVAILABLE, Status.FAILED_PRECONDITION, Status.OUT_OF_RANGE):
        return UnavailableError(text)
    return CommandError(text)
