"""The parent of a node's containers: a small process that outlives the agent.

It launches each container once, spools what it prints, ends its whole tree and writes down its exit code. It knows
nothing of the bus, and exits when it has neither an agent nor a container.
"""

import os
import resource
import selectors
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Final
from urllib.parse import unquote

import msgspec
import psutil

from treadle.agent import protocol, trees
from treadle.agent.folder import FORMAT, Folder, Receipt
from treadle.agent.launched import Launched
from treadle.agent.protocol import Ended, Holding, Lines, News, Order, Printed, Quit, Setup, Start, Stop, Usage

WATCH_SECONDS: Final = 1.0
LEFTOVER_GRACE_SECONDS: Final = 3.0
"""For what a command leaves behind when it exits, and for everything when the keeper must quit."""
_STOPPING_TICK_SECONDS: Final = 0.2
_ORDERS: Final[msgspec.json.Decoder[Order]] = msgspec.json.Decoder(Order)


class Keeper:
    def __init__(self, folder: Folder, listener: socket.socket) -> None:
        self._folder, self._listener = folder, listener
        self._selector = selectors.DefaultSelector()
        self._agent: socket.socket | None = None
        self._setup: Setup | None = None
        self._launched: dict[str, Launched] = {}
        self._leaders: dict[int, Launched] = {}
        self._ending: set[Launched] = set()
        self._census = trees.Census()
        self._strays: dict[psutil.Process, float] = {}
        self._news: list[News] = []
        self._printed: set[str] = set()
        self._unsent = b""
        self._stirred = False
        self._watch_at = self._press_at = 0.0
        self._signals, self._signalled = socket.socketpair()

    def run(self) -> None:
        self._signalled.setblocking(False)
        signal.set_wakeup_fd(self._signalled.fileno(), warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
            signal.signal(number, lambda *_: None)  # Unlike an ignored signal, a handled one is reset in children.
        self._on_readable(self._signals, self._take_signals)
        self._on_readable(self._listener, self._accept)
        self._accept()
        while self._agent or self._launched or self._strays:
            for key, _ in self._selector.select(self._timeout()):
                if self._selector.get_map().get(key.fd) is key:  # Else an earlier handler has closed it.
                    key.data()
            self._tend()
            self._tell()

    def _on_readable(self, source: socket.socket | int, handle: Callable[[], object]) -> None:
        self._selector.register(source, selectors.EVENT_READ, handle)

    def _timeout(self) -> float | None:
        if self._unsent or self._news or self._printed:
            return 0.01
        if self._ending:
            return max(0, self._press_at - time.monotonic())
        return max(0, self._watch_at - time.monotonic()) if self._launched or self._strays else None

    # The agent

    def _accept(self) -> None:
        self._hang_up()
        self._agent, _ = self._listener.accept()
        self._agent.setblocking(False)
        self._on_readable(self._agent, partial(self._take_orders, self._agent, Lines(_ORDERS)))
        self._news = [Holding(FORMAT, list(self._launched))]
        self._tell()

    def _hang_up(self) -> None:
        if self._agent:
            self._selector.unregister(self._agent)
            self._agent.close()
        self._agent, self._unsent = None, b""

    def _take_orders(self, agent: socket.socket, lines: Lines[Order]) -> None:
        try:
            data = agent.recv(1 << 14)  # A few dozen launches, so that endings are not kept waiting.
            orders = lines.feed(data)
        except (OSError, msgspec.DecodeError):
            data, orders = b"", []
        if not data:
            self._hang_up()
        for order in orders:
            if isinstance(order, Setup):
                self._setup = order
            elif isinstance(order, Quit):
                self._quit()
            else:
                self._obey(order)

    def _obey(self, order: Start | Stop) -> None:
        if launched := self._launched.get(order.container):
            if isinstance(order, Stop):
                self._stop(launched, order.grace)
        elif (receipt := self._folder.read_receipt(order.container)) or isinstance(order, Stop):
            self._news.append(Ended(order.container, receipt.exit_code if receipt else None))
        else:
            self._launch(order)

    def _tell(self) -> None:
        """Never blocks: a frozen agent must not hold up the containers."""
        if self._agent is None:
            self._news.clear()
            self._printed.clear()
            return
        if not self._unsent:
            self._unsent = protocol.encode(self._news + [Printed(list(self._printed))] * bool(self._printed))
            self._news.clear()
            self._printed.clear()
        try:
            with suppress(BlockingIOError):
                self._unsent = self._unsent and self._unsent[self._agent.send(self._unsent) :]
        except OSError:
            self._hang_up()

    # The containers

    def _launch(self, start: Start) -> None:
        assert self._setup
        if not self._launched:
            self._watch_at = time.monotonic() + WATCH_SECONDS / 2
        launched = self._launched[start.container] = Launched(start, self._setup, self._folder)
        for pipe in launched.pipes:
            self._on_readable(pipe, partial(self._copy, launched, pipe))
        if launched.pid is None:
            self._finish(launched)
        else:
            self._leaders[launched.pid] = launched

    def _copy(self, launched: Launched, pipe: int, *, final: bool = False) -> None:
        data = b""
        with suppress(BlockingIOError):
            data = os.read(pipe, 1 << 20 if final else 1 << 16)
        if data:
            launched.pipes[pipe].write(data)
            self._printed.add(launched.container)
        if final or not data:
            self._selector.unregister(pipe)
            os.close(pipe)
            del launched.pipes[pipe]

    def _stop(self, launched: Launched, grace: float) -> None:
        launched.stop(grace)
        self._ending.add(launched)
        self._stirred = True

    def _quit(self) -> None:
        for launched in self._launched.values():
            launched.lost |= launched.exit_code is None and launched.kill_at is None
            self._stop(launched, LEFTOVER_GRACE_SECONDS)

    def _take_signals(self) -> None:
        if set(self._signals.recv(4096)) & {signal.SIGTERM, signal.SIGINT}:
            self._quit()
        self._stirred = True
        with suppress(ChildProcessError):
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                if launched := self._leaders.pop(reaped[0], None):
                    launched.reaped(reaped[1])
                    self._ending.add(launched)

    def _tend(self) -> None:
        now = time.monotonic()
        watching = now >= self._watch_at and bool(self._launched or self._strays)
        if not (watching or (self._ending and (self._stirred or now >= self._press_at))):
            return
        self._stirred, self._press_at = False, now + _STOPPING_TICK_SECONDS
        cpu_seconds = time.process_time()
        needed = watching or any(launched.exit_code is None for launched in self._ending)
        found = self._take_census() if needed or trees.may_have_orphans(self._leaders) else {}
        if watching:
            self._watch(found)
            # However many processes there are, watching them takes at most a twentieth of a core.
            self._watch_at = time.monotonic() + max(WATCH_SECONDS, 20 * (time.process_time() - cpu_seconds))
        for launched in list(self._ending):
            if (tree := found.get(launched.container, [])) or launched.exit_code is None:
                if launched.kill_at is None:
                    launched.stop(LEFTOVER_GRACE_SECONDS)
                launched.press(tree)
            else:
                self._finish(launched)

    def _take_census(self) -> dict[str | None, list[psutil.Process]]:
        launched = self._launched.values()
        found = self._census.take(
            {x.pid: x.container for x in launched if x.pid}, {x.mark: x.container for x in launched}
        )
        # A stray belongs to one of the containers that ran when it was first seen. It goes when they all have.
        self._strays = {stray: self._strays.get(stray, time.monotonic()) for stray in found.get(None, ())}
        oldest = min((x.began for x in launched if x.exit_code is None), default=float("inf"))
        trees.signal_all(None, (stray for stray, seen in self._strays.items() if seen < oldest), signal.SIGKILL)
        return found

    def _watch(self, found: dict[str | None, list[psutil.Process]]) -> None:
        usage = {name: launched.watch(found.get(name, [])) for name, launched in self._launched.items()}
        self._ending.update(launched for launched in self._launched.values() if launched.kill_at is not None)
        if not self._unsent:
            self._news.append(Usage(usage))

    def _finish(self, launched: Launched) -> None:
        for pipe in list(launched.pipes):
            self._copy(launched, pipe, final=True)
        if launched.pid and sys.platform != "linux":  # Elsewhere orphans are out of sight, except for their group.
            trees.signal_all(launched.pid, (), signal.SIGKILL)
        self._news.append(Ended(launched.container, launched.finish()))
        del self._launched[launched.container]
        self._ending.discard(launched)


def _clear_up_after_predecessor(folder: Folder) -> None:
    """Its containers have lost their pipes and their parent. They count as lost, so they must not run on."""
    launched = {}
    for path in folder.receipts.iterdir():
        with suppress(FileNotFoundError):
            if (receipt := folder.read_receipt(unquote(path.name))) and receipt.exit_code is None:
                launched[str(path)] = receipt.pid, path.stat().st_mtime
    if launched:
        trees.kill_survivors(launched)
    for mark in launched:
        with suppress(OSError):
            folder.add_to_receipt(unquote(os.path.basename(mark)), Receipt(FORMAT))


def main() -> None:
    folder, listener = Folder(Path(sys.argv[1])), socket.socket(fileno=int(sys.argv[2]))
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # Each container takes two descriptors.
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 1 << 16)), hard))
    trees.adopt_orphans()
    _clear_up_after_predecessor(folder)
    Keeper(folder, listener).run()


if __name__ == "__main__":
    main()
