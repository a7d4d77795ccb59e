"""Estimates, from how long a lock is held, how far more cores would take a load."""

from typing import NamedTuple


class Lock(NamedTuple):
    name: str
    held_ns: float  # For each command.
    copies: int = 1  # A command takes one of them at random.


def speedup(lock: Lock, command_ns: float, cores: int) -> float:
    """Over one thread, if threads queue for this lock and share nothing else.

    It is mean-value analysis: a thread that comes to a lock finds as many others there as there
    would be on average with one thread fewer. Waking a waiter is taken to cost nothing.
    """
    free_ns = max(0, command_ns - lock.held_ns)
    queued = commands_per_ns = 0.0
    for threads in range(1, cores + 1):
        at_lock_ns = lock.held_ns * (1 + queued)
        commands_per_ns = threads / (free_ns + at_lock_ns)
        queued = commands_per_ns * at_lock_ns / lock.copies
    return commands_per_ns * command_ns
