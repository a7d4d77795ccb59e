"""What the kernel knows of a process: its CPU time and its resident memory."""

import ctypes
import time
from pathlib import Path

from bench.servers.errors import BenchError


class Meter:
    def __init__(self, pid: int) -> None:
        self._status = Path(f"/proc/{pid}/status")
        self._clear_refs = Path(f"/proc/{pid}/clear_refs")
        # This clock sums every thread to the nanosecond; /proc counts in ticks of 10 ms.
        clock = ctypes.c_int()
        if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) != 0:
            raise BenchError(f"process {pid} has no CPU clock")
        self._clock = clock.value

    def cpu_s(self) -> float:
        """User and system time of all threads."""
        return time.clock_gettime(self._clock)

    def resident_bytes(self) -> int:
        return self._bytes("VmRSS") + self._bytes("VmSwap")

    def peak_resident_bytes(self) -> int:
        return self._bytes("VmHWM") + self._bytes("VmSwap")

    def reset_peak(self) -> int:
        """Lowers the kernel's high-water mark to what is resident now, and returns that."""
        self._clear_refs.write_text("5")
        return self.resident_bytes()

    def settle(self) -> None:
        """Waits, for 2 s at most, until the process has done any work that it put off."""
        interval_s = 0.02
        for _ in range(100):
            before_s = self.cpu_s()
            time.sleep(interval_s)
            if self.cpu_s() - before_s < 0.1 * interval_s:
                return

    def _bytes(self, field: str) -> int:
        for line in self._status.read_text().splitlines():
            if line.startswith(f"{field}:"):
                return int(line.split()[1]) * 1024
        raise BenchError(f"{self._status} has no {field}; the server has died")
