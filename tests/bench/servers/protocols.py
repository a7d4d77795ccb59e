"""The same few operations in RESP and in Memcached's text protocol."""

import abc
from collections.abc import Sequence
from typing import NamedTuple

from bench.servers.connection import Connection, Exchange
from bench.servers.errors import BenchError, expect


class Counts(NamedTuple):
    """What a server says of itself."""

    keys: int
    hits: int
    sets: int
    evicted: int


class Protocol(abc.ABC):
    @abc.abstractmethod
    def set(self, key: bytes, value: bytes, ttl_s: int | None) -> Exchange: ...

    @abc.abstractmethod
    def hit(self, key: bytes, value: bytes) -> Exchange:
        """A read that must find `value`."""

    @abc.abstractmethod
    def hits(self, pairs: Sequence[tuple[bytes, bytes]]) -> Exchange:
        """One read of several keys, which must find their values."""

    @abc.abstractmethod
    def get(self, connection: Connection, key: bytes) -> bytes | None:
        """A read that may miss."""

    @abc.abstractmethod
    def ttl_s(self, connection: Connection, key: bytes) -> int:
        """Negative for a key with no deadline."""

    @abc.abstractmethod
    def is_ready(self, connection: Connection) -> bool: ...

    @abc.abstractmethod
    def counts(self, connection: Connection) -> Counts: ...


class Resp(Protocol):
    OK = b"+OK\r\n"

    @staticmethod
    def encode(*words: bytes | str | int) -> bytes:
        parts = [word if isinstance(word, bytes) else str(word).encode() for word in words]
        return b"*%d\r\n" % len(parts) + b"".join(b"$%d\r\n%b\r\n" % (len(p), p) for p in parts)

    @staticmethod
    def bulk(value: bytes) -> bytes:
        return b"$%d\r\n%b\r\n" % (len(value), value)

    @staticmethod
    def read(connection: Connection) -> bytes | int | None:
        """The next reply, which must be neither an error nor an array."""
        line = connection.read_line()
        match line[:1], line[1:]:
            case b"+", text:
                return text
            case b":", number:
                return int(number)
            case b"$", b"-1":
                return None
            case b"$", size:
                return connection.read(int(size) + 2)[:-2]
        raise BenchError(f"it answered {line!r}")

    def call(self, connection: Connection, *words: bytes | str | int) -> bytes | int | None:
        connection.send(self.encode(*words))
        return self.read(connection)

    def read_integer(self, connection: Connection) -> int:
        reply = self.read(connection)
        if not isinstance(reply, int):
            raise BenchError(f"it answered {reply!r}, not an integer")
        return reply

    def read_info(self, connection: Connection) -> dict[str, str]:
        reply = self.read(connection)
        lines = reply.decode().splitlines() if isinstance(reply, bytes) else []
        return dict(line.split(":", 1) for line in lines if ":" in line)

    def info(self, connection: Connection, section: str) -> dict[str, str]:
        connection.send(self.encode("INFO", section))
        return self.read_info(connection)

    def statistic(self, connection: Connection, name: str, section: str = "stats") -> int:
        info = self.info(connection, section)
        if name not in info:
            raise BenchError(f"INFO {section} has no {name}")
        return int(info[name])

    def configure(self, connection: Connection, option: str, value: str | int) -> None:
        connection.perform(Exchange(self.encode("CONFIG", "SET", option, value), self.OK))

    # The requests of the load are spelt out, since encode() is too slow for millions.
    def set(self, key: bytes, value: bytes, ttl_s: int | None) -> Exchange:
        if ttl_s is not None:
            return self.set_expiring(key, value, b"EX", b"%d" % ttl_s)
        layout = b"*3\r\n$3\r\nSET\r\n$%d\r\n%b\r\n$%d\r\n%b\r\n"
        return Exchange(layout % (len(key), key, len(value), value), self.OK)

    def set_expiring(self, key: bytes, value: bytes, option: bytes, time: bytes) -> Exchange:
        layout = b"*5\r\n$3\r\nSET\r\n$%d\r\n%b\r\n$%d\r\n%b\r\n$%d\r\n%b\r\n$%d\r\n%b\r\n"
        fields = (len(key), key, len(value), value, len(option), option, len(time), time)
        return Exchange(layout % fields, self.OK)

    def hit(self, key: bytes, value: bytes) -> Exchange:
        request = b"*2\r\n$3\r\nGET\r\n$%d\r\n%b\r\n" % (len(key), key)
        return Exchange(request, self.bulk(value))

    def hits(self, pairs: Sequence[tuple[bytes, bytes]]) -> Exchange:
        keys, values = zip(*pairs, strict=True)
        return Exchange(self.encode("MGET", *keys), self.encode(*values))

    def get(self, connection: Connection, key: bytes) -> bytes | None:
        reply = self.call(connection, "GET", key)
        if isinstance(reply, int):
            raise BenchError(f"it answered GET with the integer {reply}")
        return reply

    def ttl_s(self, connection: Connection, key: bytes) -> int:
        connection.send(self.encode("TTL", key))
        return self.read_integer(connection)

    def is_ready(self, connection: Connection) -> bool:
        connection.send(self.encode("PING"))
        line = connection.read_line()
        if line.startswith(b"-LOADING"):
            return False
        expect("the answer to PING", line, b"+PONG")
        return True

    def counts(self, connection: Connection) -> Counts:
        set_stats = self.info(connection, "commandstats").get("cmdstat_set", "calls=0")
        connection.send(self.encode("DBSIZE"))
        return Counts(
            keys=self.read_integer(connection),
            hits=self.statistic(connection, "keyspace_hits"),
            sets=int(set_stats.partition(",")[0].removeprefix("calls=")),
            evicted=self.statistic(connection, "evicted_keys"),
        )


