"""Installs the SDK as a user would, and runs the examples of its page."""

import re
import shutil
import subprocess
import sys

import pytest

from harness.paths import ROOT

pytestmark = pytest.mark.release_only

PAGE = (ROOT / "docs/python-sdk.md").read_text()
EXAMPLES = "\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL))

TYPES = """
from typing import assert_type
import lapse

async def check(cache: lapse.Client, async_cache: lapse.AsyncClient) -> None:
    assert_type(cache.get("k"), bytes | None)
    assert_type(await async_cache.get("k"), bytes | None)
    assert_type(cache.batch().increment("k").result(), int)
    assert_type(async_cache.batch().smembers("k").result(), set[bytes])
    cache.set("k", None)  # type: ignore[arg-type]
    cache.set("k", "v", tll=1)  # type: ignore[call-arg]
"""


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture
def repository(tmp_path):
    """A copy of the working tree's files, with nothing that was generated."""
    copy = tmp_path / "repository"
    generated = shutil.ignore_patterns("*.binpb", "__pycache__")
    for part in ("proto", "client/python"):
        shutil.copytree(ROOT / part, copy / part, ignore=generated)
    run("git", "init", cwd=copy)
    run("git", "add", ".", cwd=copy)
    run("git", "-c", "user.name=Test", "-c", "user.email=", "commit", "-m", "Copy", cwd=copy)
    return copy


@pytest.mark.parametrize("kind", ["sdist", "git"])
def test_the_examples_run_from_an_installation(kind, repository, replica, tmp_path):
    requirements = [f"git+{repository.as_uri()}#subdirectory=client/python"]
    if kind == "sdist":
        # It makes the wheel from the sdist, where pip makes one from the repository.
        build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist"]
        run(*build, repository / "client/python", cwd=tmp_path)
        shutil.rmtree(repository)
        (wheel,) = (tmp_path / "dist").glob("*.whl")
        requirements = [wheel, "protobuf==4.22.*"]  # The oldest that it claims to work with.
    python = tmp_path / "venv/bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--no-compile"]
    pip.append("--disable-pip-version-check")
    run(*pip, *requirements, cwd=tmp_path)

    (tmp_path / "examples.py").write_text(EXAMPLES.replace("lapse://127.0.0.1:7379", replica.url))
    done = run(python, "-I", "-X", "dev", "examples.py", cwd=tmp_path)
    assert done.stdout in ("b'1'\n", "None\n")
    # asyncio also warns of each step that a busy machine has slowed.
    assert re.sub(r"(?m)^Executing <.* took \S+ seconds\n", "", done.stderr) == ""
    if kind == "git":
        (tmp_path / "typed.py").write_text(TYPES)
        mypy = [sys.executable, "-m", "mypy", "--strict", "--python-executable", python]
        run(*mypy, "examples.py", "typed.py", cwd=tmp_path)
