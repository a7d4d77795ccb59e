"""The differences that a comparison allows, each for the servers that docs/redis.md names.

A rule is known by the example in its row there. It is given a request in upper case, and for a
script that relays a command, that command.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from differential.grammar import Request, Step
from differential.wire import Reply
from harness.paths import ROOT
from harness.peers import NEWER, REDIS_7

PAGE = (ROOT / "docs/redis.md").read_text()
SERVERS = [REDIS_7, *NEWER]


class Difference(NamedTuple):
    # Whether Lapse's reply, or an item of it, may stand for the other server's.
    excuses: Callable[[Request, Reply, Reply], bool] | None = None
    # Whether to leave a request out, given those before it in its step. This is for one after
    # which the two servers would hold different data.
    avoids: Callable[[Request, Step], bool] | None = None


def listed() -> dict[str, list[str]]:
    """Each example in the page's table of replies, with the servers that answer it otherwise."""
    table = PAGE.split("\n## Replies\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| `([^`]+)` \|.*\| ([^|]+) \|$", table, re.MULTILINE)
    return {example: SERVERS if names == "All" else names.split(", ") for example, names in rows}


def allowed_beside(server: str) -> list[Difference]:
    rows = listed()
    return [rule for example, rule in RULES.items() if server in rows[example]]


def is_error(reply: Reply, text: bytes = b"") -> bool:
    return reply.kind == "-" and text in reply.value


def in_multi(before: Step) -> bool:
    names = [request[0] for request in before if request[0] in (b"MULTI", b"EXEC", b"DISCARD")]
    return names[-1:] == [b"MULTI"]


def uses(names: bytes, option: bytes) -> Difference:
    commands = names.split()
    return Difference(avoids=lambda words, _: words[0] in commands and option in words[2:])


def same_score(words: Request, ours: Reply, theirs: Reply) -> bool:
    if not (words[0].startswith(b"Z") and ours.kind == theirs.kind and ours.kind in "$,"):
        return False
    try:
        return float(ours.value) == float(theirs.value) != 0
    except (TypeError, ValueError):
        return False


def same_but_for_wording(_: Request, ours: Reply, theirs: Reply) -> bool:
    def plain(error: bytes) -> bytes:
        return re.sub(
            rb"(?<=script: )[0-9a-f]{40}, |(Redis|Valkey) (?=command)| Please use EVAL\.$"
            rb"|(?<=Command )'\w+' |, with args beginning with: $",
            b"",
            error.replace(b"Lua redis lib command", b"Command"),
        )

    return ours.kind == theirs.kind == "-" and plain(ours.value) == plain(theirs.value)


def checks_before_lookup(name: bytes) -> Difference:
    return Difference(
        lambda words, ours, theirs: (
            words[0] == name
            and is_error(ours, b"ERR ")
            and (theirs.value in (None, b"", b"0", b"-1") or is_error(theirs, b"WRONGTYPE"))
        )
    )


RULES = {
    "ZADD z 0.1 a; ZSCORE z a": Difference(same_score),
    "EVALSHA 0 0": Difference(same_but_for_wording),
    "MULTI; MULTI; EXEC": Difference(
        avoids=lambda words, before: words[0] in (b"MULTI", b"WATCH") and in_multi(before)
    ),
    "ZADD z 0x10 a": Difference(
        avoids=lambda words, _: words[0][:1] == b"Z" and any(w[:2] == b"0X" for w in words)
    ),
    "SCAN 0 TYPE nosuch": Difference(
        lambda _, ours, theirs: is_error(ours, b"unknown type name"),
    ),
    "GETEX missing EX 0": checks_before_lookup(b"GETEX"),
    "BITCOUNT missing x y": checks_before_lookup(b"BITCOUNT"),
    "BITPOS missing 1 x": checks_before_lookup(b"BITPOS"),
    "BITCOUNT k 1": Difference(avoids=lambda words, _: words[0] == b"BITCOUNT" and len(words) == 3),
    "LREM l -9223372036854775808 a": uses(b"LREM", b"-9223372036854775808"),
    "SET k v IFEQ old": uses(b"SET", b"IFEQ"),
    "SET k v IFEQ old NX": Difference(
        avoids=lambda words, _: (
            words[0] == b"SET" and b"IFEQ" in words and sum(map(words.count, CONDITIONS)) > 1
        )
    ),
    "DELIFEQ k v": Difference(avoids=lambda words, _: words[0] == b"DELIFEQ"),
    "HSET h a 1; HSCAN h 0 NOVALUES": uses(b"SCAN HSCAN SSCAN ZSCAN", b"NOVALUES"),
    "ZADD z 1 a; ZSCAN z 0 NOSCORES": uses(b"SCAN HSCAN SSCAN ZSCAN", b"NOSCORES"),
    "ZRANK z a WITHSCORE": Difference(
        avoids=lambda words, _: words[0] in (b"ZRANK", b"ZREVRANK") and len(words) > 3
    ),
}
CONDITIONS = (b"IFEQ", b"NX", b"XX")
