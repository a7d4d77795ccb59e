"""A link on loopback that a test can break."""

import enum
import functools
import select
import socket
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from harness.ports import reserve_ports

_POLL_S = 0.05


class Link(enum.Enum):
    OPEN = enum.auto()
    # Nothing passes and no one is told. As with TCP, what was sent arrives once it opens.
    SILENT = enum.auto()
    # The same, but only for what the end that dialled sends.
    SILENT_FORWARD = enum.auto()
    # The same, but only for what that end is sent.
    SILENT_BACKWARD = enum.auto()
    # Each connection is closed.
    REFUSING = enum.auto()


CUTS = [link for link in Link if link is not Link.OPEN]


class _Dialler:
    """Tells which process holds the far end of an accepted connection."""

    def __init__(self, accepted: socket.socket) -> None:
        self._ports = [f"{end[1]:04X}" for end in (accepted.getpeername(), accepted.getsockname())]
        self._known: dict[int, bool] = {}

    def is_process(self, pid: int) -> bool:
        if pid not in self._known:
            self._known[pid] = not self._names.isdisjoint(_open_files(pid))
        return self._known[pid]

    @functools.cached_property
    def _names(self) -> set[str]:
        # gRPC dials IPv4 addresses from IPv6 sockets, where there are any.
        tables = [table.read_text() for table in Path("/proc/net").glob("tcp*")]
        rows = (line.split() for table in tables for line in table.splitlines()[1:])
        return {f"socket:[{row[9]}]" for row in rows if [row[1][-4:], row[2][-4:]] == self._ports}


def _open_files(pid: int) -> set[str]:
    names = set()
    with suppress(OSError):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                names.add(str(descriptor.readlink()))
    return names


class Relay:
    """Carries connections from `address` to `port` on 127.0.0.1."""

    def __init__(self, stack: ExitStack, address: tuple[str, int], port: int) -> None:
        self._link = Link.OPEN
        self._links_by_pid: dict[int, Link] = {}
        self._changed = threading.Condition()
        self._closed = False
        self._listeners = stack.enter_context(ExitStack())
        self._acceptors: list[threading.Thread] = []
        self._carriers: list[threading.Thread] = []
        stack.callback(self._close)
        self._add_route(address, port)

    @classmethod
    def to_each(cls, stack: ExitStack, ports: Sequence[int]) -> tuple[Self, list[str]]:
        """A relay with a route to each port, and the URLs of those routes."""
        entries = [reserve_ports(stack) for _ in ports]
        relay = cls(stack, ("127.0.0.1", entries[0]), ports[0])
        for entry, port in zip(entries[1:], ports[1:], strict=True):
            relay._add_route(("127.0.0.1", entry), port)
        return relay, [f"http://127.0.0.1:{entry}" for entry in entries]

    def _add_route(self, address: tuple[str, int], port: int) -> None:
        listener = self._listeners.enter_context(socket.create_server(address))
        self._acceptors.append(threading.Thread(target=self._accept, args=[listener, port]))
        self._acceptors[-1].start()

    def set(self, link: Link, *, pid: int | None = None) -> None:
        """For the connections that one process dials, or else for all."""
        with self._changed:
            if pid is None:
                self._link, self._links_by_pid = link, {}
            else:
                self._links_by_pid[pid] = link
            self._changed.notify_all()

    def _close(self) -> None:
        self._closed = True
        self.set(Link.REFUSING)
        for threads in (self._acceptors, self._carriers):
            for thread in threads:
                thread.join()

    def _accept(self, listener: socket.socket, port: int) -> None:
        while not self._closed:
            if select.select([listener], [], [], _POLL_S)[0]:
                carrier = threading.Thread(target=self._carry, args=[listener.accept()[0], port])
                self._carriers.append(carrier)
                carrier.start()

    def _link_of(self, dialler: _Dialler) -> Link:
        own = (link for pid, link in self._links_by_pid.items() if dialler.is_process(pid))
        return next(own, self._link)

    def _senders(
        self, dialler: _Dialler, near: socket.socket, far: socket.socket
    ) -> list[socket.socket]:
        """Waits until there are ends whose bytes may pass."""
        with self._changed:
            self._changed.wait_for(lambda: self._link_of(dialler) is not Link.SILENT)
            link = self._link_of(dialler)
        if link is Link.REFUSING:
            raise ConnectionRefusedError
        return {Link.SILENT_FORWARD: [far], Link.SILENT_BACKWARD: [near]}.get(link, [near, far])

    def _carry(self, near: socket.socket, port: int) -> None:
        with near, suppress(OSError), socket.create_connection(("127.0.0.1", port)) as far:
            dialler = _Dialler(near)
            other = {near: far, far: near}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            senders = [near, far]
            while True:
                readable = select.select(senders, [], [], _POLL_S)[0]
                senders = self._senders(dialler, near, far)
                for end in (end for end in readable if end in senders):
                    if not (data := end.recv(65536)):
                        return
                    other[end].sendall(data)
