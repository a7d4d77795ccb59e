"""Runs clang-tidy for tests/lint, skipping each unit that has passed exactly as it is now.

A unit is what the build compiles at once, mostly all sources of a target. A pass is an empty file
in the user's cache directory, named by a digest of all that decides the outcome. The digest leaves
out where the project lies, so that clones share their passes.
"""

import argparse
import hashlib
import json
import os
import shlex
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PASSES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lapse/clang-tidy"
CLANG_TIDY = ("clang-tidy-19", "--quiet", f"--config-file={ROOT / '.clang-tidy'}")
PLUGIN = Path("tests/tidy/libtidy_scope.so")  # In the build directory.


@dataclass(frozen=True)
class Unit:
    path: Path
    build_dir: Path
    compiler: str
    flags: tuple[str, ...]


def read_units(database: Path) -> list[Unit]:
    units = []
    for entry in json.loads(database.read_text()):
        compiler, *flags, _o, _output, _c, path = shlex.split(entry["command"])
        units.append(Unit(Path(path).resolve(), database.parent, compiler, tuple(flags)))
    return [unit for unit in units if not unit.path.is_relative_to(database.parent / "proto")]


def run(command: Sequence[str | Path], directory: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)


@cache
def inputs_of(unit: Unit) -> tuple[Path, ...]:
    """The unit and all that it includes."""
    rule = run([unit.compiler, *unit.flags, "-M", unit.path], unit.build_dir)
    if rule.returncode != 0:
        sys.exit(rule.stderr)
    _target, *names = shlex.split(rule.stdout.replace("\\\n", " "))
    return tuple(resolved(unit.build_dir / name) for name in names)


@cache
def resolved(path: Path) -> Path:
    return path.resolve()


@cache
def clang_tidy_version() -> str:
    return subprocess.check_output([CLANG_TIDY[0], "--version"], text=True).splitlines()[0]


def pass_of(unit: Unit) -> Path:
    """The file that exists if `unit` has passed as it is now."""
    inputs = (ROOT / ".clang-tidy", ROOT / "tests/tidy/scope.cc", *inputs_of(unit))
    names = "\0".join(map(str, (clang_tidy_version(), *CLANG_TIDY, *unit.flags, *inputs)))
    names = names.replace(str(unit.build_dir), "@").replace(str(ROOT), "")
    digest = hashlib.sha256(names.encode())
    for path in inputs:
        digest.update(hashlib.sha256(path.read_bytes().replace(bytes(ROOT), b"")).digest())
    return PASSES / digest.hexdigest()


def passes(unit: Unit) -> bool:
    """Prints its findings, or records that it has none."""
    mark = pass_of(unit)
    tidy = [*CLANG_TIDY, f"--load={unit.build_dir / PLUGIN}"]
    result = run([*tidy, unit.path, "--", *unit.flags, "-ferror-limit=0"], unit.build_dir)
    if result.returncode != 0:
        print(result.stdout + result.stderr, end="", flush=True)
    # A file edited meanwhile leaves it unknown which version passed.
    elif mark == pass_of(unit):
        PASSES.mkdir(parents=True, exist_ok=True)
        mark.touch()
    return result.returncode == 0


def unit_for(file: Path, inputs: dict[Unit, set[Path]]) -> Unit | None:
    """The unit that compiles `file`, or for a header its source, or else any that includes it."""
    for wanted in (file.with_suffix(".cc"), file):
        if found := [unit for unit, paths in inputs.items() if {wanted, file} <= paths]:
            return found[0]
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build_dir", type=Path)
    parser.add_argument("files", type=Path, nargs="+")
    args = parser.parse_args()
    database = args.build_dir.resolve() / "compile_commands.json"
    for needed in (database, args.build_dir / PLUGIN):
        if not needed.exists():
            sys.exit(f"{needed} is missing; run tests/run lint, or give -p an unsanitized build")
    units = read_units(database)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        inputs = dict(zip(units, map(set, pool.map(inputs_of, units)), strict=True))
        found = [unit_for(file.resolve(), inputs) for file in args.files]
        # The largest first, so that the cores finish together.
        chosen = [unit for unit, _ in Counter(filter(None, found)).most_common()]
        changed = [unit for unit in chosen if not pass_of(unit).exists()]
        failures = list(pool.map(passes, changed)).count(False)
    for file, unit in zip(args.files, found, strict=True):
        if unit is None:
            print(f"{file}: error: nothing in {database} compiles or includes it")
            failures += 1
    unchanged = len(chosen) - len(changed)
    print(f"clang-tidy: checked {len(changed)}, unchanged {unchanged}, failures {failures}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
