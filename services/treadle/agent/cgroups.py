"""Control groups: the limits that hold for the agent, and those that it sets for containers."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from treadle.agent.folder import file_name

ROOT = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


def _own(controller: str) -> Iterator[Path]:
    """The agent's group and those above it. Version 2 is the controller ""."""
    with suppress(OSError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                group = Path(path.lstrip("/"))
                yield from (ROOT / controller / part for part in (group, *group.parents))


def _numbers(path: Path) -> list[int]:
    """None if there is no limit, which the kernel writes as "max" or -1."""
    try:
        words = path.read_text().split()
    except OSError:
        return []
    return [int(word) for word in words] if all(word.isdecimal() for word in words) else []


def memory_limit() -> int | None:
    files = [group / "memory.max" for group in _own("")] + [group / "memory.limit_in_bytes" for group in _own("memory")]
    return min((limit for file in files for limit in _numbers(file)), default=None)


def cpu_limit() -> float | None:
    shares = [_numbers(group / "cpu.max") for group in _own("")]
    shares += [_numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us") for group in _own("cpu")]
    return min((share[0] / share[1] for share in shares if len(share) == 2), default=None)


def delegated() -> Path | None:
    """The group above the agent's own, if systemd has marked it as ours. Being able to write to it is not enough."""
    for group in list(_own(""))[1:2]:
        for mark in ("user.delegate", "trusted.delegate"):
            with suppress(OSError):
                if os.getxattr(group, mark) == b"1":
                    return group
    return None


def enable_memory(parent: Path) -> None:
    """Raises `OSError` unless this is a version 2 group, with no process of its own, whose children can be limited."""
    if "memory" not in (parent / "cgroup.controllers").read_text().split():
        raise OSError(0, "it has no memory controller")
    (parent / "cgroup.subtree_control").write_text("+memory")


class Cgroup:
    """One container's group. Over its limit, the kernel kills all of it."""

    def __init__(self, parent: str, container: str, memory: int) -> None:
        self._path = Path(parent, f"container-{os.getpid()}-{file_name(container)}")
        self._path.mkdir(exist_ok=True)
        (self._path / "memory.max").write_text(str(memory))
        (self._path / "memory.oom.group").write_text("1")
        with suppress(OSError):  # Absent without swap.
            (self._path / "memory.swap.max").write_text("0")

    def join(self) -> None:
        """Move the calling process in."""
        (self._path / "cgroup.procs").write_text("0")

    def ran_out(self) -> bool:
        with suppress(OSError):
            events = dict(line.split() for line in (self._path / "memory.events").read_text().splitlines())
            return events.get("oom_kill", "0") != "0"
        return False

    def remove(self) -> None:
        with suppress(OSError):
            self._path.rmdir()
