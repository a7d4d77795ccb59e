"""A link on loopback that a test can break."""

import enum
import select
import socket
import threading
from contextlib import ExitStack, suppress

_POLL_S = 0.05


class Link(enum.Enum):
    OPEN = enum.auto()
    # Nothing passes and no one is told. As with TCP, what was sent arrives once it opens.
    SILENT = enum.auto()
    # Each connection is closed.
    REFUSING = enum.auto()


class Relay:
    """Carries connections from `address` to `port` on 127.0.0.1."""

    def __init__(self, stack: ExitStack, address: tuple[str, int], port: int) -> None:
        self._listener = stack.enter_context(socket.create_server(address))
        self._port = port
        self._link = Link.OPEN
        self._changed = threading.Condition()
        self._closed = False
        self._carriers: list[threading.Thread] = []
        self._acceptor = threading.Thread(target=self._accept)
        self._acceptor.start()
        stack.callback(self._close)

    def set(self, link: Link) -> None:
        with self._changed:
            self._link = link
            self._changed.notify_all()

    def _close(self) -> None:
        self._closed = True
        self.set(Link.REFUSING)
        self._acceptor.join()
        for carrier in self._carriers:
            carrier.join()

    def _accept(self) -> None:
        while not self._closed:
            if select.select([self._listener], [], [], _POLL_S)[0]:
                carrier = threading.Thread(target=self._carry, args=[self._listener.accept()[0]])
                self._carriers.append(carrier)
                carrier.start()

    def _may_pass(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._link is not Link.SILENT)
            return self._link is Link.OPEN

    def _carry(self, near: socket.socket) -> None:
        with near, suppress(OSError), socket.create_connection(("127.0.0.1", self._port)) as far:
            other = {near: far, far: near}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                readable = select.select([near, far], [], [], _POLL_S)[0]
                if not self._may_pass():
                    return
                for end in readable:
                    if not (data := end.recv(65536)):
                        return
                    other[end].sendall(data)
