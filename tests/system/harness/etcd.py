"""An etcd process for one test, or for several that use different cluster names."""

import base64
import json
import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from harness.certificates import Authority
from harness.ports import reserve_ports
from harness.waiting import PATIENCE_S, wait_until


class Etcd:
    """It keeps its ports and its data across restarts. With an authority it speaks TLS."""

    def __init__(self, stack: ExitStack, home: Path, authority: Authority | None = None) -> None:
        self.port = reserve_ports(stack)
        self.url = f"{'https' if authority else 'http'}://127.0.0.1:{self.port}"
        self._peer_url = f"http://127.0.0.1:{self.port + 1000}"
        # etcd makes its ids of this, so two lone members that name the same one have the same ids.
        self.named_peer_url = self._peer_url
        self._home = home
        self._authority = authority
        self._process: subprocess.Popen[bytes] | None = None
        home.mkdir(parents=True, exist_ok=True)
        stack.callback(self.kill)

    def launch(self, *flags: str, members: Sequence["Etcd"] = ()) -> Self:
        """`members` are all of its own cluster, if it is not alone."""
        peers = ",".join(f"{each.port}={each.named_peer_url}" for each in members or [self])
        command = ["setpriv", "--pdeathsig", "KILL", "etcd", *flags, f"--name={self.port}"]
        command += [f"--data-dir={self._home / 'data'}", f"--initial-cluster={peers}"]
        command += [f"--{name}-client-urls={self.url}" for name in ("listen", "advertise")]
        command += [f"--listen-peer-urls={self._peer_url}"]
        command += [f"--initial-advertise-peer-urls={self.named_peer_url}"]
        command += ["--bcrypt-cost=4", "--enable-grpc-gateway=false"]
        if authority := self._authority:
            command += [f"--cert-file={authority.cert}", f"--key-file={authority.key}"]
        with (self._home / "output").open("wb") as output:
            self._process = subprocess.Popen(command, stdout=output, stderr=output, env=_env())
        return self

    def wipe(self) -> None:
        """Kills it, and removes its data."""
        self.kill()
        shutil.rmtree(self._home / "data")

    def start_proxy(self, stack: ExitStack) -> str:
        """Returns the URL of an `etcd grpc-proxy` in front of it, which may not listen yet."""
        address = f"127.0.0.1:{reserve_ports(stack)}"
        command = ["setpriv", "--pdeathsig", "KILL", "etcd", "grpc-proxy", "start"]
        command += [f"--endpoints={self.url}", f"--data-dir={self._home / 'proxy'}"]
        command += [f"--listen-addr={address}", f"--advertise-client-url={address}"]
        process = stack.enter_context(subprocess.Popen(command, env=_env()))
        stack.callback(process.kill)
        return f"http://{address}"

    def start(self, *flags: str) -> Self:
        return self.launch(*flags).await_ready()

    def await_ready(self) -> Self:
        def is_ready() -> bool:
            output = (self._home / "output").read_text()
            if not self.is_running():
                raise RuntimeError(f"etcd did not start: {output}")
            return "ready to serve client requests" in output

        wait_until(is_ready, "etcd was ready")
        return self

    def kill(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def ctl(self, *words: str) -> str:
        """Runs etcdctl."""
        command = ["etcdctl", f"--endpoints={self.url}"]
        command += [f"--{name}-timeout={PATIENCE_S}s" for name in ("dial", "command")]
        if authority := self._authority:
            command += [f"--cacert={authority.ca}"]
            command += [f"--cert={authority.cert}", f"--key={authority.key}"]
        return subprocess.check_output([*command, *words], text=True, env=_env())

    def in_sync(self, cluster_name: str) -> set[str]:
        """The gRPC addresses in a cluster's in-sync set."""
        return next(self.in_sync_sets(cluster_name), set())

    def in_sync_sets(self, cluster_name: str) -> Iterator[set[str]]:
        """The set in each version of the epoch's record, newest first."""
        words = ["get", f"/lapse/{cluster_name}/epoch", "--write-out=json"]
        revision = 0  # The latest.
        while entries := json.loads(self.ctl(*words, f"--rev={revision}")).get("kvs"):
            record = json.loads(base64.b64decode(entries[0]["value"]))
            yield {node["address"] for node in record.get("inSync", ())}
            revision = entries[0]["mod_revision"] - 1


def start_members(stack: ExitStack, home: Path, count: int = 3) -> list[Etcd]:
    """One etcd cluster."""
    members = [Etcd(stack, home / f"etcd-{number}") for number in range(count)]
    revive(members)
    return members


def revive(members: Sequence[Etcd]) -> None:
    """Starts those that do not run, and waits until all serve."""
    for member in members:
        if not member.is_running():
            member.launch(members=members)
    for member in members:
        member.await_ready()


def _env() -> dict[str, str]:
    """None of the user's own settings or proxies."""
    return {"PATH": os.environ["PATH"]}
