"""Decides whether two servers have given the same replies, and hold the same data."""

import socket
import time
from itertools import zip_longest

from differential.differences import Difference
from differential.generator import relayed
from differential.grammar import Request, Step
from differential.wire import AGGREGATES, Reply, ask, exchange, parse

UNORDERED = {
    *b"KEYS SCAN CONFIG HGETALL HKEYS HVALS HSCAN HRANDFIELD SMEMBERS SSCAN SPOP".split(),
    *b"SRANDMEMBER SUNION SINTER SDIFF ZSCAN ZRANDMEMBER".split(),
}
MS_PER_UNIT = {b"TTL": 1000, b"EXPIRETIME": 1000, b"PTTL": 1, b"PEXPIRETIME": 1}
# The first second of 2100. Such a deadline was given as a Unix time, and owes nothing to a clock.
ABSOLUTE_MS = range(4_102_444_800_000, 4_102_444_801_001)
CLOCK_TICK_MS = 10
READERS = {
    b"string": b"GET",
    b"hash": b"HGETALL",
    b"set": b"SMEMBERS",
    b"list": b"LRANGE 0 -1",
    b"zset": b"ZRANGE 0 -1 WITHSCORES",
    b"stream": b"XRANGE - +",
}
DATABASES = 16
QUEUED = Reply("+", b"QUEUED")


class MismatchError(AssertionError):
    pass


def in_order(words: Request, reply: Reply) -> Reply:
    """Sorts a list whose order no server promises."""
    name, items, options = words[0], reply.value, set(words[3:])
    # A map that has been through a Lua table has lost its order.
    is_map = name == b"XREAD" and reply.kind == "%"
    if not (name in UNORDERED or is_map) or not isinstance(items, list) or not items:
        return reply
    if name.endswith(b"SCAN") and items[-1].kind == "*":
        return Reply(reply.kind, [items[0], in_order(words, items[1])])
    paired = is_map or name in (b"HGETALL", b"CONFIG", b"HSCAN", b"ZSCAN")
    paired ^= bool(options & {b"WITHVALUES", b"WITHSCORES", b"NOVALUES", b"NOSCORES"})
    if not paired or items[0].kind == "*" or len(items) % 2:
        return Reply(reply.kind, sorted(items))
    pairs = sorted(zip(items[::2], items[1::2], strict=True))
    return Reply(reply.kind, [item for pair in pairs for item in pair])


def without_times(words: Request, reply: Reply) -> Reply:
    """Each server read its own clock for the time of a delivery."""
    if words[0] not in (b"XPENDING", b"XINFO") or not isinstance(reply.value, list):
        return reply
    items = [without_times(words, item) for item in reply.value]
    if len(items) > 2 and items[0].kind == "$" and items[-1].kind == items[-2].kind == ":":
        del items[-2]  # It is a pending entry.
    for index, item in enumerate(items[:-1]):
        if item.value in (b"idle", b"inactive", b"seen-time", b"active-time"):
            items[index + 1] = item
    return Reply(reply.kind, items)


def shown(request: Request) -> str:
    return " ".join(repr(word[:60])[2:-1] or "''" for word in request[:16])


