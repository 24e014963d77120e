"""Which processes belong to which container, including those that have left its group or session.

On Linux the keeper is a subreaper: a process whose parent ends becomes the keeper's child, so none is out of sight.
"""

import ctypes
import os
import signal
import sys
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Final

import psutil

MARK: Final = "TREADLE_RECEIPT"
"""A variable that names the container, uniquely on this machine. Daemons inherit it."""

GONE: Final = (psutil.Error, OSError)
_SET_CHILD_SUBREAPER: Final = 36


def adopt_orphans() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def may_have_orphans(leaders: Collection[int]) -> bool:
    """A quick test that spares most endings a look at the whole process table."""
    try:
        with open(f"/proc/self/task/{os.getpid()}/children", "rb") as file:
            return any(int(pid) not in leaders for pid in file.read().split())
    except OSError:
        return True


class Census:
    """Sorts the keeper's descendants by container."""

    def __init__(self) -> None:
        self._owners: dict[psutil.Process, str | None] = {}

    def take(self, sessions: Mapping[int, str], marks: Mapping[str, str]) -> dict[str | None, list[psutil.Process]]:
        """Under None are those that have left their session, their parent and their environment behind, unseen."""
        owners: dict[psutil.Process, str | None] = {}
        by_pid: dict[int, str | None] = {}
        trees: dict[str | None, list[psutil.Process]] = {}
        for process in psutil.Process().children(recursive=True):  # Parents come before their children.
            with suppress(*GONE):
                owner = self._owners.get(process) or by_pid.get(process.ppid()) or sessions.get(os.getsid(process.pid))
                owners[process] = by_pid[process.pid] = owner = owner or marks.get(_mark(process))
                trees.setdefault(owner, []).append(process)
        self._owners = owners
        return trees


def _mark(process: psutil.Process) -> str:
    with suppress(*GONE):
        return process.environ().get(MARK, "")
    return ""


def signal_all(leader: int | None, processes: Iterable[psutil.Process], number: signal.Signals) -> None:
    """Each process gets it once. Signalling the group also reaches what was forked after the census."""
    for process in processes:
        with suppress(*GONE):
            if os.getpgid(process.pid) != leader:
                process.send_signal(number)
    if leader is not None:
        with suppress(*GONE):
            os.killpg(leader, number)


def kill_survivors(launched: Mapping[str, tuple[int | None, float]]) -> None:
    """End what a dead keeper left running. Each mark comes with its leader's pid and the time of its launch."""
    leaders = set()
    for pid, time in launched.values():
        with suppress(*GONE):
            # A pid alone could be a stranger's by now.
            if pid is not None and abs(psutil.Process(pid).create_time() - time) < 2:
                leaders.add(pid)
    survivors = []
    for process in psutil.process_iter():
        with suppress(*GONE):
            if process.pid != os.getpid() and (os.getsid(process.pid) in leaders or _mark(process) in launched):
                survivors += [process, *process.children(recursive=True)]
    signal_all(None, survivors, signal.SIGKILL)


def measure(processes: Iterable[psutil.Process]) -> tuple[float, int]:
    """Seconds of CPU so far, and resident bytes."""
    seconds, resident = 0.0, 0
    for process in processes:
        with suppress(*GONE), process.oneshot():
            seconds += sum(process.cpu_times()[:4])
            resident += process.memory_info().rss
    return seconds, resident


def unshared_memory(processes: Iterable[psutil.Process]) -> int:
    """Slower than `measure`, but pages that forked workers share count once, and mapped files not at all."""
    total = 0
    for process in processes:
        with suppress(*GONE):
            total += _proportional(process)
    return total


def _proportional(process: psutil.Process) -> int:
    # The kernel drops a mapped file's pages at need, so a cgroup would not kill for them. psutil has no such figure.
    with suppress(OSError), open(f"/proc/{process.pid}/smaps_rollup") as file:
        if parts := [int(line.split()[1]) for line in file if line.startswith(("Pss_Anon:", "Pss_Shmem:"))]:
            return 1024 * sum(parts)
    return int(process.memory_info().rss)
