"""Compiles proto/ into the package. A build calls it; run it to use the package in place.

The result is a descriptor set, since generated modules would demand a Protobuf runtime as new as
the compiler.
"""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

HERE = Path(__file__).resolve().parent


def compile_protocol() -> None:
    target = HERE / "src/lapse/protocol.binpb"
    # Another process may be importing the package meanwhile.
    draft = target.with_suffix(f".{os.getpid()}.binpb")
    command = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--include_imports", f"-o{draft}"]
    command += [f"lapse/v1/{name}.proto" for name in ("admin", "cache", "watch")]
    subprocess.run(command, cwd=HERE.parents[1] / "proto", check=True)
    draft.replace(target)


class ProtocolHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        is_sdist = (HERE / "PKG-INFO").exists()  # It has the result, and no proto/.
        if not is_sdist:
            compile_protocol()


if __name__ == "__main__":
    compile_protocol()
