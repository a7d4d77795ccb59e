"""Reads requests/, which has a file for each family of commands. Its lines are:

  A; B               Edge cases. Each paragraph starts on empty databases. A transaction or a
                     subscription ends on the line where it begins.
  A => REPLY         Lapse must give REPLY over RESP2, whichever servers are installed.
  <name> = A | B     Alternatives, which join those of that name in any file.
  # Comment

Words are quoted as in a shell, but a backslash is plain. The word {3}a#,b stands for
a1 b a2 b a3 b, a{100} is a padded to 100 bytes, and <noise> is up to 128 KiB of any bytes.
"""

import re
from collections import defaultdict
from pathlib import Path
from random import Random

Request = list[bytes]
# Requests that leave the connection outside any transaction or subscription.
Step = list[Request]

WORD = re.compile(r"'[^']*'|\"[^\"]*\"|;|[^\s;]+")


def padded(word: str) -> bytes:
    size = re.fullmatch(r"(.*)\{(\d+)\}", word)
    return size[1].encode().ljust(int(size[2]), b".") if size else word.encode()


def spelled_out(word: str) -> list[bytes]:
    if word[0] in "'\"":
        return [word[1:-1].encode()]
    repeat = re.fullmatch(r"\{(\d+)\}(.+)", word)
    if not repeat:
        return [padded(word)]
    numbers, parts = range(1, int(repeat[1]) + 1), repeat[2].split(",")
    return [padded(part.replace("#", str(number))) for number in numbers for part in parts]


def parts_of(text: str) -> list[str | list[bytes]]:
    """A str is a rule's name or a semicolon."""
    return [word if word[0] in "<;" else spelled_out(word) for word in WORD.findall(text)]


class Grammar:
    def __init__(self) -> None:
        self.edge_cases: list[Step] = []
        # Replies, by the index of their edge case and that of their request in it.
        self.fixed_replies: dict[tuple[int, int], str] = {}
        self._rules: dict[str, list[list[str | list[bytes]]]] = defaultdict(list)
        for path in sorted(Path(__file__).with_name("requests").iterdir()):
            for line in ["", *path.read_text().splitlines()]:
                self._add_line(line)

    def draw(self, text: str, random: Random) -> Step:
        step: Step = [[]]
        self._expand(parts_of(text), random, step)
        return step

    def _add_line(self, line: str) -> None:
        if line.startswith("<"):
            name, choices = line.split(" =", 1)
            self._rules[name] += [parts_of(choice) for choice in choices.split("|")]
        elif not line.startswith("#"):
            step: Step = []
            for text in (line or "SELECT 0; FLUSHALL").split("; "):
                request, _, reply = text.partition(" => ")
                if reply:
                    self.fixed_replies[len(self.edge_cases), len(step)] = reply
                step += self.draw(request, Random(0))
            self.edge_cases.append(step)

    def _expand(self, parts: list[str | list[bytes]], random: Random, step: Step) -> None:
        for part in parts:
            if isinstance(part, list):
                step[-1] += part
            elif part == ";":
                step.append([])
            elif part == "<noise>":
                step[-1].append(random.randbytes(random.randrange(2 << random.randrange(17))))
            else:
                self._expand(random.choice(self._rules[part]), random, step)
