"""A running server: started empty on one core, and gone with its files afterwards."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from bench.servers.connection import TIMEOUT_S, Connection
from bench.servers.contenders import Contender
from bench.servers.errors import BenchError, expect
from bench.servers.process import Meter
from bench.servers.protocols import Counts
from harness.ports import reserve_ports

POLL_S = 0.005
PATIENCE_S = 120


class Server:
    """It keeps its port and its files from one launch to the next."""

    pid: int
    meter: Meter
    control: Connection  # For everything but the load.

    def __init__(self, contender: Contender, command: list[str], port: int, home: Path) -> None:
        self.contender = contender
        self.name = contender.name
        self.protocol = contender.protocol
        self.port = port
        # These four are Lapse's alone.
        self.grpc_port = port + 1000
        self.http_port = port + 2000
        self.grpc_address = f"127.0.0.1:{self.grpc_port}"
        self.url = f"lapse://{self.grpc_address}"
        self._command = command
        self._directory = home / "data"
        self._directory.mkdir()
        self._output = home / "output"
        self._running = ExitStack()

    def launch(self) -> None:
        """Returns once it listens."""
        with self._output.open("wb") as output:
            self._process = subprocess.Popen(
                self._command,
                cwd=self._directory,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=0,
            )
        self._running.callback(self._process.wait)
        self._running.callback(self.send_signal, signal.SIGKILL)
        self.reconnect()
        self.pid = self._process.pid
        self.meter = Meter(self.pid)

    def reconnect(self) -> None:
        """Renews `control`, which a node closes when it ceases to be the primary."""
        self.control = self._running.enter_context(closing(self._connect()))

    def wait_until_ready(self) -> None:
        wait_until("loading", lambda: self.protocol.is_ready(self.control))

    def send_signal(self, number: signal.Signals) -> None:
        """To the server and the children that it has forked."""
        if self._process.returncode is None:
            os.killpg(self._process.pid, number)

    def kill(self) -> None:
        self._running.close()

    def restart_ms(self) -> float:
        """Kills it, and returns the time from its new start until it is ready."""
        self.kill()
        started = time.perf_counter()
        self.launch()
        self.wait_until_ready()
        return (time.perf_counter() - started) * 1000

    def last_words(self) -> str | None:
        """None while it runs."""
        with suppress(subprocess.TimeoutExpired):
            status = self._process.wait(timeout=0.1)
            output = self._output.read_text(errors="replace")[-2000:]
            return f"{self.name} exited with status {status}:\n{output}"
        return None

    def counts(self) -> Counts:
        return self.protocol.counts(self.control)

    def expect_keys(self, wanted: int) -> None:
        expect("the number of keys", self.counts().keys, wanted)

    def _connect(self) -> Connection:
        give_up_at = time.monotonic() + TIMEOUT_S
        while self._process.poll() is None and time.monotonic() < give_up_at:
            with suppress(ConnectionRefusedError):
                return Connection.open(self.port)
            time.sleep(POLL_S)
        raise BenchError("it did not start listening")


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Puts the server's name on whatever goes wrong."""
    try:
        yield
    except (BenchError, OSError) as error:
        blamed = BenchError(f"{name}: {str(error).removeprefix(f'{name}: ')}")
        for note in getattr(error, "__notes__", ()):
            blamed.add_note(note)
        raise blamed from error


@contextmanager
def start(contender: Contender, core: int, flags: Sequence[str] = ()) -> Iterator[Server]:
    """A server that is empty and at rest."""
    with launched(contender, core, flags) as server:
        with blaming(contender.name):
            server.wait_until_ready()
            server.expect_keys(0)
            server.meter.settle()
        yield server


@contextmanager
def launched(
    contender: Contender, core: int | None, flags: Sequence[str], *, niceness: int = 0
) -> Iterator[Server]:
    """A server that answers, though perhaps only to say that it is loading. None is any core."""
    with tempfile.TemporaryDirectory(prefix="lapse-bench-") as home, ExitStack() as stack:
        port = reserve_ports(stack)
        # With the death signal, a benchmark that is killed leaves no server behind.
        wrappers = ["setpriv", "--pdeathsig", "KILL"]
        wrappers += [] if core is None else ["taskset", "--cpu-list", str(core)]
        wrappers += ["nice", f"--adjustment={niceness}"] if niceness else []
        command = [*wrappers, *contender.command(port), *flags]
        server = Server(contender, command, port, Path(home))
        try:
            with blaming(contender.name):
                server.launch()
            yield server
        except (BenchError, OSError) as error:
            if last_words := server.last_words():
                error.add_note(last_words)
            raise
        finally:
            server.kill()


def wait_until(what: str, condition: Callable[[], bool], poll_s: float = POLL_S) -> None:
    give_up_at = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > give_up_at:
            raise BenchError(f"{what} took over {PATIENCE_S} s")
        time.sleep(poll_s)
