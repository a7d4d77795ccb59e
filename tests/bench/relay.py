"""A link on loopback that can be cut without either end being told."""

import select
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

POLL_S = 0.05


@dataclass
class Relay:
    port: int
    cut: bool = False  # While true, nothing is passed on.


@contextmanager
def relay_to(port: int) -> Iterator[Relay]:
    """It carries one connection."""
    done = threading.Event()

    def carry(listener: socket.socket, relay: Relay) -> None:
        with ExitStack() as stack, suppress(OSError):
            while not select.select([listener], [], [], POLL_S)[0]:
                if done.is_set():
                    return
            near = stack.enter_context(listener.accept()[0])
            far = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            other = {near: far, far: near}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while not done.is_set():
                for end in select.select([] if relay.cut else [near, far], [], [], POLL_S)[0]:
                    if not (data := end.recv(65536)):
                        return
                    other[end].sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        relay = Relay(listener.getsockname()[1])
        thread = threading.Thread(target=carry, args=(listener, relay))
        thread.start()
        try:
            yield relay
        finally:
            done.set()
            thread.join()