class Comparison:
    def __init__(self, ours: socket.socket, theirs: socket.socket, allowed: list[Difference]):
        self._ours, self._theirs = ours, theirs
        self._allowed = allowed
        self._longest_run_ms = 0.0
        self.commands_sent = 0

    def run(self, steps: list[Step]) -> None:
        steps = [self._without_avoided(step) for step in steps]
        self.commands_sent += sum(map(len, steps))
        self._compare(steps)

    def check_data(self) -> int:
        """Compares every key's type, value and deadline, and returns how many keys there are."""
        self._compare(steps := reading_all(self._theirs))
        return len(steps) - DATABASES

    def _compare(self, steps: list[Step]) -> None:
        started = time.time()
        ours, theirs = exchange(steps, self._ours, self._theirs)
        self._longest_run_ms = max(self._longest_run_ms, 1000 * (time.time() - started))
        for step, our_bytes, their_bytes in zip(steps, ours, theirs, strict=True):
            if our_bytes != their_bytes:
                self._check_step(step, parse(our_bytes), parse(their_bytes))

    def _without_avoided(self, step: Step) -> Step:
        kept: Step = []
        for request in step:
            words = [word.upper() for word in relayed(request)[:20]]
            if not any(each.avoids(words, kept) for each in self._allowed if each.avoids):
                kept.append(request)
        return kept

    def _check_step(self, step: Step, ours: list[Reply], theirs: list[Reply]) -> None:
        if len(ours) != len(step) or len(theirs) != len(step):
            # A subscriber's replies do not pair off with its requests.
            for two in zip_longest(ours, theirs, fillvalue=Reply("", b"no reply")):
                self._check(step, step[0], *two)
            return
        queued: Step = []
        for request, our, their in zip(step, ours, theirs, strict=True):
            ran = all(r.kind == "*" and len(r.value or []) == len(queued) for r in (our, their))
            if request == [b"EXEC"] and queued and ran:
                for inner in zip(queued, our.value, their.value, strict=True):
                    self._check(step, *inner)
            else:
                self._check(step, request, our, their)
            if their == QUEUED:
                queued.append(request)
            elif request[0] in (b"EXEC", b"DISCARD", b"RESET"):
                queued = []

    def _check(self, step: Step, request: Request, ours: Reply, theirs: Reply) -> None:
        if ours == theirs:
            return
        words = [word.upper() for word in relayed(request)[:20]]
        ours, theirs = (in_order(words, without_times(words, one)) for one in (ours, theirs))
        if not self._alike(words, ours, theirs):
            raise MismatchError(
                f"{shown(request)}\n  Lapse: {str(ours)[:400]}\n  other: {str(theirs)[:400]}\n"
                f"  in: {'; '.join(map(shown, step))}"
            )

    def _alike(self, words: Request, ours: Reply, theirs: Reply) -> bool:
        if ours == theirs or self._same_time(words[0], ours, theirs):
            return True
        if any(each.excuses(words, ours, theirs) for each in self._allowed if each.excuses):
            return True
        return (
            ours.kind == theirs.kind
            and ours.kind in AGGREGATES
            and len(ours.value or []) == len(theirs.value or []) > 0
            and all(self._alike(words, *two) for two in zip(ours.value, theirs.value, strict=True))
        )

    def _same_time(self, name: bytes, ours: Reply, theirs: Reply) -> bool:
        """Each server read the clock for itself: once to set the deadline, and once for a TTL."""
        if name not in MS_PER_UNIT or not ours.kind == theirs.kind == ":":
            return False
        unit = MS_PER_UNIT[name]
        our_ms, their_ms = int(ours.value) * unit, int(theirs.value) * unit
        if min(our_ms, their_ms) < 0 or (their_ms in ABSOLUTE_MS and not name.endswith(b"TTL")):
            return False
        return abs(our_ms - their_ms) <= 2 * (self._longest_run_ms + CLOCK_TICK_MS) + unit


def reading_all(connection: socket.socket) -> list[Step]:
    """Steps that list each database, and read each key that this server has. They end in 0."""
    listings = [[[b"SELECT", b"%d" % n], [b"KEYS", b"*"]] for n in reversed(range(DATABASES))]
    steps = []
    for listing, data in zip(listings, exchange(listings, connection)[0], strict=True):
        steps.append(listing)
        if keys := sorted(key.value for key in parse(data)[1].value):
            _, *kinds = ask(connection, [listing[0], *([b"TYPE", key] for key in keys)])
            for key, kind in zip(keys, kinds, strict=True):
                verb, *options = READERS[kind.value].split()
                steps.append([[verb, key, *options], [b"PEXPIRETIME", key]])
    return steps


def contents(connection: socket.socket) -> list[tuple[Request, Reply]]:
    """All of a server's data, with exact deadlines."""
    requests = [request for step in reading_all(connection) for request in step]
    replies = ask(connection, requests)
    return [(each, in_order(each, reply)) for each, reply in zip(requests, replies, strict=True)]
