"""Loopback ports that no other test takes, in this process or another."""

import random
import socket
from contextlib import ExitStack, suppress


def reserve_ports(stack: ExitStack) -> int:
    """A port, with those 1000 and 2000 above it. They are held until `stack` closes."""
    for _ in range(200):
        port = random.SystemRandom().randrange(12_000, 29_000)
        with suppress(OSError), ExitStack() as locks:
            for each in (port, port + 1000, port + 2000):
                # The same lock as in client/lab/os/port_reservation.cc.
                name = f"\0lapse-port-{each}".ljust(108, "\0")
                locks.enter_context(socket.socket(socket.AF_UNIX)).bind(name)
                with socket.socket() as probe:
                    probe.bind(("127.0.0.1", each))
            stack.enter_context(locks.pop_all())
            return port
    raise OSError("found no free ports on 127.0.0.1")
