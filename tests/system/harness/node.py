"""A lapsed process for one test."""

import os
import signal
import subprocess
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from harness import rpc
from harness.paths import LAPSED
from harness.ports import reserve_ports
from harness.waiting import PATIENCE_S, wait_until


class Node:
    """It keeps its ports and its directory across restarts."""

    _USUAL_FLAGS: tuple[str, ...] = ("--io-threads", "2")

    def __init__(self, stack: ExitStack, home: Path) -> None:
        self.port = reserve_ports(stack)
        self.grpc_port = self.port + 1000
        self.http_port = self.port + 2000
        self.address = f"127.0.0.1:{self.grpc_port}"
        self.url = f"lapse://{self.address}"
        self.dir = home / "data"
        self.dir.mkdir(parents=True)
        # What `redis()` and `call()` log in with. `launch` takes it from --requirepass.
        self.password: str | None = None
        self._stack = stack
        self._output = home / "output"
        self.flags: tuple[object, ...] = ()
        self._env: Mapping[str, str] = {}
        self._running = False
        stack.callback(self._stop_cleanly)

    def launch(self, *flags: object, env: Mapping[str, str] | None = None) -> Self:
        """Starts the process, and does not wait for it. A config file's Path may come first."""
        self.flags, self._env = flags, env or {}
        words = [str(flag) for flag in flags]
        if "--requirepass" in words:
            self.password = words[words.index("--requirepass") + 1]
        command = self._program()
        if flags and isinstance(flags[0], Path):
            command.append(words.pop(0))
        command += [*self._USUAL_FLAGS, "--port", str(self.port), "--dir", str(self.dir), *words]
        with self._output.open("ab") as output:
            self._launched_at = output.tell()
            self.process = subprocess.Popen(
                command, stdout=output, stderr=output, env={**os.environ, **self._env}
            )
        self._running = True
        return self

    def start(self, *flags: object, env: Mapping[str, str] | None = None) -> Self:
        """Returns once the node has loaded its own files."""
        self.launch(*flags, env=env)
        wait_until(lambda: "Ready to accept" in self.output() or self.process.poll() is not None)
        if self.process.poll() is not None:
            raise RuntimeError(f"the node did not start: {self.output()}")
        return self

    def follow(self, primary: "Node", *flags: object) -> Self:
        """Starts as a replica, and returns once it has caught up."""
        self.start("--replicaof", "127.0.0.1", primary.port, *flags)
        self.catch_up(primary)
        return self

    def catch_up(self, primary: "Node") -> None:
        goal = primary.info()["master_repl_offset"]

        def has_caught_up() -> bool:
            info = self.info()
            linked = info["master_link_status"] == "up" and not info["loading"]
            return bool(linked and info["slave_repl_offset"] >= goal)

        wait_until(has_caught_up, "the replica caught up")

    def refusal(self, *flags: object, env: Mapping[str, str] | None = None) -> str:
        """Expects the node not to start, and returns its message."""
        code = self.launch(*flags, env=env).wait()
        if code != 1:
            raise RuntimeError(f"the node exited with {code}: {self.output()}")
        return self.output()

    def wait(self) -> int:
        code = self.process.wait(PATIENCE_S)
        self._running = False
        return code

    def stop(self, number: signal.Signals = signal.SIGTERM) -> int:
        self._signal(number)
        self.thaw()
        return self.wait()

    def kill(self) -> None:
        self.stop(signal.SIGKILL)

    def restart(self, number: signal.Signals = signal.SIGTERM) -> Self:
        if self._running:
            self.stop(number)
        return self.start(*self.flags, env=self._env)

    def freeze(self) -> None:
        """Returns once every thread has stopped."""
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)

    def redis(self, **options: Any) -> redis.Redis:
        """A RESP2 client that never retries."""
        usual: dict[str, Any] = {"host": "127.0.0.1", "port": self.port, "protocol": 2}
        usual |= {"password": self.password, "socket_timeout": PATIENCE_S}
        usual["retry"] = Retry(NoBackoff(), 0)
        # Unless it greets the node, it may take TLS's session tickets for a stray reply.
        if not options.get("ssl"):
            usual["driver_info"] = None
        client = redis.Redis(**usual | options)
        self._stack.enter_context(client)
        return client

    def run(self, *words: str | bytes | int) -> Any:
        """Runs a command on a connection of its own."""
        with self.redis() as client:
            return client.execute_command(*words)

    def call(self, name: str, credentials: Any = None, **fields: Any) -> Any:
        """Makes a unary gRPC call, such as AdminService/Status, on a connection of its own."""
        with rpc.open_channel(self.address, credentials) as channel:
            return rpc.call(channel, name, rpc.basic(self.password or ""), **fields)

    def info(self) -> Any:
        return self.run("INFO")

    def peak_resident_bytes(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024

    def output(self) -> str:
        """What the latest process has printed."""
        return self._output.read_bytes()[self._launched_at :].decode(errors="replace")

    def _signal(self, number: signal.Signals) -> None:
        self.process.send_signal(number)

    def _program(self) -> list[str]:
        # With the death signal, a test run that is killed leaves no node behind.
        return ["setpriv", "--pdeathsig", "KILL", str(LAPSED)]

    def _stop_cleanly(self) -> None:
        """A sanitized build looks for leaks as it exits."""
        if self._running and (code := self.stop()) != 0:
            raise RuntimeError(f"the node exited with {code}: {self.output()}")
