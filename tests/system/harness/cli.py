"""Runs `lapse` as a script or a person would."""

import json
import os
import subprocess
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pexpect

from harness.paths import LAPSE
from harness.waiting import PATIENCE_S


@dataclass
class Outcome:
    code: int
    out: bytes
    error: str

    def json_lines(self) -> list[Any]:
        return [json.loads(line) for line in self.out.splitlines()]


class Cli:
    """Its home is `home`, and none of the user's own settings reach it."""

    def __init__(self, stack: ExitStack, home: Path, url: str) -> None:
        self._stack = stack
        self._home = home
        self.env = {name: value for name, value in os.environ.items() if "LAPSE_" not in name}
        self.env.pop("REDISCLI_AUTH", None)
        self.env |= {"HOME": str(home), "TERM": "xterm", "NO_COLOR": "", "LC_ALL": "C"}
        self.env |= {"LAPSE_URL": url, "PATH": f"{LAPSE.parent}:{os.environ['PATH']}"}

    def run(self, *words: object, stdin: bytes = b"", **env: str) -> Outcome:
        """It has no terminal."""
        done = subprocess.run(
            _command(words),
            input=stdin,
            capture_output=True,
            env=self.env | env,
            cwd=self._home,
            timeout=2 * PATIENCE_S,
            start_new_session=True,
            check=False,
        )
        return Outcome(done.returncode, done.stdout, done.stderr.decode())

    def output(self, *words: object, stdin: bytes = b"", **env: str) -> str:
        """What a run that must succeed prints."""
        outcome = self.run(*words, stdin=stdin, **env)
        if outcome.code != 0:
            raise RuntimeError(f"lapse {words} gave {outcome}")
        return outcome.out.decode()

    def json(self, *words: object, **env: str) -> Any:
        return json.loads(self.output("--json", *words, stdin=b"", **env))

    def start(self, *words: object) -> subprocess.Popen[str]:
        pipe = subprocess.PIPE
        process = subprocess.Popen(
            _command(words), stdout=pipe, stderr=pipe, env=self.env, text=True
        )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    def on_terminal(self, *words: object, **env: str) -> "pexpect.spawn[str]":
        return self.spawn(_command(words), env)

    def spawn(self, command: list[str], env: Mapping[str, str]) -> "pexpect.spawn[str]":
        """Runs any program on a terminal of its own."""
        terminal = pexpect.spawn(
            command[0],
            command[1:],
            env={**self.env, **env},
            cwd=self._home,
            timeout=PATIENCE_S,
            encoding="utf-8",
            dimensions=(24, 500),
        )
        terminal.delaybeforesend = None
        self._stack.callback(terminal.close)
        return terminal


def _command(words: tuple[object, ...]) -> list[str]:
    patience = [] if "--timeout" in words else ["--timeout", f"{PATIENCE_S}s"]
    return [str(LAPSE), *patience, *map(str, words)]
