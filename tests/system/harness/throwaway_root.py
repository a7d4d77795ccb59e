"""A machine on which a test may install packages for real."""

import subprocess
from contextlib import ExitStack
from pathlib import Path

# An overlay keeps every write in memory. It ends with its namespaces, when its input closes.
SETUP = """
mount -t tmpfs tmpfs "$1"
cd "$1"
mkdir upper work root
mount -t overlay overlay -o lowerdir=/,upperdir=upper,workdir=work root
mount -t proc -o ro proc root/proc
mount -t tmpfs tmpfs root/run
mount -t tmpfs tmpfs root/dev
for name in null random urandom; do
  touch root/dev/$name
  mount --bind /dev/$name root/dev/$name
done
mount --bind -o ro "$2" root/mnt
ip link set lo up
exec chroot root sh -c 'echo ready; read -r _'
"""
NAMESPACES = ["--mount", "--net", "--pid"]


def is_possible() -> bool:
    """It takes root, and in a container the right to make namespaces."""
    command = ["unshare", *NAMESPACES, "--fork", "true"]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


class ThrowawayRoot:
    """A copy of this machine's files, with `shared` at /mnt, its own loopback and no systemd."""

    def __init__(self, stack: ExitStack, home: Path, shared: Path) -> None:
        home.mkdir()
        command = ["unshare", *NAMESPACES, "--kill-child", "sh", "-ec", SETUP, "sh"]
        holder = stack.enter_context(
            subprocess.Popen(
                [*command, home, shared], stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
        )
        if holder.stdout is None or not holder.stdout.readline():
            raise RuntimeError("could not make a throwaway root")
        (first,) = Path(f"/proc/{holder.pid}/task/{holder.pid}/children").read_text().split()
        self._enter = ["nsenter", "--target", first, *NAMESPACES, "--root", "--wd"]

    def command(self, script: str) -> list[str]:
        return [*self._enter, "sh", "-ec", script]

    def succeeds(self, script: str) -> bool:
        result = subprocess.run(self.command(script), capture_output=True, check=False)
        return result.returncode == 0

    def run(self, script: str) -> str:
        return subprocess.check_output(self.command(script), text=True).strip()
