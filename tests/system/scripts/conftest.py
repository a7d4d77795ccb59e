import pytest
import redis

from harness import raw
from harness.peers import start_peer


class Wire:
    """Gives each reply as its bytes, so that no client's conversions hide a difference."""

    def __init__(self, stack, port):
        self._stack, self._port = stack, port
        self._socket = stack.enter_context(raw.connect(port))
        self._replies = stack.enter_context(self._socket.makefile("rb"))

    def __call__(self, *words):
        self._socket.sendall(
            raw.encode(*(word if isinstance(word, bytes) else str(word).encode() for word in words))
        )
        return self._read()

    def eval(self, script, *values):
        return self("EVAL", script, 0, *values)

    def client(self):
        return self._stack.enter_context(redis.Redis("127.0.0.1", self._port, protocol=2))

    def _read(self):
        line = self._replies.readline()
        assert line.endswith(b"\r\n"), "the connection was closed"
        if line[:1] in b"$=" and int(line[1:]) >= 0:
            return line + self._replies.read(int(line[1:]) + 2)
        if line[:1] in b"*~%":
            items = int(line[1:]) * (2 if line[:1] == b"%" else 1)
            return line + b"".join([self._read() for _ in range(items)])
        return line


@pytest.fixture
def connect(stack):
    return lambda node: Wire(stack, node.port)


@pytest.fixture
def lapse(connect, primary):
    return connect(primary)


@pytest.fixture
def real_redis(stack, tmp_path):
    return Wire(stack, start_peer(stack, tmp_path))
