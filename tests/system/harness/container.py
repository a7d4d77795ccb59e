"""A lapsed in a Docker container that has little memory."""

import os
import re
import signal
import subprocess
import tarfile
import tempfile
import uuid
from contextlib import ExitStack
from pathlib import Path

from harness import images
from harness.images import docker
from harness.node import Node
from harness.paths import LAPSED

# It holds no file. A container borrows this machine's libraries, so nothing is built.
EMPTY_IMAGE = "lapse-test-empty"
BORROWED = ("/usr", "/lib", "/lib64", "/etc/ld.so.cache")


def import_empty_image() -> None:
    if docker("images", "--quiet", EMPTY_IMAGE):
        return
    with tempfile.TemporaryDirectory() as scratch:
        archive = Path(scratch, "empty.tar")
        tarfile.open(archive, "w").close()
        docker("import", "--change", f"LABEL {images.LABEL}=yes", archive, EMPTY_IMAGE)


class ContainedNode(Node):
    """It has no swap, and shares this machine's loopback. Its limits count from its next start.

    It needs Docker (see `images.docker_obstacle`), and a build without sanitizers.
    """

    _USUAL_FLAGS = ()

    def __init__(self, stack: ExitStack, home: Path, memory_mib: int, cpus: float = 1) -> None:
        self.memory_mib = memory_mib
        self.cpus = cpus
        self._name = f"lapse-test-{uuid.uuid4().hex}"
        import_empty_image()
        stack.callback(self._remove)
        super().__init__(stack, home)

    def was_oom_killed(self) -> bool:
        """Of the latest process."""
        return self._state("OOMKilled") == "true"

    def peak_resident_bytes(self) -> int:
        """Of the running process. The cgroup's own peak would count the cache of its files."""
        status = Path("/proc", self._state("Pid"), "status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) * 1024

    def freeze(self) -> None:
        self._signal(signal.SIGSTOP)

    def _signal(self, number: signal.Signals) -> None:
        # It fails if the process has ended.
        command = ["docker", "kill", "--signal", number.name, self._name]
        subprocess.run(command, capture_output=True, check=False)

    def _program(self) -> list[str]:
        self._remove()
        memory = f"{self.memory_mib}m"
        home = self.dir.parent
        command = ["docker", "run", "--name", self._name, "--network", "host"]
        command += ["--memory", memory, "--memory-swap", memory, "--cpus", str(self.cpus)]
        command += ["--user", f"{os.getuid()}:{os.getgid()}", "--volume", f"{home}:{home}"]
        command += [f"--volume={path}:{path}:ro" for path in BORROWED if Path(path).exists()]
        command += [f"--env={name}" for name in self._env]
        return [*command, f"--volume={LAPSED}:/lapsed:ro", EMPTY_IMAGE, "/lapsed"]

    def _state(self, field: str) -> str:
        return docker("inspect", "--format", f"{{{{.State.{field}}}}}", self._name)

    def _remove(self) -> None:
        subprocess.run(["docker", "rm", "--force", self._name], capture_output=True, check=False)
