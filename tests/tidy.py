"""Runs clang-tidy for tests/lint, skipping each source that has passed exactly as it is now.

A pass is an empty file in the user's cache directory, named by a digest of all that decides the
outcome. The digest leaves out where the project lies, so that clones share their passes.

Most of clang-tidy's time goes to library headers, so sources with the same flags are checked as
one batch. Only a source checked alone can fail, since those of a batch may clash in their names.
"""

import argparse
import hashlib
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PASSES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lapse/clang-tidy"
CLANG_TIDY = ("clang-tidy-19", "--quiet", f"--config-file={ROOT / '.clang-tidy'}")


@dataclass(frozen=True)
class Source:
    path: Path
    build_dir: Path
    compiler: str
    flags: tuple[str, ...]


def read_sources(database: Path) -> list[Source]:
    sources = []
    for entry in json.loads(database.read_text()):
        compiler, *flags, _o, _output, _c, path = shlex.split(entry["command"])
        sources.append(Source(Path(path).resolve(), database.parent, compiler, tuple(flags)))
    return [source for source in sources if not source.path.is_relative_to(database.parent)]


def run(command: Sequence[str | Path], directory: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)


@cache
def inputs_of(source: Source) -> tuple[Path, ...]:
    """The source and every header it includes; nothing if it cannot be preprocessed."""
    rule = run([source.compiler, *source.flags, "-M", source.path], source.build_dir)
    if rule.returncode != 0:
        return ()
    _target, *names = shlex.split(rule.stdout.replace("\\\n", " "))
    return tuple(resolved(source.build_dir / name) for name in names)


@cache
def resolved(path: Path) -> Path:
    return path.resolve()


@cache
def clang_tidy_version() -> str:
    return subprocess.check_output([CLANG_TIDY[0], "--version"], text=True).splitlines()[0]


def pass_of(source: Source) -> Path:
    """The file that exists if `source` has passed as it is now."""
    inputs = (ROOT / ".clang-tidy", *inputs_of(source))
    names = "\0".join(map(str, (clang_tidy_version(), *CLANG_TIDY, *source.flags, *inputs)))
    names = names.replace(str(source.build_dir), "@").replace(str(ROOT), "")
    digest = hashlib.sha256(names.encode())
    for path in inputs:
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return PASSES / digest.hexdigest()


def findings_in(batch: Sequence[Source]) -> str | None:
    """Requires: the sources have the same flags."""
    with tempfile.NamedTemporaryFile("w", suffix=".cc") as unit:
        unit.writelines(f'#include "{source.path}"  // NOLINT\n' for source in batch)
        unit.flush()
        main_file = unit.name if len(batch) > 1 else batch[0].path
        command = [*CLANG_TIDY, main_file, "--", *batch[0].flags, "-ferror-limit=0"]
        result = run(command, batch[0].build_dir)
    return None if result.returncode == 0 else result.stdout + result.stderr


def count_failures(batch: Sequence[Source]) -> int:
    """Prints the findings of each source that fails, and records each that passes."""
    passes = [pass_of(source) for source in batch]
    findings = findings_in(batch)
    if findings is None:
        PASSES.mkdir(parents=True, exist_ok=True)
        for source, mark in zip(batch, passes, strict=True):
            # A file edited meanwhile leaves it unknown which version passed.
            if inputs_of(source) and mark == pass_of(source):
                mark.touch()
        return 0
    if len(batch) == 1:
        print(findings, end="", flush=True)
        return 1
    blamed = {line.partition(":")[0] for line in findings.splitlines() if ": error: " in line}
    suspects = [source for source in batch if str(source.path) in blamed] or batch
    rest = [source for source in batch if source not in suspects]
    return sum(count_failures(part) for part in [*([source] for source in suspects), rest] if part)


def in_batches(sources: Sequence[Source]) -> list[list[Source]]:
    """The largest first, so that the cores finish together."""
    by_flags = defaultdict(list)
    for source in sources:
        by_flags[source.path.parent, source.flags].append(source)
    return sorted(by_flags.values(), key=len, reverse=True)


def source_for(file: Path, sources: Sequence[Source]) -> Source | None:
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
    database = args.build_dir.resolve() / "compile_commands.json"
    if not database.exists():
        sys.exit(f"{database} is missing; run tests/run build, or name another build with -p")
    sources = read_sources(database)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        found = list(pool.map(lambda file: source_for(file.resolve(), sources), args.files))
        chosen = list(dict.fromkeys(source for source in found if source))
        marks = pool.map(pass_of, chosen)
        changed = [source for source, mark in zip(chosen, marks, strict=True) if not mark.exists()]
        failures = sum(pool.map(count_failures, in_batches(changed)))
    for file, source in zip(args.files, found, strict=True):
        if source is None:
            print(f"{file}: error: nothing in {database} compiles or includes it")
            failures += 1
    unchanged = len(chosen) - len(changed)
    print(f"clang-tidy: checked {len(changed)}, unchanged {unchanged}, failures {failures}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
