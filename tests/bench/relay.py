"""A link on loopback that can be cut without either end being told."""

import select
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

POLL_S = 0.05


@dataclass
class Relay:
    port: int
    cut: bool = False  # While true, nothing is passed on.


@contextmanager
def relay_to(port: int) -> Iterator[Relay]:
    done = threading.Event()
    other: dict[socket.socket, socket.socket] = {}

    def join(near: socket.socket) -> None:
        far = socket.create_connection(("127.0.0.1", port))
        other.update({near: far, far: near})
        for end in (near, far):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def pass_on(end: socket.socket) -> None:
        with suppress(OSError):
            if data := end.recv(65536):
                other[end].sendall(data)
                return
        for each in (end, other[end]):
            del other[each]
            each.close()

    def carry(listener: socket.socket, relay: Relay) -> None:
        while not done.is_set():
            for end in select.select([] if relay.cut else [listener, *other], [], [], POLL_S)[0]:
                if end is listener:
                    join(listener.accept()[0])
                elif end in other:
                    pass_on(end)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        relay = Relay(listener.getsockname()[1])
        thread = threading.Thread(target=carry, args=(listener, relay))
        thread.start()
        try:
            yield relay
        finally:
            done.set()
            thread.join()
            for end in other:
                end.close()
