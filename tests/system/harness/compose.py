"""The cluster of deploy/docker-compose.yml, under a name and on ports of its own."""

import json
import os
import secrets
import subprocess
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from harness import images
from harness.images import docker
from harness.ports import reserve_ports
from harness.waiting import PATIENCE_S

NODES = ("primary", "replica-1", "replica-2")


class Cluster:
    file = "deploy/docker-compose.yml"
    nodes: tuple[str, ...] = NODES
    sentinels: tuple[str, ...] = ()

    def __init__(self, stack: ExitStack, checkout: Path, command: list[str]) -> None:
        """`command` runs Compose, and deploy/up is made to find the same one."""
        self.project = f"lapse-test-{secrets.token_hex(4)}"
        self.network = f"{self.project}_default"
        self.ports = {name: reserve_ports(stack) for name in (*self.nodes, "prometheus", "grafana")}
        settings: dict[str, object] = {
            "COMPOSE_PROJECT_NAME": self.project,
            "LAPSE_BASE": images.BASE,
            "LAPSE_IMAGE": images.LAPSE,
            "LAPSE_PROMETHEUS_IMAGE": images.PROMETHEUS,
            "LAPSE_GRAFANA_IMAGE": images.GRAFANA_STAND_IN,
            "LAPSE_LOAD_DELAY_MS": 2000,
        }
        # Only if need be: another `docker` beside it would not share this one's build cache.
        if (program := Path(command[0])).is_absolute():
            settings["PATH"] = f"{program.parent}:{os.environ['PATH']}"
        for name, port in self.ports.items():
            prefix = "LAPSE_" + name.upper().replace("-", "_")
            settings[f"{prefix}_PORT"] = port
            if name in self.nodes:
                settings |= {f"{prefix}_GRPC_PORT": port + 1000, f"{prefix}_HTTP_PORT": port + 2000}
        self.sentinel_ports = {name: reserve_ports(stack) for name in self.sentinels}
        for name, port in self.sentinel_ports.items():
            settings[f"LAPSE_{name.upper().replace('-', '_')}_SENTINEL_PORT"] = port
        self._env = os.environ | {name: str(value) for name, value in settings.items()}
        self._checkout = checkout
        self._command = [*command, "-f", self.file]
        stack.callback(self.compose, "--profile", "load", "down", "--volumes", "--timeout", "1")

    def attempt(self, *command: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            command,
            cwd=self._checkout,
            env=self._env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )

    def _run(self, *command: str) -> str:
        result = self.attempt(*command)
        if result.returncode != 0:
            raise RuntimeError(f"{command} failed: {result.stdout[-3000:]}{result.stderr[-3000:]}")
        return result.stdout

    def compose(self, *words: str) -> str:
        return self._run(*self._command, *words)

    def up(self, *flags: str) -> Self:
        self.output = self._run("deploy/up", "--docker", *flags)
        self.password = self.inside("primary", "cat", "/secrets/password")
        return self

    def container(self, service: str) -> str:
        labels = {"project": self.project, "service": service}
        filters = [f"--filter=label=com.docker.compose.{k}={v}" for k, v in labels.items()]
        return docker("ps", "--all", "--quiet", *filters)

    def inspect(self, service: str) -> Any:
        return json.loads(docker("inspect", self.container(service)))[0]

    def inside(self, service: str, *command: str) -> str:
        return docker("exec", self.container(service), *command)

    def run(self, node: str, *words: str | int) -> Any:
        """Runs a command through the node's published port."""
        port, retry = self.ports[node], Retry(NoBackoff(), 0)
        options: dict[str, Any] = {"protocol": 2, "retry": retry, "socket_timeout": PATIENCE_S}
        with redis.Redis("127.0.0.1", port, password=self.password, **options) as client:
            return client.execute_command(*words)

    def metric(self, node: str, series: str) -> float:
        """Asks from inside the container, which works even when it has no network."""
        script = r"exec 3<>/dev/tcp/127.0.0.1/8379; printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3"
        lines = self.inside(node, "bash", "-c", f"{script}; cat <&3").splitlines()
        (value,) = (line.split()[-1] for line in lines if line.startswith(f"lapse_{series} "))
        return float(value)


class FailoverCluster(Cluster):
    file = "deploy/failover/docker-compose.yml"
    nodes = ("node-1", "node-2", "node-3")
    sentinels = nodes

    def up(self, *flags: str) -> Self:
        self.compose("build")
        self.compose("up", "--detach", *flags)
        self.password = self.inside("node-1", "cat", "/secrets/password")
        return self
