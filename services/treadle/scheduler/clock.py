"""The cluster's time. It starts from the wall clock and then runs by itself, so that a step times nothing out."""

import time
from typing import Final

# Linux leaves a suspend out of CLOCK_MONOTONIC, which would put a laptop's scheduler hours behind every morning.
_STEADY: Final[int] = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


class Clock:
    """One for a process's whole life: a standby does not look at the wall clock again when it takes over."""

    def __init__(self) -> None:
        self._zero_ms = round((self.wall() - self.steady()) * 1000)

    def wall(self) -> float:
        return time.time()

    def steady(self) -> float:
        return time.clock_gettime(_STEADY)

    def busy(self) -> float:
        """This thread's CPU time."""
        return time.thread_time()

    def now_ms(self) -> int:
        return self._zero_ms + int(self.steady() * 1000)

    def not_before(self, time_ms: int) -> None:
        self._zero_ms += max(0, time_ms - self.now_ms())
