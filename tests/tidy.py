"""Runs clang-tidy for tests/lint, skipping each source that has passed exactly as it is now.

A pass is an empty file in the user's cache directory, named by a digest of all that decides the
outcome. The digest leaves out where the project lies, so that clones share their passes.
"""

import argparse
import enum
import hashlib
import json
import os
import shlex
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PASSES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lapse/clang-tidy"
CLANG_TIDY = ("clang-tidy-19", "--quiet", f"--config-file={ROOT / '.clang-tidy'}")


class Outcome(enum.Enum):
    PASSED = enum.auto()
    UNCHANGED = enum.auto()
    FAILED = enum.auto()


@dataclass(frozen=True)
class Source:
    path: Path
    directory: Path
    command: tuple[str, ...]  # Without its output file.


def read_sources(database: Path) -> list[Source]:
    sources = []
    for entry in json.loads(database.read_text()):
        command = shlex.split(entry["command"])
        output_at = command.index("-o")
        del command[output_at : output_at + 2]
        sources.append(
            Source(Path(entry["file"]).resolve(), Path(entry["directory"]), tuple(command))
        )
    return sources


@cache
def inputs_of(source: Source) -> tuple[Path, ...]:
    """The source and every header it includes; nothing if it cannot be preprocessed."""
    rule = subprocess.run(
        [*source.command, "-M"], cwd=source.directory, capture_output=True, text=True, check=False
    )
    if rule.returncode != 0:
        return ()
    _target, *names = shlex.split(rule.stdout.replace("\\\n", " "))
    return tuple((source.directory / name).resolve() for name in names)


@cache
def clang_tidy_version() -> str:
    return subprocess.check_output([CLANG_TIDY[0], "--version"], text=True).splitlines()[0]


def digest_of(source: Source, build_dir: Path) -> str:
    inputs = (ROOT / ".clang-tidy", *inputs_of(source))
    names = "\0".join(map(str, (clang_tidy_version(), *CLANG_TIDY, *source.command, *inputs)))
    digest = hashlib.sha256(names.replace(str(build_dir), "@").replace(str(ROOT), "").encode())
    for path in inputs:
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def check(source: Source, build_dir: Path) -> Outcome:
    digest = digest_of(source, build_dir)
    if (PASSES / digest).exists():
        return Outcome.UNCHANGED
    result = subprocess.run(
        [*CLANG_TIDY, "-p", build_dir, source.path], capture_output=True, text=True, check=False
    )
    if result.returncode != 0:
        print(result.stdout + result.stderr, end="", flush=True)
        return Outcome.FAILED
    # A file edited meanwhile leaves it unknown which version passed.
    if inputs_of(source) and digest == digest_of(source, build_dir):
        PASSES.mkdir(parents=True, exist_ok=True)
        (PASSES / digest).touch()
    return Outcome.PASSED


def source_for(file: Path, sources: list[Source]) -> Source | None:
    """The source through which `file` is checked: itself, or for a header one that includes it."""
    if file.suffix != ".h":
        return next((source for source in sources if source.path == file), None)
    nearest_first = sorted(
        sources,
        key=lambda source: (source.path.parent != file.parent, source.path.stem != file.stem),
    )
    return next((source for source in nearest_first if file in inputs_of(source)), None)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build_dir", type=Path)
    parser.add_argument("files", type=Path, nargs="+")
    args = parser.parse_args()
    build_dir = args.build_dir.resolve()
    database = build_dir / "compile_commands.json"
    if not database.exists():
        sys.exit(f"{database} is missing; run tests/run build, or name another build with -p")
    sources = [s for s in read_sources(database) if not s.path.is_relative_to(build_dir)]

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        found = list(pool.map(lambda file: source_for(file.resolve(), sources), args.files))
        chosen = dict.fromkeys(source for source in found if source)
        outcomes = Counter(pool.map(partial(check, build_dir=build_dir), chosen))
    for file, source in zip(args.files, found, strict=True):
        if source is None:
            print(f"{file}: error: nothing in {database} compiles or includes it")
            outcomes[Outcome.FAILED] += 1
    print("clang-tidy:", ", ".join(f"{o.name.lower()} {outcomes[o]}" for o in Outcome))
    return 1 if outcomes[Outcome.FAILED] else 0


if __name__ == "__main__":
    sys.exit(main())
