"""The differences that a comparison allows, each for the servers that docs/redis.md names.

A rule is known by the example in its row there. It is given a request in upper case, and for a
script that relays a command, that command.
"""

import re
import time
from collections.abc import Callable
from typing import NamedTuple

from differential.generator import number, values_after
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
        return float(ours.value) == float(theirs.value)
    except (TypeError, ValueError):
        return False


def same_but_for_wording(_: Request, ours: Reply, theirs: Reply) -> bool:
    def plain(error: bytes) -> bytes:
        return re.sub(
            rb"(?<=script: )[0-9a-f]{40}, |(Redis|Valkey) (?=command)| Please use EVAL\.$"
            rb"|(?<=Command )'\w+' |, with args beginning with: $|\|\w+(?=': only )",
            b"",
            error.replace(b"Lua redis lib command", b"Command"),
        )

    if not ours.kind == theirs.kind == "-":
        return False
    if is_error(ours, b"NOGROUP") and len(ours.value) > 128:
        return is_error(theirs, b"NOGROUP")
    before_zero, zero, _rest = ours.value.partition(b"\0")
    if zero or (is_error(ours, b"Unsupported option") and len(ours.value) > 128):
        return bool(theirs.value.startswith(before_zero[:128]))
    return plain(ours.value) == plain(theirs.value)


def refuses_sooner(*names: bytes) -> Difference:
    def excuses(words: Request, ours: Reply, theirs: Reply) -> bool:
        found_nothing = theirs.value in (None, b"", b"0", b"-1")
        return words[0] in names and is_error(ours, b"ERR ") and (found_nothing or is_error(theirs))

    return Difference(excuses)


def refuses_odd_cursor(words: Request, ours: Reply, _: Reply) -> bool:
    return (
        is_error(ours, b"invalid cursor") and not words[1 if words[0] == b"SCAN" else 2].isdigit()
    )


def sets_a_past_deadline(words: Request, _: Step) -> bool:
    if words[0] != b"SET":
        return False
    times = [1000 * n for n in values_after(b"EXAT", words)] + values_after(b"PXAT", words)
    return any(0 < unix_ms < 1000 * time.time() for unix_ms in times)


def has_two_conditions(words: Request, _: Step) -> bool:
    conditions = [word for word in words[3:] if word in (b"IFEQ", b"NX", b"XX")]
    return words[0] == b"SET" and b"IFEQ" in conditions and len(conditions) > 1


def has_score(odd: bytes) -> Difference:
    return Difference(
        avoids=lambda words, _: words[0][:1] == b"Z" and any(re.match(odd, w) for w in words[2:])
    )


def has_bad_subcommand(words: Request, before: Step) -> bool:
    if words[0] != b"XGROUP":
        return words[:2] == [b"OBJECT", b"NOSUCH"] and in_multi(before)
    fixed = {b"DESTROY": 4, b"CREATECONSUMER": 5, b"DELCONSUMER": 5}
    name = words[1] if len(words) > 1 else b""
    return len(words) < 5 if name in (b"CREATE", b"SETID") else len(words) != fixed.get(name)


def same_but_for_fields(*starts: bytes) -> Difference:
    def kept(reply: Reply) -> Reply:
        if not isinstance(reply.value, list):
            return reply
        items = list(map(kept, reply.value))
        for index in reversed(range(0, len(items) - 1, 2)):
            if items[index].kind == "$" and (items[index].value or b"").startswith(starts):
                del items[index : index + 2]
        return Reply(reply.kind, items)

    return Difference(
        lambda words, ours, theirs: words[0] == b"XINFO" and kept(ours) == kept(theirs)
    )


