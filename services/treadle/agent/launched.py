"""One container's processes, from launch to exit code."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from typing import Final

import psutil

from treadle.agent import trees
from treadle.agent.cgroups import Cgroup
from treadle.agent.folder import FORMAT, Folder, Receipt
from treadle.agent.protocol import SUBMIT_DIR, Setup, Start
from treadle.agent.spool import Spool
from treadle.core.values.quantities import size_in_words

NOT_FOUND: Final = 127
CANNOT_RUN: Final = 126
KILLED: Final = 128 + signal.SIGKILL


class Launched:
    """A failure to launch is an ending like any other: an exit code, and a line on standard error."""

    def __init__(self, start: Start, setup: Setup, folder: Folder) -> None:
        self.container = start.container
        self.mark = folder.receipt(start.container)
        self.pid: int | None = None
        self.pipes: dict[int, Spool] = {}
        self.exit_code: int | None = None
        """The leader's. Others of the tree may still run."""
        self.kill_at: float | None = None
        self.warned = False
        self.lost = False
        self.began = self._measured = time.monotonic()
        self._cpu_seconds = 0.0
        self._folder, self._memory = folder, start.memory
        self._cgroup: Cgroup | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._out_of_memory = False
        log = folder.log(start.container)
        self._stdout, self._stderr = (Spool(log, stream, setup.log_limit_bytes) for stream in ("stdout", "stderr"))
        cwd = os.path.join(setup.cwd, start.cwd) if start.cwd else setup.cwd
        if start.env.get(SUBMIT_DIR) == cwd and not os.path.isdir(cwd):
            self._say(f"this node has no folder {cwd!r}, so the command runs in {str(folder.work)!r}")
            cwd = str(folder.work)
        try:
            self._launch(start, setup, cwd)
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            self.exit_code, fault = _explain(error, start.command[0], cwd)
            self._say(fault)

    def _launch(self, start: Start, setup: Setup, cwd: str) -> None:
        self._folder.add_to_receipt(self.container, Receipt(FORMAT))
        if setup.cgroup and start.memory:
            with suppress(OSError):  # Then its usage is watched instead.
                self._cgroup = Cgroup(setup.cgroup, self.container, start.memory)
        ends: list[int] = []
        try:
            for spool in (self._stdout, self._stderr):
                ours, theirs = os.pipe()
                os.set_blocking(ours, False)
                self.pipes[ours] = spool
                ends.append(theirs)
            self._process = subprocess.Popen(
                start.command,
                cwd=cwd,
                env={**setup.env, "PWD": cwd, **start.env, trees.MARK: self.mark},
                stdin=subprocess.DEVNULL,
                stdout=ends[0],
                stderr=ends[1],
                start_new_session=True,
                preexec_fn=self._cgroup.join if self._cgroup else None,
            )
        finally:
            for end in ends:
                os.close(end)
        self.pid = self._process.pid
        with suppress(OSError):
            self._folder.add_to_receipt(self.container, Receipt(FORMAT, self.pid))

    def reaped(self, status: int) -> None:
        code = os.waitstatus_to_exitcode(status)
        self.exit_code = code if code >= 0 else 128 - code
        if self._process:
            self._process.returncode = code  # Or it would wait for a pid that may be another's by then.

    def stop(self, grace: float) -> None:
        deadline = time.monotonic() + grace
        self.kill_at = deadline if self.kill_at is None else min(self.kill_at, deadline)

    def press(self, tree: list[psutil.Process]) -> None:
        """Carry on with the stop."""
        assert self.kill_at is not None
        group = self.pid if self.exit_code is None else None  # Once reaped, the pid may be reused.
        if time.monotonic() >= self.kill_at:
            trees.signal_all(group, tree, signal.SIGKILL)
        elif not self.warned:
            trees.signal_all(group, tree, signal.SIGTERM)
            trees.signal_all(group, tree, signal.SIGCONT)
        self.warned = True

    def watch(self, tree: list[psutil.Process]) -> dict[str, int | float | str]:
        """Its usage since the last call. With no cgroup to do so, this also enforces its memory."""
        seconds, memory = trees.measure(tree)
        now = time.monotonic()
        cores = max(0.0, seconds - self._cpu_seconds) / max(now - self._measured, 0.1)
        self._cpu_seconds, self._measured = seconds, now
        if self._memory and memory > self._memory:
            memory = trees.unshared_memory(tree)
            if memory > self._memory and not self._cgroup:
                self._out_of_memory = True
                self.stop(0)
        return {"cpu": round(cores, 3), "memory": memory}

    def finish(self) -> int | None:
        """Call when no process is left. Returns the exit code, which is on disk by then."""
        if self._cgroup:
            self._out_of_memory = self._cgroup.ran_out()
            self._cgroup.remove()
        if self._out_of_memory:
            self.exit_code = KILLED
            self._say(f"killed for using more than its {size_in_words(self._memory or 0)} of memory; ask for more")
        exit_code = None if self.lost else self.exit_code
        with suppress(OSError):
            self._folder.add_to_receipt(self.container, Receipt(FORMAT, exit_code=exit_code))
        return exit_code

    def _say(self, words: str) -> None:
        self._stderr.write(f"treadle: {words}\n".encode(errors="replace"))


def _explain(error: Exception, program: str, cwd: str) -> tuple[int, str]:
    if not isinstance(error, OSError):
        return CANNOT_RUN, f"cannot run {program!r}: {error}"
    if error.filename == cwd and program != cwd:
        return CANNOT_RUN, f"cannot enter the folder {cwd!r} on this node: {error.strerror}; set another `cwd`"
    if isinstance(error, FileNotFoundError) and error.filename == program:
        hint = "; no shell reads a command, so try `sh -c '…'`" if " " in program else ""
        return NOT_FOUND, f"cannot run {program!r}: this node has no such program, or not its interpreter{hint}"
    return CANNOT_RUN, f"cannot run {program!r}: {error.strerror}"
