"""A real filesystem that is small enough to fill."""

import contextlib
import os
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path


def disk_obstacle() -> str | None:
    """Why no small disk can be mounted here, if so."""
    if os.geteuid() != 0 or not Path("/dev/loop-control").exists():
        return "mounting a small disk needs root and loop devices"
    return None if shutil.which("mkfs.ext4") else "a small disk needs mkfs.ext4"


def small_disk(stack: ExitStack, path: Path, mib: int) -> None:
    """Mounts an empty ext4 on the directory `path`, until `stack` closes."""
    image = path.with_name(path.name + ".img")
    stack.callback(image.unlink, missing_ok=True)
    # With no journal and few inodes, nearly all of it is for files.
    options = ["-q", "-m0", "-O^has_journal,^resize_inode", "-b4096", "-N1024"]
    subprocess.run(["mkfs.ext4", *options, image, f"{mib}M"], check=True, capture_output=True)
    subprocess.run(["mount", "-o", "loop", image, path], check=True)
    stack.callback(lambda: subprocess.run(["umount", "--lazy", path], check=True))
    (path / "lost+found").rmdir()


def fill(path: Path) -> Path:
    """Takes all the room that is left in `path`, as another program might, and returns the file."""
    filler = path / "filler"
    with filler.open("ab", buffering=0) as file:
        for size in (1 << 20, 4096):
            with contextlib.suppress(OSError):
                while True:
                    file.write(bytes(size))
    return filler