class MemcachedText(Protocol):
    def set(self, key: bytes, value: bytes, ttl_s: int | None) -> Exchange:
        request = b"set %b 0 %d %d\r\n%b\r\n" % (key, ttl_s or 0, len(value), value)
        return Exchange(request, b"STORED\r\n")

    def hit(self, key: bytes, value: bytes) -> Exchange:
        # Memcached sends each reply to the classic `get` on its own, at several times the cost.
        return Exchange(b"mg %b v\r\n" % key, b"VA %d\r\n%b\r\n" % (len(value), value))

    def hits(self, pairs: Sequence[tuple[bytes, bytes]]) -> Exchange:
        request = b"get %b\r\n" % b" ".join(key for key, _ in pairs)
        found = (b"VALUE %b 0 %d\r\n%b\r\n" % (key, len(value), value) for key, value in pairs)
        return Exchange(request, b"".join(found) + b"END\r\n")

    def get(self, connection: Connection, key: bytes) -> bytes | None:
        connection.send(b"mg %b v\r\n" % key)
        line = connection.read_line()
        if line == b"EN":
            return None
        if not line.startswith(b"VA "):
            raise BenchError(f"it answered {line!r}")
        return connection.read(int(line[3:]) + 2)[:-2]

    def ttl_s(self, connection: Connection, key: bytes) -> int:
        connection.perform(Exchange(b"mg %b t\r\n" % key, b"HD t"))
        return int(connection.read_line())

    def is_ready(self, connection: Connection) -> bool:
        connection.send(b"version\r\n")
        return connection.read_line().startswith(b"VERSION")

    def counts(self, connection: Connection) -> Counts:
        connection.send(b"stats\r\n")
        stats = {line.split()[1]: line.split()[-1] for line in iter(connection.read_line, b"END")}
        return Counts(
            keys=int(stats[b"curr_items"]),
            hits=int(stats[b"get_hits"]),
            sets=int(stats[b"cmd_set"]),
            evicted=int(stats[b"evictions"]),
        )


RESP = Resp()
MEMCACHED_TEXT = MemcachedText()
