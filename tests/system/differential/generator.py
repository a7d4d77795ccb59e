"""Random steps: requests that are whole or damaged, alone, in transactions and in scripts."""

import re
from collections.abc import Iterator
from random import Random

from differential.grammar import Grammar, Request, Step

# Scripts that run their arguments as a command.
RELAYS = [
    b"return redis.call(unpack(ARGV))",
    b"return redis.pcall(unpack(ARGV))",
    b"redis.setresp(3) return redis.pcall(unpack(ARGV))",
]
MS_PER_UNIT = {b"EX": 1000, b"SETEX": 1000, b"EXPIRE": 1000, b"PX": 1, b"PSETEX": 1, b"PEXPIRE": 1}
HOUR_MS = 3_600_000
# More than any collection or database comes to hold.
ALL = 70_000


def relayed(request: Request) -> Request:
    """The command that does the request's work."""
    return request[3:] if len(request) > 3 and request[1] in RELAYS else request


def number(word: bytes) -> int:
    return int(word) if re.fullmatch(rb"-?\d{1,20}", word) else 0


def values_after(option: bytes, words: Request) -> list[int]:
    return [number(words[i + 1]) for i in range(1, len(words) - 1) if words[i] == option]


def depends_on_time(words: Request) -> bool:
    name = words[0]
    if name == b"XADD":
        return b"*" in words
    if name in (b"SET", b"GETEX"):
        spans = [
            MS_PER_UNIT[unit] * n for unit in (b"EX", b"PX") for n in values_after(unit, words)
        ]
    elif name in MS_PER_UNIT and len(words) > 2:
        spans = [MS_PER_UNIT[name] * number(words[2])]
        # Of two equal spans, the second ends later only if the clock has ticked.
        if spans[0] > 0 and (b"GT" in words or b"LT" in words):
            return True
    else:
        return False
    return any(0 < span < HOUR_MS for span in spans)


def depends_on_chance(words: Request) -> bool:
    name = words[0]
    if name in (b"SPOP", b"SRANDMEMBER", b"HRANDFIELD", b"ZRANDMEMBER"):
        return len(words) == 2 or (len(words) > 2 and 0 != number(words[2]) < ALL)
    if name in (b"SCAN", b"HSCAN", b"SSCAN", b"ZSCAN"):
        cursor = words[1:2] if name == b"SCAN" else words[2:3]
        counts = values_after(b"COUNT", words) or [10]
        return any(map(number, cursor)) or 0 < counts[-1] < ALL
    # Names have an order only where all scores are equal, as they are in `lex`.
    if name.startswith(b"Z") and (b"LEX" in name or b"BYLEX" in words):
        return words[1:2] != [b"lex"]
    return name == b"ZADD" and b"lex" in words and set(words[2::2]) != {b"0"}


def makes_a_huge_string(words: Request) -> bool:
    return words[0] in (b"SETRANGE", b"SETBIT", b"BITFIELD") and any(
        1_000_000 < number(word) < 1 << 32 for word in words
    )


class Generator:
    def __init__(self, grammar: Grammar, seed: str) -> None:
        self._grammar = grammar
        self._random = Random(seed)

    def __iter__(self) -> Iterator[Step]:
        while True:
            kind = self._random.randrange(100)
            if kind < 4:
                yield self._transaction()
            elif kind < 8:
                yield self._draw("<story>")
            else:
                yield [self._request()]

    def _draw(self, text: str) -> Step:
        return self._grammar.draw(text, self._random)

    def _requests(self, most: int) -> Step:
        return [self._request() for _ in range(self._random.randint(0, most))]

    def _transaction(self) -> Step:
        watched = [*self._draw("WATCH <any> <any> <any>"), *self._requests(3)]
        start = watched if self._random.randrange(2) else []
        return [*start, [b"MULTI"], *self._requests(6), *self._draw("<end-of-multi>")]

    def _request(self) -> Request:
        while True:
            [request] = self._draw("<request>")
            while self._random.randrange(5) == 0:
                self._damage(request)
            words = [word.upper() if word != b"lex" else word for word in request[:12]]
            words += request[12:]
            if not (
                depends_on_time(words) or depends_on_chance(words) or makes_a_huge_string(words)
            ):
                break
        if self._random.randrange(8) > 0:
            return request
        # Only Lapse takes PFCOUNT for a read, and it would then save a count that Redis lacks.
        verb = b"EVAL" if self._random.randrange(5) or words[0] == b"PFCOUNT" else b"EVAL_RO"
        return [verb, self._random.choice(RELAYS), b"0", *request]

    def _damage(self, request: Request) -> None:
        index = self._random.randint(1, min(len(request), 8))
        [junk] = self._draw("<junk>")
        match self._random.randrange(7):
            case 0:
                del request[index:]
            case 1:
                del request[index : index + 1]
            case 2:
                request[index:index] = junk
            case 3:
                request += request[index : index + 2]
            case 4:
                request[index - 1] = request[index - 1].swapcase()
            case _:
                request[index : index + 1] = junk