EMPTY_READ = "XGROUP CREATE x g 0 MKSTREAM; XREADGROUP GROUP g c STREAMS x >"
SCANS = b"SCAN HSCAN SSCAN ZSCAN"
RULES = {
    "ZADD z 1e23 a; ZSCORE z a": Difference(same_score),
    "EVAL 'redis.call(1)' 0": Difference(same_but_for_wording),
    "MULTI; OBJECT nosuch k; EXEC": Difference(avoids=has_bad_subcommand),
    "SCAN +0": Difference(refuses_odd_cursor),
    "BITFIELD k OVERFLOW SAT SET i8 0 -9223372036854775808 GET i8 0": Difference(
        avoids=lambda words, _: b"SAT" in words and min(map(number, words)) < -(2**62)
    ),
    "BITCOUNT k 0 x y": refuses_sooner(b"BITCOUNT"),
    "ZADD z 1 a{200} 2 b; ZRANGEBYSCORE z 1 9 LIMIT -1 2": Difference(
        avoids=lambda words, _: (
            words[0][:1] == b"Z" and min(values_after(b"LIMIT", words), default=0) < 0
        )
    ),
    "RPUSH l a; WATCH l; LTRIM l 0 -1; MULTI; EXEC": Difference(
        avoids=lambda words, before: words[0] == b"LTRIM" and any(r[0] == b"WATCH" for r in before)
    ),
    "XADD x 1 a 1; XDEL x 1; XINFO STREAM x": same_but_for_fields(
        b"radix-tree", b"idmp", b"pids", b"iids", b"inactive", b"active-time", b"nacked"
    ),
    "XADD x 1 a 1; XGROUP CREATE x g 0; XREADGROUP GROUP g c STREAMS x $": Difference(
        lambda _, *two: any(
            all(is_error(one, text) for one in two) for text in (b"Unbalanced", b"is meaningless")
        )
    ),
    """EVAL "return redis.call('blpop', 'l', 0)" 0""": Difference(
        avoids=lambda words, _: (
            words[0] == b"EVAL" and re.search(rb"'B(L|ZM)POP'", b" ".join(words)) is not None
        )
    ),
    "MULTI; MULTI; EXEC": Difference(
        avoids=lambda words, before: words[0] in (b"MULTI", b"WATCH") and in_multi(before)
    ),
    "ZADD z 0x10 a": has_score(rb"0X| "),
    "SCAN 0 TYPE nosuch": Difference(lambda _, ours, __: is_error(ours, b"unknown type name")),
    "GETEX missing EX 0": refuses_sooner(b"GETEX"),
    "SET k v; BITCOUNT k 1": Difference(
        avoids=lambda words, _: words[0] == b"BITCOUNT" and len(words) == 3
    ),
    "DELIFEQ k v": Difference(avoids=lambda words, _: words[0] == b"DELIFEQ"),
    "ZADD z 1 a; ZSCAN z 0 NOSCORES": uses(SCANS, b"NOSCORES"),
    "READONLY": Difference(lambda _, __, theirs: is_error(theirs, b"cluster support disabled")),
    "AUTH nobody x": Difference(avoids=lambda words, _: b"AUTH" in words and b"NOBODY" in words),
    "SET k v IFEQ old NX": Difference(avoids=has_two_conditions),
    "SET k v IFEQ old": uses(b"SET", b"IFEQ"),
    "HSET h a 1; HSCAN h 0 NOVALUES": uses(SCANS, b"NOVALUES"),
    "ZRANK z a WITHSCORE": Difference(
        avoids=lambda words, _: words[0] in (b"ZRANK", b"ZREVRANK") and len(words) > 3
    ),
    "XADD x 5 a 1; XDEL x 5; XSETID x 1": Difference(avoids=lambda words, _: words[0] == b"XSETID"),
    EMPTY_READ + "; XGROUP CREATECONSUMER x g c": Difference(
        lambda words, ours, _: words[:2] == [b"XGROUP", b"CREATECONSUMER"] and ours.value == b"0"
    ),
    "BITPOS missing 1 x": refuses_sooner(b"BITPOS"),
    "LREM l -9223372036854775808 a": uses(b"LREM LPOS", b"-9223372036854775808"),
    "MULTI; SET k v PXAT 1; DBSIZE; EXEC": Difference(avoids=sets_a_past_deadline),
}
