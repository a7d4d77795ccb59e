"""A gRPC connection to one node, and the reasons that a call on it fails."""

import asyncio
import base64
import os
import socket
import ssl
from collections.abc import Coroutine
from typing import Any, TypeVar

from grpclib.client import Channel, Stream
from grpclib.const import Status
from grpclib.exceptions import GRPCError, StreamTerminatedError

from lapse._url import Address
from lapse._wire import OVER_LIMIT, ErrorDetailsCodec, Message, Rpc, error_of
from lapse.errors import AuthenticationError, ClosedError, LapseError, TlsError, TrimmedError

T = TypeVar("T")


class AttemptError(Exception):
    """An attempt got no result. Its text names the node and the cause."""

    def __init__(
        self,
        cause: str,
        *,
        sent: bool = False,
        fatal: LapseError | None = None,
        timed_out: bool = False,
    ) -> None:
        super().__init__(cause)
        self.sent = sent  # The node may have run the request.
        self.fatal = fatal  # What to raise, if another attempt would fare no better.
        self.timed_out = timed_out


class Credentials:
    def __init__(self, password: bytes, tls_files: dict[str, str] | None) -> None:
        login = base64.b64encode(b"default:" + password).decode()
        self.metadata = {"authorization": f"Basic {login}"} if password else {}
        self.tls = None if tls_files is None else _tls_context(tls_files)


def _tls_context(files: dict[str, str]) -> ssl.SSLContext:
    names = ["tls_ca"]
    try:
        context = ssl.create_default_context(cafile=files.get("tls_ca"))
        if "tls_cert" in files:
            names = ["tls_cert", "tls_key"]
            # Without a password, OpenSSL would ask the terminal for that of an encrypted key.
            context.load_cert_chain(files["tls_cert"], files["tls_key"], password="")
    except (OSError, ValueError) as error:
        shown = " with ".join(f"{name} {files.get(name)!r}" for name in names)
        raise TlsError(f"cannot use {shown}: {error}") from None
    context.set_alpn_protocols(["h2"])
    return context


class Connection:
    """It connects when a call needs it to. Use it only from tasks that `spawn` made.

    grpclib ends a broken call by cancelling its task, which must not be the application's.
    """

    def __init__(self, address: Address, credentials: Credentials) -> None:
        self.address = address
        self.credentials = credentials
        self._channel = Channel(
            address.host,
            address.port,
            ssl=credentials.tls,
            status_details_codec=ErrorDetailsCodec(),
        )
        self._tasks: set[asyncio.Task[Any]] = set()
        self._disconnections = 0

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(self._until_disconnected(work, self._disconnections))
        task.add_done_callback(lambda _: work.close())  # It may be cancelled before it begins.
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    def stream(self, rpc: Rpc, timeout_s: float | None = None) -> Stream[Message, Message]:
        return self._channel.request(*rpc, timeout=timeout_s, metadata=self.credentials.metadata)

    async def call(self, rpc: Rpc, request: Message, timeout_s: float) -> Message:
        """A unary call, for any task. Raises AttemptError."""
        task = self.spawn(self._call(rpc, request, timeout_s))
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
        if task.cancelled():
            raise AttemptError(f"the connection to {self.address} was closed", sent=True)
        return task.result()

    def disconnect(self) -> list[asyncio.Task[Any]]:
        """Ends every call, and returns the tasks that are winding up."""
        self._disconnections += 1
        for task in self._tasks:
            task.cancel()
        self._channel.close()
        return list(self._tasks)

    def explain(self, error: BaseException, *, sent: bool) -> AttemptError:
        address = self.address
        if isinstance(error, GRPCError):
            return self._explain_status(error, sent)
        if isinstance(error, ssl.SSLError):
            cause = f"TLS with {address} failed: {_tls_cause(error)}"
            return AttemptError(cause, sent=sent, fatal=TlsError(cause))
        if isinstance(error, TimeoutError):
            return AttemptError(f"{address} did not answer", sent=sent, timed_out=True)
        if isinstance(error, StreamTerminatedError | asyncio.CancelledError):
            return AttemptError(f"the connection to {address} was lost", sent=sent)
        if isinstance(error, ConnectionResetError) and self.credentials.tls:
            cause = "it broke off the TLS handshake; if it has no TLS, use lapse://"
        elif isinstance(error, OSError) and not isinstance(error, socket.gaierror) and error.errno:
            cause = os.strerror(error.errno)  # asyncio's own text leaves this out.
        else:
            cause = str(error) or type(error).__name__
        return AttemptError(f"cannot reach {address}: {cause}", sent=sent)

    def _explain_status(self, error: GRPCError, sent: bool) -> AttemptError:
        status, text = error.status, error.message or error.status.name
        cause = f"{self.address}: {text}"
        if status is Status.UNAUTHENTICATED:
            return AttemptError(cause, fatal=AuthenticationError(cause))
        if status is Status.DEADLINE_EXCEEDED:
            return self.explain(TimeoutError(), sent=sent)
        if status is Status.OUT_OF_RANGE:  # Only a watch ends so: a read's error is in its Result.
            return AttemptError(cause, sent=sent, fatal=TrimmedError(text))
        if status in (Status.DATA_LOSS, Status.INVALID_ARGUMENT):
            return AttemptError(cause, sent=sent, fatal=error_of(status, text))
        if error.details is not None and error.details.reason == OVER_LIMIT:
            return AttemptError(cause, fatal=error_of(status, text))
        if status is Status.UNIMPLEMENTED:
            return AttemptError(f"{self.address} is not a Lapse node")
        return AttemptError(cause, sent=sent)

    async def _call(self, rpc: Rpc, request: Message, timeout_s: float) -> Message:
        sent = False
        try:
            async with self.stream(rpc, timeout_s) as stream:
                await stream.send_request()
                sent = True
                await stream.send_message(request)
                response = await stream.recv_message()
            if response is None:
                raise StreamTerminatedError
            return response
        except Exception as error:
            raise self.explain(error, sent=sent) from error

    async def _until_disconnected(self, work: Coroutine[Any, Any, T], disconnections: int) -> T:
        try:
            return await work
        except Exception:
            if self._disconnections == disconnections:
                raise
            # grpclib has put its own error in place of this, which `asyncio.run` would log.
            raise asyncio.CancelledError from None

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.exception()  # Whoever still cares takes it from the task.


def closed_error() -> ClosedError:
    return ClosedError("the client is closed")


def _tls_cause(error: ssl.SSLError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            f"its certificate is not accepted ({error.verify_message}); check tls_ca and the host"
        )
    if error.reason == "WRONG_VERSION_NUMBER":
        return "it does not speak TLS; use lapse://"
    return str(error)
