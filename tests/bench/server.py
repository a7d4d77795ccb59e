"""A running server: started empty on one core, and gone with its files afterwards."""

import random
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from bench.connection import TIMEOUT_S, Connection
from bench.contenders import Contender
from bench.errors import BenchError, expect
from bench.process import Meter
from bench.protocols import Counts


class Server:
    def __init__(self, contender: Contender, port: int, meter: Meter, control: Connection) -> None:
        self.name = contender.name
        self.protocol = contender.protocol
        self.port = port
        self.meter = meter
        self.control = control  # For everything but the load.

    def counts(self) -> Counts:
        return self.protocol.counts(self.control)

    def expect_keys(self, wanted: int) -> None:
        expect("the number of keys", self.counts().keys, wanted)


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Puts the server's name on whatever goes wrong."""
    try:
        yield
    except (BenchError, OSError) as error:
        raise BenchError(f"{name}: {error}") from error


@contextmanager
def start(contender: Contender, core: int, flags: Sequence[str] = ()) -> Iterator[Server]:
    with ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="lapse-bench-"))
        output = stack.enter_context(tempfile.NamedTemporaryFile(prefix="lapse-bench-"))
        port = free_port()
        # With the death signal, a benchmark that is killed leaves no server behind.
        wrappers = ["setpriv", "--pdeathsig", "KILL", "taskset", "--cpu-list", str(core)]
        process = subprocess.Popen(
            [*wrappers, *contender.command(port), *flags],
            cwd=directory,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        stack.callback(process.wait)
        stack.callback(process.kill)
        try:
            with blaming(contender.name):
                control = stack.enter_context(closing(connect(contender, port, process)))
                server = Server(contender, port, Meter(process.pid), control)
                server.expect_keys(0)
                server.meter.settle()
            yield server
        except BenchError as error:
            with suppress(subprocess.TimeoutExpired):
                status = process.wait(timeout=0.1)
                last_words = Path(output.name).read_text(errors="replace")[-2000:]
                error.add_note(f"{contender.name} exited with status {status}:\n{last_words}")
            raise


def connect(contender: Contender, port: int, process: subprocess.Popen[bytes]) -> Connection:
    give_up_at = time.monotonic() + TIMEOUT_S
    while process.poll() is None and time.monotonic() < give_up_at:
        with suppress(ConnectionRefusedError):
            connection = Connection.open(port)
            if contender.protocol.is_ready(connection):
                return connection
            connection.close()
        time.sleep(0.01)
    raise BenchError("it did not become ready")


def free_port() -> int:
    """A port that is free, as are the two that Lapse derives from it."""
    for _ in range(100):
        # Below the range from which the kernel gives ports to clients.
        port = random.randrange(20_000, 30_000)
        with suppress(OSError), ExitStack() as stack:
            for offset in (0, 1000, 2000):
                stack.enter_context(socket.socket()).bind(("127.0.0.1", port + offset))
            return port
    raise BenchError("found no free port on 127.0.0.1")
